"""Reading a mail: whether a person wrote it, what they added, and whether it is forged."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import EmailMessage
from html.parser import HTMLParser

from generalist.core._internal import kind_of

_ROBOT_HEADERS = ("List-Id", "List-Unsubscribe", "X-Autoreply", "X-Autorespond", "X-Loop")
_ROBOT_NAMES = re.compile(r"(mailer-daemon|postmaster|(do-?)?not?-?reply)\b")
_SEPARATOR = re.compile(r"\s*(-{3,}.*-{3,}|_{10,})?\s*")
_QUOTED_HEADER = re.compile(r"\*?\w+ ?:\*? ")  # as in Outlook's "From: ", in any language
_SIGNATURE = "-- "
_RESULT = re.compile(r"\s*([\w-]+)\s*(?:/\s*\d+\s*)?=\s*(\w+)")
_FAILURES = ("fail", "softfail", "hardfail", "permfail")
_CHECKS = ("dmarc", "spf", "dkim", "compauth")
_DOMAIN_PROPERTIES = {"dmarc": "header.from", "spf": "smtp.mailfrom", "dkim": "header.[di]"}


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
    part = mail.get_body(("plain", "html"))
    if part is None:
        return ""
    try:
        text = part.get_content()
    except LookupError:  # a character set that Python does not know
        text = bytes(part.get_payload(decode=True)).decode(errors="replace")
    if part.get_content_subtype() == "html":
        text = _HtmlAsText(text).text
    lines = _without_quotation(text.splitlines(), own_address)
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
        end = number + 1 if line.rstrip().endswith(":") else number + 2
        if "".join(lines[number:end]).rstrip().endswith(":"):
            start = number
            if number and lines[number - 1].startswith("On "):
                start -= 1
            return lines[:start] + [each for each in lines[end:] if not each.startswith(">")]
    return lines


class _HtmlAsText(HTMLParser):
    """The text of an HTML mail, with `> ` before each quoted line, as a plain mail has."""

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
        if tag == "blockquote":
            self._break_at(tag)

    def handle_data(self, data: str) -> None:
        if not any(self._open[tag] for tag in ("style", "script", "title")):
            self._pieces.append(data.replace("\n", self._newline if self._open["pre"] else " "))

    def _break_at(self, tag: str) -> None:
        if tag in ("br", "p", "div", "li", "tr", "blockquote"):
            self._pieces.append(self._newline)

    @property
    def _newline(self) -> str:
        return "\n> " if self._open["blockquote"] else "\n"


@dataclass(frozen=True, slots=True)
class _CheckResult:
    """The outcome of one check, such as `spf=pass`."""

    method: str
    verdict: str
    domain: str = ""
    """The one that was checked."""

    @property
    def is_failure(self) -> bool:
        return self.method in _CHECKS and self.verdict in _FAILURES

    def vouches_for(self, domain: str) -> bool:
        """A forger passes SPF and DKIM for a domain of their own, so only the author's counts."""
        if self.verdict != "pass" or self.method not in _DOMAIN_PROPERTIES:
            return False
        if not self.domain:
            return self.method == "dmarc"
        return f".{self.domain}".endswith(f".{domain}") or domain.endswith(f".{self.domain}")


def fails_authentication(mail: EmailMessage, sender: str) -> bool:
    """Whether a mail failed the checks of the server that received it: DMARC, SPF and DKIM.

    A mail that the server did not check has not failed.

    A server puts its headers above those that the mail came with, and may write one for each check.
    Nothing shows where they end, since a forger can use the server's name too. So they are read
    from the top, and no pass makes up for a failure above it.

    The grammar is RFC 8601's, read loosely. Microsoft 365 leaves out the server's name and puts
    bare domains between the results, which strict parsers such as `authres` refuse.
    """
    domain = sender.rpartition("@")[2]
    headers = list(_headers(mail))
    for results in headers:
        if dmarc := [result for result in results if result.method == "dmarc"]:
            if any(result.is_failure for result in dmarc):
                return True
            break
    for results in headers:
        # Forwarding breaks SPF and leaves DKIM whole, so one pass for the author is enough.
        if any(result.vouches_for(domain) for result in results):
            return False
        if any(result.is_failure for result in results):
            return True
    return False


def _headers(mail: EmailMessage) -> Iterator[list[_CheckResult]]:
    # They are read raw, as an encoded word in a sender's address could otherwise spell a result.
    for name, value in mail.raw_items():
        text = " ".join(str(value).lower().split())
        if name.lower() == "authentication-results":
            yield _results(text)
        # Gmail writes this above its own results, which repeat it beside the other checks.
        elif name.lower() == "received-spf" and not re.match(r"\w+ \(google\.com:", text):
            yield [_CheckResult("spf", re.split(r"\W", text)[0])]


def _results(text: str) -> list[_CheckResult]:
    plain = _read_results(_without_comments(text))
    # Comments quote the sender's address, and a bracket in that must not hide a failure.
    return [*plain, *(result for result in _read_results(text) if result.is_failure)]


def _read_results(text: str) -> list[_CheckResult]:
    results = []
    for part in text.split(";"):
        if found := _RESULT.match(part):
            method, verdict = found.groups()
            results.append(_CheckResult(method, verdict, _checked_domain(method, part)))
    return results


def _checked_domain(method: str, text: str) -> str:
    name = _DOMAIN_PROPERTIES.get(method)
    found = name and re.search(rf"\s{name} ?= ?(\S+)", text)
    return found[1].rpartition("@")[2].strip('"') if found else ""


def _without_comments(text: str) -> str:
    """Comments can nest. A quoted string stays, as one word with no semicolon."""
    kept = []
    depth = 0
    is_quoted = False
    for character in re.sub(r"\\.", "_", text):
        if character == '"' and not depth:
            is_quoted = not is_quoted
        elif is_quoted:
            kept.append("_" if character in "; " else character)
        elif character == "(":
            depth += 1
            kept.append(" ")
        elif character == ")":
            depth = max(depth - 1, 0)
        elif not depth:
            kept.append(character)
    return "".join(kept)
