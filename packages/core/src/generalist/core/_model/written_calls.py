"""Deciding what a call that a model wrote as text is: meant to run, only quoted, or in doubt.

A mistake towards running could do what nobody asked for, and a mistake towards quoting passes a
failed call off as an answer. So whatever is unclear is neither, and the model is asked again.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from generalist.core._messages import (
    AssistantMessage,
    Block,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from generalist.core._model.call_markup import Markup, find_markup
from generalist.core._tools.tool import ToolSpec

_INTENT = re.compile(
    r"\b(I['\u2019]ll|I will|I['\u2019]m going to|I am going to|I need to|let me|let['\u2019]s)\b",
    re.IGNORECASE,
)
_DISCUSSION = re.compile(
    r"\b(examples?|for instance|e\.g|like (this|so|that)|looks? like|such as|format|syntax|would"
    r"|could|quot(e|es|ed|ing)|explain|illustrate|demonstrate|show (you|how|what)|says|said"
    r"|contains|wrote|emit(s|ted)?|malicious|injection|never|not|cannot|\w+n['\u2019]t)\b",
    re.IGNORECASE,
)
_ABOUT_CALLS = re.compile(r"(tool|function)[ _-]?call|<function=", re.IGNORECASE)
_ASKS_FOR_CODE = re.compile(
    r"\b(how (do|does|can|would|should|to)|examples?|snippet|show me|explain|one-liner"
    r"|(write|give) (me )?(a|an|some|the) (\w+ ){0,2}(script|function|program|code|class)"
    r"|(do not|don['\u2019]t|without) (run|execut)\w*)\b",
    re.IGNORECASE,
)
_REACHES_OUT = re.compile(r"\b(open\(|os\.|subprocess\.|shutil\.|glob\.|Path\(|read_csv\()")
_TOOLS_FUNCTION = re.compile(r"\btools\.(\w+)\(")
_NAMESPACE = re.compile(r"\A(?:functions?|tools?|default_api)[.:/]")
_CLAIM = re.compile(
    r"\s*I(['\u2019]ve| have)? (added|changed|corrected|created|deleted|edited|fixed|moved|ran"
    r"|removed|renamed|replaced|saved|set|sorted|updated|wrote|written)\b"
)
# Only the words next to a call say what it is there for.
_NEARBY = 300


class Intent(Enum):
    RUN = "run"
    UNCLEAR = "unclear"
    QUOTE = "quote"


@dataclass(frozen=True, slots=True)
class Reading:
    """A reply, with any call that is meant to run moved from its text to its calls."""

    reply: AssistantMessage
    intent: Intent | None = None
    """Of the call in its text, if there is one."""


def read_reply(
    reply: AssistantMessage,
    tools: Sequence[ToolSpec],
    history: Sequence[Message],
    *,
    is_small: bool,
) -> Reading:
    """Tidy the names of a reply's calls. If it has none, look for one in its text.

    A small model often describes its call as if to a reader, so less is taken for a quotation.
    """
    if reply.calls or not tools:
        return Reading(replace(reply, content=_with_offered_names(reply.content, tools)))
    intent = None
    for markup in find_markup(reply.text, tools):
        passage = _Passage(reply.text, markup, history, is_small)
        intent = passage.intent_of_calls() if markup.calls else passage.intent_of_code(tools)
        if intent is Intent.RUN:
            return Reading(_with_calls(reply, markup, tools), intent)
        if intent is Intent.UNCLEAR:
            break
    return Reading(reply, intent)


def tells_of_a_call_never_made(answer: str, history: Sequence[Message]) -> bool:
    """Whether an answer reports work, in a conversation where nothing has run."""
    has_run = any(isinstance(each, ToolResult) and each.outcome == "ok" for each in history)
    return not has_run and bool(_CLAIM.match(answer))


def _with_calls(
    reply: AssistantMessage, markup: Markup, tools: Sequence[ToolSpec]
) -> AssistantMessage:
    content: list[Block] = [block for block in reply.content if isinstance(block, Reasoning)]
    if prose := reply.text[: markup.start].strip():
        content.append(Text(prose))
    content += (replace(call, name=call.name or tools[0].name) for call in markup.calls)
    return replace(reply, content=_with_offered_names(content, tools))


def _with_offered_names(content: Sequence[Block], tools: Sequence[ToolSpec]) -> tuple[Block, ...]:
    return tuple(
        replace(block, name=_offered_name(block.name, tools))
        if isinstance(block, ToolCall)
        else block
        for block in content
    )


def _offered_name(name: str, tools: Sequence[ToolSpec]) -> str:
    """The offered tool that a name with a prefix or a stray token means, or else the name."""
    offered = [spec.name for spec in tools]
    if name in offered:
        return name
    bare = re.split(r"[<\[(]", name, maxsplit=1)[0].strip(" \t\r\n\"'`")
    bare = _NAMESPACE.sub("", bare).lower()
    matches = [each for each in offered if each.lower() == bare]
    if not matches and bare == "run_python" and "python" in offered:
        return "python"  # This is its name on the wire, where a vendor reserves the real one.
    return matches[0] if len(matches) == 1 else name


class _Passage:
    """A piece of markup, with the words around it and the conversation that led to it."""

    def __init__(
        self, text: str, markup: Markup, history: Sequence[Message], is_small: bool
    ) -> None:
        self._markup = markup
        self._written = text[markup.start : markup.end]
        self._before = text[: markup.start].strip()[-_NEARBY:]
        self._after = text[markup.end :].strip()[:_NEARBY]
        self._history = history
        self._is_small = is_small

    def intent_of_calls(self) -> Intent:
        stands_alone = not (self._before or self._after)
        is_announced = bool(_INTENT.search(self._before))
        is_discussed = bool(_DISCUSSION.search(f"{self._before}\n{self._after}"))
        is_unquoted_ending = self._markup.is_tagged and not self._after
        if self._is_copied() or _ABOUT_CALLS.search(self._prompt()):
            return Intent.UNCLEAR if stands_alone or is_unquoted_ending else Intent.QUOTE
        if not (is_discussed or self._after):
            is_introduced = self._before.endswith(":")
            if stands_alone or is_announced or (is_unquoted_ending and not is_introduced):
                return Intent.RUN
        if is_unquoted_ending or self._is_small:
            return Intent.UNCLEAR
        if is_announced and not (is_discussed and self._after):
            return Intent.UNCLEAR
        # A model that opens with its call may go on to invent the result.
        return Intent.UNCLEAR if self._markup.is_tagged and not self._before else Intent.QUOTE

    def intent_of_code(self, tools: Sequence[ToolSpec]) -> Intent:
        """A block of Python is never clearly a call, because so many answers hold one."""
        is_unclear = (
            any(spec.name == "python" for spec in tools)
            and self._seems_meant_to_run(tools)
            and not _ASKS_FOR_CODE.search(self._prompt())
            and not self._is_copied()
        )
        return Intent.UNCLEAR if is_unclear else Intent.QUOTE

    def _seems_meant_to_run(self, tools: Sequence[ToolSpec]) -> bool:
        functions = {bridge.name for spec in tools for bridge in spec.bridges}
        uses_tools = bool(functions & set(_TOOLS_FUNCTION.findall(self._markup.code)))
        reaches_out = bool(_REACHES_OUT.search(self._markup.code))
        if self._is_small and (uses_tools or not self._has_acted()):
            return uses_tools or reaches_out
        if self._after or _DISCUSSION.search(self._before):
            return False
        is_announced = bool(_INTENT.search(self._before))
        return uses_tools or (reaches_out and (is_announced or not self._before))

    def _turn(self) -> Sequence[Message]:
        """The messages from the user's latest prompt on."""
        for index in reversed(range(len(self._history))):
            message = self._history[index]
            if isinstance(message, UserMessage) and message.author == "user":
                return self._history[index:]
        return self._history

    def _prompt(self) -> str:
        return "".join(message.text for message in self._turn()[:1])

    def _has_acted(self) -> bool:
        return any(isinstance(each, ToolResult) and each.outcome == "ok" for each in self._turn())

    def _is_copied(self) -> bool:
        """Whether it repeats a file, an output or a prompt. Those are data, and must never run."""
        wanted = _letters(self._markup.code or re.sub(r"\A\s*[`~]{3}.*", "", self._written))
        return any(
            wanted in _letters(message.model_text)
            for message in self._history
            if not isinstance(message, AssistantMessage)
        )


def _letters(text: str) -> str:
    """A copy may differ from its source in spacing and punctuation."""
    return re.sub(r"\W+", "", text)
