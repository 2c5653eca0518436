"""The log of a conversation, and what follows from it: the model's view, the goal and the queue."""

import json
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from generalist.core._log.entries import (
    Checkpoint,
    Compaction,
    Entry,
    Epoch,
    GoalSet,
    ImagesDropped,
    ModelChosen,
    Named,
    PermissionsSet,
    QueueEntry,
    QueueItem,
    QueueMoved,
    Redo,
    Retraction,
    Rewind,
    Spent,
    TakeBack,
    TurnClosed,
    Unqueued,
    ViewChange,
)
from generalist.core._log.journal import Journal, as_title
from generalist.core._log.timeline import Timeline
from generalist.core._messages import (
    AssistantMessage,
    Block,
    Image,
    Message,
    Reasoning,
    ToolCall,
    ToolResult,
    UserMessage,
)

CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1_500
_REJECTED = "was removed, because the provider rejected a request that held it."
_NO_RESULT = "Interrupted. It is not known whether this call ran; check before repeating it."


class Conversation:
    """An append-only log of entries, and the state that follows from them.

    Entries are messages, and changes such as a compaction, a rewind or a new goal. None is ever
    edited. `messages` is what the user sees, and `view` is what the model is sent, with a summary
    in place of older messages. Every tool call gets exactly one result, even after a crash.

    Each new entry also goes to the `journal`, and `saved` waits until it is on disk. `entries` are
    what the journal already holds. Raises `ValueError` if they make no sense.
    """

    def __init__(self, entries: Iterable[Entry] = (), journal: Journal | None = None) -> None:
        self.journal = journal
        self._entries: list[Entry] = []
        self.timeline = Timeline()
        self.dollars: float | None = None
        """Its cost so far, undone turns too, but not a running one. `None` if no price is known."""
        self._view = _View()
        self._open_calls: dict[str, ToolCall] = {}
        self._call_ids: set[str] = set()
        self._queue: dict[int, QueueItem] = {}
        self._last_queue_id = 0
        self._latest: dict[type, Entry] = {}
        self._first_subject = ""
        for entry in entries:
            self._apply(entry)
        self.settle()

    @property
    def entry_count(self) -> int:
        return len(self._entries)

    @property
    def messages(self) -> Sequence[Message]:
        """Every message, whole and in order, whatever has been compacted. None that was undone."""
        return self.timeline.messages

    @property
    def has_made_calls(self) -> bool:
        """Whether the model ever called a tool here, even in a turn that was undone."""
        return bool(self._call_ids)

    @property
    def open_calls(self) -> tuple[ToolCall, ...]:
        """The calls of the latest reply that have no result yet."""
        return tuple(self._open_calls.values())

    @property
    def ends_in_denial(self) -> bool:
        """Whether the last thing that happened is that a call was denied."""
        results = takewhile(lambda m: isinstance(m, ToolResult), reversed(self.messages))
        return any(isinstance(m, ToolResult) and m.outcome == "denied" for m in results)

    @property
    def queue(self) -> tuple[QueueItem, ...]:
        return tuple(self._queue.values())

    @property
    def next_queue_id(self) -> int:
        return self._last_queue_id + 1

    @property
    def goal(self) -> str:
        latest = self._latest.get(GoalSet)
        return latest.objective if isinstance(latest, GoalSet) else ""

    @property
    def name(self) -> str:
        """What the user has called it, or else the start of its first prompt or of its goal."""
        latest = self._latest.get(Named)
        if isinstance(latest, Named):
            return latest.name
        return self._first_subject

    @property
    def permissions(self) -> dict[str, bool]:
        latest = self._latest.get(PermissionsSet)
        return dict(latest.by_name) if isinstance(latest, PermissionsSet) else {}

    @property
    def model(self) -> ModelChosen | None:
        latest = self._latest.get(ModelChosen)
        return latest if isinstance(latest, ModelChosen) else None

    @property
    def epoch_in_use(self) -> Epoch | None:
        """The current epoch, once the model has replied in it and so may have it in its cache."""
        return self._view.epoch if self._view.has_reply_in_epoch else None

    def snapshot(self) -> list[Entry]:
        """The entries for a copy.

        The queue is left out, so that nothing in it can run twice. So is the name, so that it
        goes on meaning one conversation.
        """
        return [entry for entry in self._entries if not isinstance(entry, QueueEntry | Named)]

    def view(self) -> tuple[Message, ...]:
        """The messages for the next request. Within an epoch, each view extends the last."""
        return tuple(self._view.messages)

    @property
    def journal_id(self) -> str:
        """A journal has its id before anything is stored, as when a `!command` comes first."""
        return self.journal.id if self.journal else ""

    @property
    def stored_id(self) -> str:
        """The same id, but empty until there is something on disk to go with it."""
        return self.journal.id if self.journal and self.journal.stored else ""

    def tokens(self, overhead: int = 0) -> int:
        """About how large the next request is, given `overhead` tokens of system text and tools."""
        return self._view.tokens(overhead)

    def add(self, entry: Entry) -> None:
        """Append an entry. A change of the view first closes any open calls as interrupted."""
        if isinstance(entry, UserMessage | AssistantMessage | ViewChange | Rewind | Redo):
            self.settle()
        self._apply(entry)
        if self.journal:
            self.journal.append(entry)

    def add_reply(self, reply: AssistantMessage) -> AssistantMessage:
        """Append a reply, with a new id for each call whose own is missing or already taken."""
        seen = {""}
        content: list[Block] = []
        for block in reply.content:
            if isinstance(block, ToolCall):
                if block.id in seen or block.id in self._call_ids:
                    block = replace(block, id=f"call_{uuid.uuid4().hex[:24]}")
                seen.add(block.id)
            content.append(block)
        reply = replace(reply, content=tuple(content))
        self.add(reply)
        return reply

    def enter_epoch(
        self,
        fingerprint: str,
        system: str | None = None,
        descriptions: dict[str, str] | None = None,
    ) -> None:
        """Begin a new epoch, unless the current one is the same."""
        epoch = Epoch(fingerprint, system, descriptions)
        if epoch != self._view.epoch:
            self.add(epoch)

    def replace_note(self, note: str, opening: str, usual: str) -> None:
        """Add a host note, unless it is the latest on its subject in the view.

        Notes on that subject begin with `opening`, or are the `usual` one, which is what the
        model assumes until it is told otherwise.
        """
        told = (
            message.text
            for message in reversed(self._view.messages)
            if isinstance(message, UserMessage)
            and message.author == "host"
            and message.text.startswith((opening, usual))
        )
        if note != next(told, usual):
            self.add(UserMessage(note, "host"))

    def drop_images(self) -> bool:
        """Put notes in place of images in the view. Returns `False` if it has none.

        Those since the last reply go first, as the provider has taken the others before. If there
        are none of those, all go. `messages` keeps them.
        """
        self.settle()
        view = self._view.messages
        newest = list(takewhile(lambda m: not isinstance(m, AssistantMessage), reversed(view)))
        for messages in (newest, view):
            if any(map(_images_in, messages)):
                self.add(ImagesDropped(len(messages)))
                return True
        return False

    def settle(self) -> None:
        """Give each open call an "interrupted" result: the partial one, if a crash left one."""
        for call in self.open_calls:
            result = self.journal.left_partial if self.journal else None
            if result and result.call_id == call.id:
                self.add(result)
            else:
                self.add(ToolResult(call.id, _NO_RESULT, "interrupted"))

    async def saved(self) -> None:
        """Wait until every entry is on disk. Raises `StorageError`."""
        if self.journal and self.journal.behind:
            await self.journal.flush()

    def _apply(self, entry: Entry) -> None:
        if isinstance(entry, Message):
            self._take_message(entry)
        elif isinstance(entry, ViewChange):
            self._require_no_open_calls()
            self._view.reshape(entry)
            self.timeline.extend(entry)
        elif isinstance(entry, Checkpoint):
            self.timeline.mark(entry)
        elif isinstance(entry, TurnClosed):
            self.timeline.close_turn(entry.summary)
            if entry.summary.dollars is not None:
                self.dollars = (self.dollars or 0.0) + entry.summary.dollars
        elif isinstance(entry, Spent):
            self.dollars = (self.dollars or 0.0) + entry.dollars
        elif isinstance(entry, TakeBack):
            self.timeline.take_back(entry)
        elif isinstance(entry, Rewind | Redo):
            self._rewind_or_redo(entry)
        elif isinstance(entry, QueueItem | Unqueued | QueueMoved):
            self._change_queue(entry)
        self._first_subject = self._first_subject or as_title(subject_of(entry))
        self._latest[type(entry)] = entry
        self._entries.append(entry)

    def _take_message(self, message: Message) -> None:
        if not isinstance(message, ToolResult):
            self._require_no_open_calls()
        elif self._open_calls.pop(message.call_id, None) is None:
            raise ValueError(f"No call is waiting for the result {message.call_id!r}.")
        if isinstance(message, AssistantMessage):
            self._open_calls = {call.id: call for call in message.calls}
            self._call_ids.update(self._open_calls)
        elif isinstance(message, UserMessage) and message.queue_id:
            self._queue.pop(message.queue_id, None)
        self.timeline.extend(message)
        self._view.extend(message)

    def _rewind_or_redo(self, entry: Rewind | Redo) -> None:
        """The view is made again from what now counts, so compactions go with their turns."""
        self._require_no_open_calls()
        if isinstance(entry, Redo):
            self.timeline.redo()
        else:
            self.timeline.rewind(entry)
        self._view = _View()
        for kept in self.timeline.entries:
            if isinstance(kept, ViewChange):
                self._view.reshape(kept)
            else:
                self._view.extend(kept)

    def _require_no_open_calls(self) -> None:
        if self._open_calls:
            raise ValueError(f"The call {next(iter(self._open_calls))!r} has no result.")

    def _change_queue(self, entry: QueueEntry) -> None:
        if isinstance(entry, QueueItem):
            self._queue[entry.id] = entry
            self._last_queue_id = max(self._last_queue_id, entry.id)
            return
        removed = self._queue.pop(entry.id, None)
        if removed and isinstance(entry, QueueMoved):
            items = list(self._queue.values())
            items.insert(entry.position, removed)
            self._queue = {item.id: item for item in items}


