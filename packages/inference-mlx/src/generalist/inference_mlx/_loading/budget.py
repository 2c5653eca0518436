"""Whether a model fits in memory, and how long a conversation fits beside it."""

from typing import Any

import mlx.core as mx

from generalist.core import ConfigError
from generalist.core._internal import byte_size
from generalist.inference_mlx._loading.machine import free_memory

_WORKING_SPACE = 256 << 20
_SHORTEST_WINDOW = 2048
_LENGTH_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "n_ctx")


def fit_window(name: str, config: dict[str, Any], weight_bytes: int) -> int:
    """The window that the model would have if loaded now. Raises if it would be useless."""
    trained = _number(config, *_LENGTH_KEYS) or 8192
    fixed = weight_bytes + weight_bytes // 20 + _WORKING_SPACE
    # Twice, because a cache is copied when it grows and when a checkpoint of it is continued.
    per_token = 2 * _cache_bytes_per_token(config)
    least = fixed + per_token * min(trained, _SHORTEST_WINDOW)
    free = _free_on_device()
    if least > free:
        raise ConfigError(
            f"{name} needs about {byte_size(least)} of memory, and {byte_size(max(free, 0))} is "
            "free. Close other programs, or choose a smaller or quantized model with --model."
        )
    fits = (free - fixed) // per_token
    return trained if fits >= trained else fits - fits % 1024


def _free_on_device() -> int:
    if mx.default_device() == mx.cpu:
        return free_memory()
    device = mx.device_info()
    if limit := device.get("max_recommended_working_set_size"):
        return int(limit - mx.get_active_memory())
    return int(device.get("free_memory") or free_memory())


def _cache_bytes_per_token(config: dict[str, Any]) -> int:
    layers = _number(config, "num_hidden_layers", "n_layer", "num_layers") or 32
    kinds = config.get("layer_types")
    if isinstance(kinds, list) and "full_attention" in kinds:
        layers = kinds.count("full_attention")
    else:
        layers //= _number(config, "full_attention_interval") or 1
    heads = _number(config, "num_attention_heads", "n_head") or 32
    head = (
        _number(config, "head_dim") or (_number(config, "hidden_size", "n_embd") or 4096) // heads
    )
    width = head * (_number(config, "num_key_value_heads") or heads)
    layers += _number(config, "mtp_num_hidden_layers")
    return max(1, layers * 2 * width * (4 if mx.default_device() == mx.cpu else 2))


def _number(config: dict[str, Any], *keys: str) -> int:
    """The first of these settings that is a positive integer, else 0."""
    return next((v for v in map(config.get, keys) if isinstance(v, int) and v > 0), 0)
