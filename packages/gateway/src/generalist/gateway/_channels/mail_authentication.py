"""Whether a mail failed the checks of the server that received it: DMARC, SPF and DKIM.

A server puts its headers above those that the mail came with, and may write one for each check.
Nothing shows where they end, since a forger can use the server's name too. So they are read from
the top, and no pass makes up for a failure above it.

The grammar is RFC 8601's, read loosely. Microsoft 365 leaves out the server's name and puts bare
domains between the results, which strict parsers such as `authres` refuse.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import EmailMessage

_RESULT = re.compile(r"\s*([\w-]+)\s*(?:/\s*\d+\s*)?=\s*(\w+)")
_FAILURES = ("fail", "softfail", "hardfail", "permfail")
_CHECKS = ("dmarc", "spf", "dkim", "compauth")
_DOMAIN_PROPERTIES = {"dmarc": "header.from", "spf": "smtp.mailfrom", "dkim": "header.[di]"}


@dataclass(frozen=True, slots=True)
class _Result:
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
    """A mail that the server did not check has not failed."""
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


def _headers(mail: EmailMessage) -> Iterator[list[_Result]]:
    # They are read raw, as an encoded word in a sender's address could otherwise spell a result.
    for name, value in mail.raw_items():
        text = " ".join(str(value).lower().split())
        if name.lower() == "authentication-results":
            yield _results(text)
        # Gmail writes this above its own results, which repeat it beside the other checks.
        elif name.lower() == "received-spf" and not re.match(r"\w+ \(google\.com:", text):
            yield [_Result("spf", re.split(r"\W", text)[0])]


def _results(text: str) -> list[_Result]:
    plain = _read_results(_without_comments(text))
    # Comments quote the sender's address, and a bracket in that must not hide a failure.
    return [*plain, *(result for result in _read_results(text) if result.is_failure)]


def _read_results(text: str) -> list[_Result]:
    results = []
    for part in text.split(";"):
        if found := _RESULT.match(part):
            method, verdict = found.groups()
            results.append(_Result(method, verdict, _checked_domain(method, part)))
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
    for letter in re.sub(r"\\.", "_", text):
        if letter == '"' and not depth:
            is_quoted = not is_quoted
        elif is_quoted:
            kept.append("_" if letter in "; " else letter)
        elif letter == "(":
            depth += 1
            kept.append(" ")
        elif letter == ")":
            depth = max(depth - 1, 0)
        elif not depth:
            kept.append(letter)
    return "".join(kept)
