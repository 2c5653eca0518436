"""The multi-token prediction head of the Qwen3.5 family, which mlx-lm drops on loading."""

import mlx.core as mx
from mlx import nn
from mlx_lm.models.base import create_attention_mask
from mlx_lm.models.cache import KVCache
from mlx_lm.models.qwen3_5 import DecoderLayer, TextModelArgs


class MtpHead(nn.Module):
    """One full-attention layer that guesses the token after next.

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
