"""Streaming model providers: three wire formats, and the vendors that speak them."""

from generalist.providers._anthropic.provider import AnthropicMessages
from generalist.providers._chat.provider import ChatCompletions
from generalist.providers._local import find_local_models
from generalist.providers._prices import estimate_cost
from generalist.providers._responses.provider import Responses
from generalist.providers._vendors.facts import Window
from generalist.providers._vendors.opening import open_provider, suggested_models
from generalist.providers._vendors.records import KEYED_VENDORS, PROVIDER_NAMES
from generalist.providers._vendors.remote import RemoteProvider
from generalist.providers._vendors.settings import ProviderSettings

__all__ = [
    "KEYED_VENDORS",
    "PROVIDER_NAMES",
    "AnthropicMessages",
    "ChatCompletions",
    "ProviderSettings",
    "RemoteProvider",
    "Responses",
    "Window",
    "estimate_cost",
    "find_local_models",
    "open_provider",
    "suggested_models",
]
