"""What `bash` returns, on both sides of the bridge."""

from typing import Self


class CommandOutput(str):
    """A command's output and nothing else, so it can be parsed. Printing it also shows failure."""

    exit_code: int
    note: str

    def __new__(cls, output: str, exit_code: int = 0, note: str = "") -> Self:
        self = super().__new__(cls, output)
        self.exit_code = exit_code
        self.note = note
        return self

    def __str__(self) -> str:
        return with_note(super().__str__(), self.note)

    def __repr__(self) -> str:
        return f"{super().__repr__()} {self.note}".rstrip()


def with_note(output: str, note: str) -> str:
    """Add a note, if there is one, on a line of its own."""
    on_a_new_line = not note or not output or output.endswith("\n")
    return output + (note if on_a_new_line else f"\n{note}")
