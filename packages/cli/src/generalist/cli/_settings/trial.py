"""The smallest real request, which shows that a key, an address and a model go together."""

import asyncio
from contextlib import aclosing

from generalist.core import Provider, ProviderError, Request, UserMessage

_SECONDS = 120
_REQUEST = Request("Answer in one word.", (UserMessage("Say OK."),), max_tokens=256)


async def try_model(provider: Provider) -> None:
    """Closes the provider. Raises `ProviderError`."""
    try:
        async with (
            aclosing(provider),
            asyncio.timeout(_SECONDS),
            aclosing(provider.stream(_REQUEST)) as reply,
        ):
            async for _ in reply:
                pass
    except TimeoutError:
        raise ProviderError(f"{provider.name} did not answer in {_SECONDS} seconds.") from None
