"""Reading weights, lazily, under the names that MLX's layers use."""

from pathlib import Path
from typing import TypeAlias

import mlx.core as mx

Weights: TypeAlias = dict[str, mx.array]

_RENAMED = {
    ".weight.scale": ".scales",  # Ollama
    ".weight.bias": ".biases",
    ".weight.global_scale": ".global_scale",
    ".weight_scale": ".scales",  # ModelOpt
    ".weight_scale_2": ".global_scale",
}
# For quantized activations and caches, which the engine does not use.
_UNUSED = (".input_scale", ".input_global_scale", ".k_scale", ".v_scale")
# Each type's group size and bits. An affine tensor's bits follow from its shapes.
_AFFINE = (64, (2, 3, 4, 5, 6, 8))
_TYPES = {
    "nvfp4": (16, (4,)),
    "mxfp4": (32, (4,)),
    "mxfp8": (32, (8,)),
    "int4": _AFFINE,
    "int8": _AFFINE,
}


def read_weights(paths: tuple[Path, ...]) -> Weights:
    """The tensors in Ollama's blobs, or in any other safetensors files. Raises `ValueError`."""
    weights: Weights = {}
    for path in paths:
        tensors, metadata = mx.load(str(path), format="safetensors", return_metadata=True)
        for name in tensors:
            if f"{name}.scale" in tensors and name.endswith(".weight"):
                _check_type(name, tensors, metadata)
        weights |= {_renamed(k): v for k, v in tensors.items() if not k.endswith(_UNUSED)}
    for name in [name for name in weights if name.endswith(".global_scale")]:
        scale = weights[name].astype(mx.float32)
        packed = name.replace(".global_scale", ".weight")
        weights[name] = scale.reshape(() if scale.size == 1 else (-1,))
        if packed in weights and weights[packed].dtype == mx.uint8:
            weights[packed] = weights[packed].view(mx.uint32)
    return weights


def _renamed(name: str) -> str:
    old = next((suffix for suffix in _RENAMED if name.endswith(suffix)), None)
    return name.removesuffix(old) + _RENAMED[old] if old else name


def _check_type(name: str, tensors: Weights, metadata: dict[str, str]) -> None:
    """Layers take their quantization from the shapes, so the shapes must bear out the label."""
    kind = metadata.get(f"{name}.quant_type", metadata.get("quant_type", "")).lower()
    if not kind:  # as Ollama leaves a model that MLX had quantized
        return
    if kind not in _TYPES:
        raise ValueError(f"{name} has the unknown quantization {kind!r}")
    usual_group, widths = _TYPES[kind]
    group = int(metadata.get(f"{name}.group_size") or metadata.get("group_size") or usual_group)
    columns = tensors[f"{name}.scale"].shape[-1] * group
    if not any(tensors[name].shape[-1] * 32 == columns * bits for bits in widths):
        raise ValueError(f"{name} does not have the shape of {kind} in groups of {group}")
