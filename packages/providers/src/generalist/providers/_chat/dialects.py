"""What each vendor demands of a Chat Completions request, as data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from generalist.core._internal import Effort, JsonObject
from generalist.providers._http.address import Address
from generalist.providers._wire.images import ImageLimits

_USUAL_IMAGES = ImageLimits()
MISTRAL_CALL_ID = r"[a-zA-Z0-9]{9}"


def _flat(effort: Effort) -> JsonObject:
    return {"reasoning_effort": effort}


def _nested(effort: Effort) -> JsonObject:
    return {"reasoning": {"effort": effort}}


def _with_switch(effort: Effort) -> JsonObject:
    return {"thinking": {"type": "disabled"}} if effort == "none" else _flat(effort)


def _through_template(effort: Effort) -> JsonObject:
    """A model's chat template reads either a level or a switch."""
    options = _flat(effort) | {"enable_thinking": effort != "none"}
    return _flat(effort) | {"chat_template_kwargs": options}


@dataclass(frozen=True, slots=True)
class Dialect:
    host: str = ""
    """The vendor's own, which speaks this dialect under any provider name."""
    effort: Callable[[Effort], JsonObject] = _flat
    max_tokens_field: str = "max_tokens"
    takes_stream_options: bool = True
    call_id: str = r"[a-zA-Z0-9_-]{1,40}"
    """The ids that may go as they are."""
    reasoning: Literal["if sent", "always", "never"] = "if sent"
    """When an assistant message carries `reasoning_content`."""
    no_reasoning: str = ""
    """What it carries always, if there was none."""
    signs_calls: bool = False
    """Each step of calls needs a thought signature."""
    user_may_follow_tool: bool = True
    """False if the API itself forbids it, whatever the model."""
    most_tools: int | None = None
    images: ImageLimits = _USUAL_IMAGES
    caches_on_request: tuple[str, ...] = ()
    """The starts of the ids of models that cache nothing unless they are asked to."""


_OPENAI = Dialect("api.openai.com", max_tokens_field="max_completion_tokens", most_tools=128)
_BY_NAME = {
    "openrouter": Dialect("openrouter.ai", _nested, caches_on_request=("anthropic/",)),
    "gemini": Dialect("generativelanguage.googleapis.com", reasoning="never", signs_calls=True),
    "groq": Dialect(
        "api.groq.com",
        reasoning="never",
        most_tools=128,
        images=ImageLimits(image_bytes=3_000_000, request_bytes=3_500_000, count=5),
    ),
    "mistral": Dialect(
        "api.mistral.ai",
        takes_stream_options=False,
        call_id=MISTRAL_CALL_ID,
        reasoning="never",
        user_may_follow_tool=False,
        most_tools=128,
        images=ImageLimits(count=8),
    ),
    "deepseek": Dialect("api.deepseek.com", _with_switch, reasoning="always"),
    "kimi": Dialect(
        "api.moonshot.ai",
        _with_switch,
        call_id=r"[a-zA-Z0-9_.:-]{1,80}",  # Its own are like "functions.python:0".
        reasoning="always",
        no_reasoning=" ",
    ),
    "llamacpp": Dialect(effort=_through_template),
    "vllm": Dialect(effort=_through_template),
}


def dialect_of(name: str, address: Address) -> Dialect:
    for dialect in (_OPENAI, *_BY_NAME.values()):
        if dialect.host and address.is_at(dialect.host):
            return dialect
    return _BY_NAME.get(name, Dialect())