class _View:
    """The messages that the model is sent, with a running estimate of their size."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.epoch: Epoch | None = None
        self._epoch_start = 0
        self._restart_count()

    @property
    def has_reply_in_epoch(self) -> bool:
        in_epoch = self.messages[self._epoch_start :]
        return any(isinstance(message, AssistantMessage) for message in in_epoch)

    def _restart_count(self) -> None:
        self._counted = 0
        """How many of the messages `_characters` covers."""
        self._characters = 0
        self._measured_tokens = 0
        """The size of the latest request, as its provider reported it."""
        self._measured_characters = 0
        """The characters of the messages in that request."""

    def extend(self, message: Message) -> None:
        if isinstance(message, ToolResult) and message.note:
            message = replace(message, text=message.model_text, note="")
        if not isinstance(message, AssistantMessage) and message.effects:
            message = replace(message, effects=None)
        self.messages.append(message)

    def reshape(self, entry: ViewChange) -> None:
        if isinstance(entry, Retraction):
            last = self.messages[-1] if self.messages else None
            if not isinstance(last, AssistantMessage):
                raise ValueError("There is no answer to retract.")
            self.messages.pop()
            self._epoch_start = min(self._epoch_start, len(self.messages))
        else:
            start = self._epoch_start
            self.messages[start:] = map(_without_signed_reasoning, self.messages[start:])
            if isinstance(entry, Epoch):
                self._enter(entry)
            elif isinstance(entry, Compaction):
                self._compact(entry)
            elif isinstance(entry, ImagesDropped):
                first = max(0, len(self.messages) - entry.last)
                self.messages[first:] = map(without_images, self.messages[first:])
            self._epoch_start = len(self.messages)
        self._restart_count()

    def tokens(self, overhead: int) -> int:
        for index in range(self._counted, len(self.messages)):
            message = self.messages[index]
            self._characters += characters_in(message)
            if (
                index >= self._epoch_start
                and isinstance(message, AssistantMessage)
                and message.usage
            ):
                # The count is of the request before this reply, so the reply is added to it.
                self._measured_tokens = message.usage.input_tokens
                self._measured_characters = self._characters - characters_in(message)
        self._counted = len(self.messages)
        unmeasured = self._characters - self._measured_characters
        # A server that silently drops old messages reports fewer tokens than it was sent.
        return max(
            self._measured_tokens + unmeasured // CHARACTERS_PER_TOKEN,
            overhead + self._characters // CHARACTERS_PER_TOKEN,
        )

    def _enter(self, epoch: Epoch) -> None:
        # Plain reasoning outlasts a new system text, but another model is not given it.
        if self.epoch is None or self.epoch.fingerprint != epoch.fingerprint:
            self.messages = list(map(without_reasoning, self.messages))
        self.epoch = epoch

    def _compact(self, entry: Compaction) -> None:
        kept = self.messages[len(self.messages) - entry.kept :]
        if len(kept) != entry.kept or (kept and isinstance(kept[0], ToolResult)):
            raise ValueError("A compaction must cut between whole rounds.")
        self.messages = [UserMessage(entry.summary, "host", label="Summary"), *kept]


def subject_of(entry: Entry) -> str:
    """What the user asks for in this entry, if it is a prompt or a goal."""
    if isinstance(entry, UserMessage) and entry.author == "user":
        return entry.text
    return entry.objective if isinstance(entry, GoalSet) else ""


def characters_in(message: Message) -> int:
    """About how much room a message takes in a request, in characters."""
    framing = 4 * CHARACTERS_PER_TOKEN
    if isinstance(message, AssistantMessage):
        return framing + _characters_in_reply(message)
    text = message.model_text if isinstance(message, UserMessage) else message.text
    return framing + len(text) + len(message.images) * _TOKENS_PER_IMAGE * CHARACTERS_PER_TOKEN


def _characters_in_reply(reply: AssistantMessage) -> int:
    """Reasoning counts if it is sent back, which providers mark by giving it an opaque part."""
    calls = (json.dumps(call.arguments, ensure_ascii=False) for call in reply.calls)
    said = len(reply.text) + sum(map(len, calls))
    thoughts = [block for block in reply.content if isinstance(block, Reasoning) and block.opaque]
    # A reply that holds nothing but reasoning is never sent.
    if not said or not thoughts:
        return said
    # The text may be only a summary of encrypted reasoning, whose real size the usage tells.
    generated = reply.usage.output_tokens * CHARACTERS_PER_TOKEN if reply.usage else 0
    return max(said + sum(len(thought.text) for thought in thoughts), generated)


def _images_in(message: Message) -> tuple[Image, ...]:
    return () if isinstance(message, AssistantMessage) else message.images


def without_images(message: Message) -> Message:
    if isinstance(message, AssistantMessage) or not message.images:
        return message
    notes = (f"{image} {_REJECTED}" for image in message.images)
    return replace(message, text="\n".join([message.text, *notes]), images=())


def without_reasoning(message: Message) -> Message:
    return _without(message, _is_reasoning)


def _without_signed_reasoning(message: Message) -> Message:
    """Reasoning is signed together with all before it, so it is invalid in a new epoch."""
    return _without(message, _may_be_signed)


def _is_reasoning(block: Block) -> bool:
    return isinstance(block, Reasoning)


def _may_be_signed(block: Block) -> bool:
    return isinstance(block, Reasoning) and not (block.opaque or {}).get("replayed")


def _without(message: Message, is_unwanted: Callable[[Block], bool]) -> Message:
    if isinstance(message, AssistantMessage):
        kept = tuple(block for block in message.content if not is_unwanted(block))
        if len(kept) < len(message.content):
            return replace(message, content=kept)
    return message
