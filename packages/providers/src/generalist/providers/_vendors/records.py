"""The built-in vendors. What each demands of a Chat Completions request is in `_chat/dialects`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Literal, TypeAlias

Format: TypeAlias = Literal["chat", "responses", "messages"]
Lookup: TypeAlias = Literal["list", "gemini", "probe", "none"]


@dataclass(frozen=True, slots=True)
class Vendor:
    title: str
    base_url: str
    key_variable: str
    models: tuple[str, ...] = ()
    """Those worth suggesting. The first is the default. With none, the server is asked."""
    format: Format = "chat"
    needs_key: bool = True
    is_local: bool = False
    lookup: Lookup = "list"
    """Where the window is: in the Models API, Gemini's own API, or a local server's routes."""
    window: int | None = None
    """That of `models`, for a vendor whose API does not tell."""


def _local(title: str, port: int, key_variable: str, *models: str) -> Vendor:
    url = f"http://localhost:{port}/v1"
    return Vendor(title, url, key_variable, models, needs_key=False, is_local=True, lookup="probe")


# With no name given, the first whose key is set is chosen.
VENDORS = {
    "openrouter": Vendor(
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        ("moonshotai/kimi-k3", "google/gemini-3.7-flash", "z-ai/glm-5.3-flash"),
    ),
    "anthropic": Vendor(
        "Anthropic",
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        ("claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5", "claude-fable-5-2"),
        format="messages",
    ),
    "openai": Vendor(
        "OpenAI",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        ("gpt-6.3-astra", "gpt-6.2-sol", "gpt-6.1-terra", "gpt-6-luna"),
        format="responses",
        lookup="none",
        window=1_050_000,
    ),
    "gemini": Vendor(
        "Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        ("gemini-3.8-flash", "gemini-3.7-flash", "gemini-3.1-pro-preview"),
        lookup="gemini",
    ),
    "groq": Vendor(
        "Groq",
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        ("openai/gpt-oss-120b", "qwen/qwen3.8-27b"),
    ),
    "mistral": Vendor(
        "Mistral",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        ("mistral-medium-latest", "mistral-large-latest", "mistral-small-latest"),
    ),
    "deepseek": Vendor(
        "DeepSeek",
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
        ("deepseek-v4-pro", "deepseek-flash"),
        window=1_000_000,
    ),
    "kimi": Vendor(
        "Kimi", "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY", ("kimi-k3", "kimi-k3.1-pro")
    ),
    "ollama": _local("Ollama", 11434, "OLLAMA_API_KEY"),
    "llamacpp": _local("llama.cpp", 8080, "LLAMACPP_API_KEY"),
    "vllm": _local("vLLM", 8000, "VLLM_API_KEY"),
    "lmstudio": _local("LM Studio", 1234, "LMSTUDIO_API_KEY"),
    "local": _local("A local server", 11434, "LOCAL_API_KEY", "qwen3.8:27b-mlx"),
}

# What `openai` is at any host but OpenAI's. Later models take no tools on Chat Completions.
COMPATIBLE = replace(
    VENDORS["openai"],
    models=("gpt-5.4",),
    format="chat",
    needs_key=False,
    lookup="probe",
    window=None,
)

PROVIDER_NAMES = tuple(sorted(VENDORS))
"""The built-in names that `open_provider` takes."""

VENDOR_KEY_VARIABLES = frozenset(filter(None, (each.key_variable for each in VENDORS.values())))
"""Where every vendor's key is looked for, whether or not it needs one."""

KEYED_VENDORS: Mapping[str, tuple[str, str]] = MappingProxyType(
    {name: (v.title, v.key_variable) for name, v in VENDORS.items() if v.needs_key}
)
"""The title and key variable of each vendor that needs a key, in the order they are chosen."""

LOCAL_URL = VENDORS["local"].base_url
"""Where the provider `local` is unless it is redirected: at Ollama's usual address."""
