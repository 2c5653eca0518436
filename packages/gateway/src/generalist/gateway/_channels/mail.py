"""Reading a mail: whether a person wrote it, and what they added to the thread."""

import re
from collections import Counter
from email.message import EmailMessage
from html.parser import HTMLParser

from generalist.core._internal import kind_of

_ROBOT_HEADERS = ("List-Id", "List-Unsubscribe", "X-Autoreply", "X-Autorespond", "X-Loop")
_ROBOT_NAMES = re.compile(r"(mailer-daemon|postmaster|(do-?)?not?-?reply)\b")
_SEPARATOR = re.compile(r"\s*(-{3,}.*-{3,}|_{10,})?\s*")
_QUOTED_HEADER = re.compile(r"\*?\w+ ?:\*? ")  # as in Outlook's "From: ", in any language
_SIGNATURE = "-- "


def is_automatic(mail: EmailMessage, sender: str) -> bool:
    def header(name: str, default: str = "") -> str:
        return str(mail.get(name, default)).strip().lower()

    return bool(
        header("Auto-Submitted", "no") != "no"
        or header("Precedence") in ("bulk", "junk", "list", "auto_reply")
        or header("Return-Path") == "<>"
        or any(name in mail for name in _ROBOT_HEADERS)
        or mail.get_content_type() == "multipart/report"
        or _ROBOT_NAMES.match(sender)
    )


def new_text(mail: EmailMessage, own_address: str) -> str:
    """Without the signature, or the quotation of our own mail. Any other quotation stays."""
    if (part := mail.get_body(("plain", "html"))) is None:
        return ""
    try:
        text = part.get_content()
    except LookupError:  # a character set that Python does not know
        text = bytes(part.get_payload(decode=True)).decode(errors="replace")
    lines = (_Page(text).text if part.get_content_subtype() == "html" else text).splitlines()
    lines = _without_quotation(lines, own_address)
    if _SIGNATURE in lines:
        lines = lines[: lines.index(_SIGNATURE)]
    text = "\n".join(lines).strip()
    # A command takes no "Thanks" or "Sent from my phone" for its argument.
    return re.split(r"\n\s*\n", text)[0] if kind_of(text) == "command" else text


def _without_quotation(lines: list[str], own_address: str) -> list[str]:
    for number, line in enumerate(lines):
        if own_address not in line.lower() or line.startswith(">"):
            continue
        if _QUOTED_HEADER.match(line):
            while number and _SEPARATOR.fullmatch(lines[number - 1]):
                number -= 1
            return lines[:number]
        # "On DAY, ADDRESS wrote:" is often wrapped, before the address or after it.
        end = number + 1 + (not line.rstrip().endswith(":"))
        if "".join(lines[number:end]).rstrip().endswith(":"):
            start = number - bool(number and lines[number - 1].startswith("On "))
            return lines[:start] + [each for each in lines[end:] if not each.startswith(">")]
    return lines


class _Page(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._open: Counter[str] = Counter()
        self.feed(source)
        self.close()
        self.text = "".join(self._pieces)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._open[tag] += 1
        self._break_at(tag)

    def handle_endtag(self, tag: str) -> None:
        self._open[tag] = max(self._open[tag] - 1, 0)
        self._break_at(tag * (tag == "blockquote"))

    def handle_data(self, data: str) -> None:
        if not any(self._open[tag] for tag in ("style", "script", "title")):
            self._pieces.append(data.replace("\n", self._newline if self._open["pre"] else " "))

    def _break_at(self, tag: str) -> None:
        if tag in ("br", "p", "div", "li", "tr", "blockquote"):
            self._pieces.append(self._newline)

    @property
    def _newline(self) -> str:
        return "\n> " if self._open["blockquote"] else "\n"
