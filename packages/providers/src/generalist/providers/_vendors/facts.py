"""What can be learnt about a model from its server."""

from dataclasses import dataclass

from generalist.providers._wire.fields import find, find_count

_ANOTHER_MODEL = "Choose a model with a larger window, with /model."
_VLLM_REMEDY = "Restart vLLM with a larger --max-model-len, such as 32768."
# Anthropic; Mistral; Groq; OpenRouter and Kimi; Gemini.
_WINDOW_FIELDS = (
    "max_input_tokens",
    "max_context_length",
    "context_window",
    "context_length",
    "inputTokenLimit",
)


@dataclass(frozen=True, slots=True)
class Window:
    """How many tokens a model takes, and one sentence on how to get more from its server."""

    tokens: int
    remedy: str = _ANOTHER_MODEL


@dataclass(frozen=True, slots=True)
class Facts:
    window: Window | None = None
    sees: bool | None = None
    provisional: bool = False
    """There will be more to learn after a request."""
    parameters: int | None = None
    has_native_calls: bool | None = None


def window_at(document: object, *path: str, remedy: str = _ANOTHER_MODEL) -> Window | None:
    tokens = find_count(document, *path)
    return Window(tokens, remedy) if tokens else None


def flag_at(document: object, *path: str) -> bool | None:
    flag = find(document, *path)
    return flag if isinstance(flag, bool) else None


def list_at(document: object, *path: str) -> list[object]:
    items = find(document, *path)
    return items if isinstance(items, list) else []


def read_entry(entry: object) -> Facts:
    """The facts in any vendor's description of one model."""
    windows = [window_at(entry, "max_model_len", remedy=_VLLM_REMEDY)]
    windows += (window_at(entry, name) for name in _WINDOW_FIELDS)
    inputs = list_at(entry, "architecture", "input_modalities")
    flags = [
        "image" in inputs if inputs else None,
        flag_at(entry, "capabilities", "vision"),
        flag_at(entry, "supports_image_in"),
    ]
    sees = next((flag for flag in flags if flag is not None), None)
    return Facts(next(filter(None, windows), None), sees)
