"""Streaming model providers: Chat Completions and Anthropic Messages."""

from generalist.providers._anthropic.provider import AnthropicMessages
from generalist.providers._chat.provider import ChatCompletions
from generalist.providers._local import find_local_models
from generalist.providers._vendors import PROVIDER_NAMES, open_provider, suggested_models

__all__ = [
    "PROVIDER_NAMES",
    "AnthropicMessages",
    "ChatCompletions",
    "find_local_models",
    "open_provider",
    "suggested_models",
]
