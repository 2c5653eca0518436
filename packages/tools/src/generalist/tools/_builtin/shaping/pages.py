"""The words and links of an HTML page."""

import html
import re

# Not html.parser, which in older Pythons takes quadratic time over tags that never close.
_TAG = re.compile(r"<(?:(!--)|(/?)([a-zA-Z!][a-zA-Z0-9-]*+)([^<>]*+)>)")
_HREF = re.compile(r"""\shref=["']?([^"'\s#][^"'\s]*)""", re.IGNORECASE)
_PAGE_START = re.compile(r"<!doctype html|<html[\s>]", re.IGNORECASE)
_PAGE_END = re.compile(r"</html>", re.IGNORECASE)
_UNREAD = {
    name: re.compile(f"</{name}\\s*>", re.IGNORECASE)
    for name in ("script", "style", "svg", "template", "nav")
} | {"!--": re.compile("-->")}
_BLOCKS = re.compile(r"p|div|br|hr|tr|dt|dd|title|pre|section|article|table|ul|ol|li|h[1-6]")


def readable_text(text: str) -> str:
    """What was printed before and after the page, such as a warning about it, stays as it is."""
    if not (start := _PAGE_START.search(text)):
        return text
    end = closing.end() if (closing := _PAGE_END.search(text, start.end())) else len(text)
    return text[: start.start()] + _words(text[start.start() : end]) + text[end:]


def _words(page: str) -> str:
    writer = _Writer()
    position = 0
    unread = dict(_UNREAD)
    while tag := _TAG.search(page, position):
        writer.text(page[position : tag.start()])
        name = (tag[1] or tag[3]).lower()
        closes = bool(tag[2])
        position = tag.end()
        if name not in unread or closes or tag[0].endswith("/>"):
            writer.tag(name, closes, tag[4] or "")
        elif end := unread[name].search(page, position):
            position = end.end()
        else:
            del unread[name]  # It never closes, and looking again would take quadratic time.
    writer.text(page[position:])
    return "".join(writer.pieces).strip()


class _Writer:
    def __init__(self) -> None:
        self.pieces = ["\n"]
        self._link = ""
        self._verbatim = False

    def text(self, raw: str) -> None:
        if not self._verbatim:
            raw = re.sub(r"\s+", " ", raw)
            raw = raw.lstrip() if self.pieces[-1][-1].isspace() else raw
        self._add(html.unescape(raw))

    def tag(self, name: str, closes: bool, attributes: str) -> None:
        if _BLOCKS.fullmatch(name) and not self.pieces[-1].endswith("\n"):
            self._add("\n")
        if name == "pre":
            self._verbatim = not closes
        elif name == "a":
            self._add(f" <{html.unescape(self._link)}>" if closes and self._link else "")
            self._link = found[1] if (found := _HREF.search(attributes)) else ""
        elif not closes:
            heading = "#" * int(name[1]) + " " if re.fullmatch("h[1-6]", name) else ""
            self._add({"li": "- ", "td": "| ", "th": "| "}.get(name, heading))

    def _add(self, piece: str) -> None:
        if piece:
            self.pieces.append(piece)
