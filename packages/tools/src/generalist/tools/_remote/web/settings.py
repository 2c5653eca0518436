"""The web tools' sections of the configuration."""

import re

from pydantic import Field, field_validator

from generalist.core._internal import Settings

_HOST = r"(\*\.)?[\w-]+(\.[\w-]+)*\.?(:\d+|/\d+)?|\[[\w:.%]+\](:\d+)?|[\da-fA-F:.]+(/\d+)?"


class FetchSettings(Settings):
    """`[tools.http_fetch]`"""

    allow_hosts: list[str] = Field(
        default=[],
        description='Private hosts that the web tools and the browser may reach: "localhost", '
        '"localhost:3000", "*.corp.example", "10.0.0.0/8".',
    )

    @field_validator("allow_hosts")
    @classmethod
    def _are_hosts(cls, entries: list[str]) -> list[str]:
        for entry in entries:
            if not re.fullmatch(_HOST, entry.strip()):
                raise ValueError(
                    f'{entry!r} is not a host. Write it like "localhost:3000", "*.corp.example" '
                    'or "10.0.0.0/8", with no scheme or path'
                )
        return entries


class SearchSettings(Settings):
    """`[tools.web_search]`"""

    searxng_url: str | None = Field(
        default=None,
        pattern=r"^(?i:https?)://\S+$",
        description="A SearXNG server to search with, in place of ddgs.",
    )
