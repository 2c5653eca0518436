"""The ports of this machine at which the user's settings expect a service."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from generalist.cli._wiring.setup import Setup
from generalist.gateway._internal import ChannelSettings, JobSettings
from generalist.host.net import is_loopback
from generalist.providers._internal import VENDORS
from generalist.tools import BrowserSettings, SearchSettings

_ADDRESS_VARIABLES = ("_BASE_URL", "OLLAMA_HOST", "DOCKER_HOST")


def ports_in_settings(setup: Setup, provider: str, mcp_addresses: Sequence[str]) -> set[int]:
    """Those of model and MCP servers, proxies, the browser, search, channels and jobs.

    `provider` is the one in use.
    """
    config = setup.config
    variables = setup.environment.merged
    addresses = [
        *(variables[name] for name in variables if name.upper().endswith(_ADDRESS_VARIABLES)),
        # A proxy's password may have characters that would end the host in a URL.
        *(
            variables[name].rpartition("@")[2]
            for name in variables
            if name.upper().endswith("_PROXY")
        ),
        *(settings.base_url for settings in config.providers.values()),
        VENDORS[provider].base_url if provider in VENDORS else None,
        config[BrowserSettings].cdp_url,
        config[SearchSettings].searxng_url,
        config[JobSettings].url,
        *mcp_addresses,
        *(address for each in config.channels.values() for address in _addresses_of(each)),
    ]
    ports: set[int] = set()
    for address in filter(None, addresses):
        with suppress(ValueError):
            # It may lack a scheme or a host, as `OLLAMA_HOST=:11434` does.
            parts = urlsplit(address.strip() if "://" in address else f"//{address.strip()}")
            if parts.port and is_loopback(parts.hostname or "localhost"):
                ports.add(parts.port)
    return ports


def _addresses_of(channel: ChannelSettings) -> Iterator[str | None]:
    """Where the gateway listens for a channel, and the servers that it calls for it."""
    for name, value in channel.to_json().items():
        if name == "port":
            yield f"localhost:{value}"
        elif name.endswith("_url"):
            yield value
