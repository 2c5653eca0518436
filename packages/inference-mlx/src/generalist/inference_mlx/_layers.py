"""Two layers that mlx-lm lacks: Qwen3.5's multi-token prediction head, and scaled NVFP4."""

import mlx.core as mx
from mlx import nn
from mlx_lm.models.base import create_attention_mask
from mlx_lm.models.cache import KVCache
from mlx_lm.models.qwen3_5 import DecoderLayer, TextModelArgs


class MtpHead(nn.Module):
    """One full-attention layer that guesses the token after next. mlx-lm drops it on loading.

    It shares the trunk's embedding and output head. Its names are a checkpoint's, less `mtp.`.
    """

    def __init__(self, args: TextModelArgs) -> None:
        super().__init__()
        width = args.hidden_size
        eps = args.rms_norm_eps
        self.pre_fc_norm_embedding = nn.RMSNorm(width, eps=eps)
        self.pre_fc_norm_hidden = nn.RMSNorm(width, eps=eps)
        self.fc = nn.Linear(2 * width, width, bias=False)
        self.layers = [DecoderLayer(args, layer_idx=args.full_attention_interval - 1)]
        self.norm = nn.RMSNorm(width, eps=eps)

    def __call__(self, embedded: mx.array, hidden: mx.array, cache: KVCache) -> mx.array:
        """From token i+1 and the trunk's normed hidden i, the state that predicts token i+2."""
        normed = [self.pre_fc_norm_embedding(embedded), self.pre_fc_norm_hidden(hidden)]
        joined = self.fc(mx.concatenate(normed, axis=-1))
        return self.norm(self.layers[0](joined, create_attention_mask(joined, cache), cache))


class ScaledNvfp4Linear(nn.Module):
    """A linear layer whose NVFP4 product is multiplied by one scale, or by one for each row.

    MLX's own `global_scale` argument is a different quantity, and cannot stand in for this.
    """

    group_size = 16
    bits = 4
    mode = "nvfp4"

    def __init__(
        self,
        weight: mx.array,
        scales: mx.array,
        global_scale: mx.array,
        bias: mx.array | None = None,
    ) -> None:
        super().__init__()
        self.weight = weight
        self.scales = scales
        self.global_scale = global_scale
        if bias is not None:
            self.bias = bias

    def __call__(self, x: mx.array) -> mx.array:
        product = mx.quantized_matmul(
            x, self.weight, self.scales, group_size=self.group_size, bits=self.bits, mode=self.mode
        )
        scaled = (product * self.global_scale).astype(x.dtype)
        return scaled + self.bias if "bias" in self else scaled
