"""Reading a mail: whether a person wrote it, and what they added to the thread."""

import re
from email.message import EmailMessage
from html.parser import HTMLParser

_ROBOT_HEADERS = ("List-Id", "List-Unsubscribe", "X-Autoreply", "X-Autorespond", "X-Loop")
_ROBOT_NAMES = re.compile(r"(mailer-daemon|postmaster|(do-?)?not?-?reply)\b")
_END_OF_NEW = re.compile(r"-- ?|-{3,} ?Original Message ?-{3,}|_{20,}", re.IGNORECASE)
_INTRODUCES_QUOTE = re.compile(r"^(On .*\n.*wrote|.*\d.*):\Z", re.MULTILINE)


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


def new_text(mail: EmailMessage) -> str:
    """Without the signature, or the quotation at its end."""
    if (part := mail.get_body(("plain", "html"))) is None:
        return ""
    try:
        text = part.get_content()
    except LookupError:  # a character set that Python does not know
        text = bytes(part.get_payload(decode=True)).decode(errors="replace")
    lines = (_Page(text).text if part.get_content_subtype() == "html" else text).splitlines()
    end = next((n for n, line in enumerate(lines) if _END_OF_NEW.fullmatch(line)), len(lines))
    is_quoting = False
    while end and lines[end - 1].strip()[:1] in ("", ">"):
        end -= 1
        is_quoting |= bool(lines[end].strip())
    start = max(end - 2, 0)
    last = "\n".join(lines[start:end])
    if is_quoting and len(last) < 500:
        last = _INTRODUCES_QUOTE.sub("", last)
    return "\n".join([*lines[:start], last]).strip()


class _Page(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._hidden = 0
        self.feed(source)
        self.close()
        self.text = "".join(self._pieces)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag == "blockquote" and not self._hidden:
            self._pieces.append("\n>\n")
        self._hidden += tag in ("blockquote", "style", "script", "title")
        if tag in ("br", "p", "div", "li", "tr") and not self._hidden:
            self._pieces.append("\n")

    def handle_endtag(self, tag: str) -> None:
        self._hidden -= self._hidden and tag in ("blockquote", "style", "script", "title")

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self._pieces.append(data)
