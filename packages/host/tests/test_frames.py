import asyncio
import socket
import struct
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generalist.host import frames

TEXT = st.text(st.characters() | st.characters(categories=["Cs"]), max_size=8)
FIELDS = st.dictionaries(TEXT, TEXT | st.integers() | st.none() | st.lists(TEXT), max_size=3)


@settings(deadline=None)
@given(st.lists(st.tuples(FIELDS, st.binary()), max_size=3))
def test_frames_arrive_as_they_were_sent(sent):
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            for fields, body in sent:
                frames.send(theirs, fields, body)
        assert [frames.receive(ours) for _ in sent] == sent
        with pytest.raises(ConnectionError):
            frames.receive(ours)


@settings(deadline=None)
@given(st.integers(0, 40), st.integers(0, 40), st.binary(max_size=80))
def test_nonsense_gives_a_frame_or_one_of_two_errors(head_size, body_size, data):
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            theirs.sendall(struct.pack("!QQ", head_size, body_size) + data)
        try:
            fields, _ = frames.receive(ours, 60)
        except (ValueError, ConnectionError):
            return
        assert isinstance(fields, dict)


async def test_an_event_loop_receives_frames_up_to_its_limit():
    reader = asyncio.StreamReader()
    reader.feed_data(b"".join(frames.pack({"a": 1}, b"body") * 2))
    assert await frames.receive_async(reader.readexactly, 12) == ({"a": 1}, b"body")
    with pytest.raises(frames.FrameTooLarge):
        await frames.receive_async(reader.readexactly, 11)


def test_a_wait_can_be_given_up():
    attempts = []

    def give_up_soon():
        attempts.append(None)
        if len(attempts) == 3:
            raise InterruptedError

    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.settimeout(0.001)
        with pytest.raises(InterruptedError):
            frames.receive(ours, while_waiting=give_up_soon)


def test_what_child_programs_import_is_light():
    program = (
        "import sys; from generalist.host import files, frames, locks, net\n"
        "assert not {'asyncio', 'pydantic', 'generalist.core'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
