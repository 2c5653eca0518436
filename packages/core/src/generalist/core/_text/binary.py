"""Finding binary data in a stream that was decoded as UTF-8."""

import re

# What text seldom holds: the mark of a byte that is not UTF-8, and controls that draw nothing.
_ODD = r"\x00-\x06\x0e-\x1a\x1c-\x1f\x7f-\x9f\ufffd"
_LONGEST_GAP = 200
_ODD_CHARACTER = re.compile(f"[{_ODD}]")
# Odd characters that are close together. A line end must be closer still, so that text survives.
_GAP = (
    rf"[^{_ODD}\n]{{1,{_LONGEST_GAP}}}+|[^{_ODD}]{{1,16}}+"
    rf"|(?=[^{_ODD}]{{0,16}}[\xa0-\xff])[^{_ODD}]{{1,64}}+"  # It was read as Latin-1.
)
_STRETCH = re.compile(rf"[{_ODD}]++(?:(?:{_GAP})[{_ODD}]++)*+")
_LONGEST_HELD = 16_384
_SAMPLE = 8_192
_FEWEST_ODD = 8
_LONGEST_UNREADABLE = 256


class BinaryFilter:
    """Replaces each stretch of binary data with a line that says how long it was."""

    def __init__(self) -> None:
        self._held = ""
        self._left_out = 0

    @property
    def is_idle(self) -> bool:
        """Whether it holds nothing back, so that plain text may go around it."""
        return not (self._held or self._left_out)

    def feed(self, text: str, *, final: bool = False) -> str:
        """Filter the next piece. Unless it is `final`, an undecided ending is held back."""
        text = self._held + text
        self._held = ""
        kept = []
        position = 0
        for stretch in _STRETCH.finditer(text):
            kept.append(self._keep(text[position : stretch.start()]))
            position = stretch.end()
            may_go_on = not final and len(text) - stretch.end() <= _LONGEST_GAP
            if may_go_on and len(stretch[0]) <= _LONGEST_HELD:
                self._held = text[stretch.start() :]
                return "".join(kept)
            if not _is_binary(stretch[0]) and not (self._left_out and not stretch.start()):
                kept.append(self._keep(stretch[0]))
            elif may_go_on:
                # Its last character is held, so that what follows is seen to be part of it.
                self._left_out += len(stretch[0]) - 1
                self._held = text[position - 1 :]
                return "".join(kept)
            else:
                self._left_out += len(stretch[0])
        kept.append(self._keep(text[position:]))
        return "".join(kept) + (self._note() if final else "")

    def _keep(self, text: str) -> str:
        return self._note() + text if text else ""

    def _note(self) -> str:
        count = self._left_out
        self._left_out = 0
        if not count:
            return ""
        remedy = "If it is text in another encoding, decode it first."
        return f"\n[{count:,} characters of binary data are left out. {remedy}]\n"


def _is_binary(stretch: str) -> bool:
    """Text in a legacy encoding is not, nor are names that are joined by one kind of separator."""
    sample = stretch[:_SAMPLE]
    odd = _ODD_CHARACTER.findall(sample)
    if len(odd) < max(_FEWEST_ODD, len(sample) // 10):
        return False
    kinds = set(odd)
    if len(kinds) > 2 or (len(kinds) == 2 and "\ufffd" in kinds) or "\0\0\0" in sample:
        return True
    return len(odd) > max(_LONGEST_UNREADABLE, len(sample) * 0.9)
