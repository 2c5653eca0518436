from hypothesis import given
from hypothesis import strategies as st

from generalist.core import (
    AssistantMessage,
    Conversation,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from generalist.core._internal import Checkpoint, Compaction, Redo, Rewind

STEPS = st.sampled_from(["chat", "work", "crash", "compact", "undo", "redo"])


def take_turn(log, kind, number):
    turn = len(log.messages)
    log.add(UserMessage(f"prompt {number}"))
    log.enter_epoch(f"epoch {number // 3}")
    if kind != "chat":
        log.add(AssistantMessage((Reasoning("hm"), ToolCall(f"c{number}", "put", {}))))
        log.add(Checkpoint(turn, f"before {number}"))
    if kind == "crash":
        return log.settle()
    if kind == "work":
        log.add(ToolResult(f"c{number}", "written"))
        log.add(UserMessage("a steer"))
        log.add(Checkpoint(turn, f"before {number}", f"after {number}"))
    return log.add(AssistantMessage((Text("Done."),)))


def seen(log):
    return tuple(log.messages), log.view(), [change.before for change in log.timeline.changes()]


@given(st.lists(STEPS, max_size=25))
def test_undo_and_redo_return_to_just_what_was_there(model, steps):
    log, past, future = Conversation(), [], []
    for number, step in enumerate(steps):
        entries = log.snapshot()
        if step == "undo" and past:
            future.append((seen(log), past.pop()))
            log.add(Rewind(log.timeline.turns[-1], conversation=True, files=True))
            assert seen(log) == future[-1][1]
        elif step == "redo" and future:
            log.add(Redo())
            after, before = future.pop()
            past.append(before)
            assert seen(log) == after
        elif step == "compact":
            log.add(Compaction(f"summary {number}", 0))
        elif step in ("chat", "work", "crash"):
            past.append(seen(log))
            future.clear()
            take_turn(log, step, number)
        model.check_pairing(log.view())
        assert len(log.timeline.turns) == len(past)
        assert log.snapshot()[: len(entries)] == entries
    assert seen(Conversation(log.snapshot())) == seen(log)
