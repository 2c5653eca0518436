"""The Models API."""

import asyncio
from urllib.parse import quote

from generalist.core import ProviderError
from generalist.providers._http.endpoint import Endpoint
from generalist.providers._wire.fields import find, find_text

_MOST_LOOKUPS = 3
_MOST_PAGES = 100


class Models:
    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self._endpoint = endpoint
        self._model = model
        self._description: object = None
        self._lookups_left = _MOST_LOOKUPS
        self._looking = asyncio.Lock()

    async def describe(self) -> object:
        """What is said of the model, if anything. A real fault is left for a request to report."""
        async with self._looking:
            if self._lookups_left > 0:
                await self._look_up()
        return self._description

    async def ids(self) -> list[str]:
        ids: dict[str, None] = {}
        route = "/models"
        for _ in range(_MOST_PAGES):
            page = await self._endpoint.get(route)
            entries = find(page, "data")
            if not isinstance(entries, list):
                raise ProviderError("The server sent no list of models. Check the base URL.")
            new = [name for entry in entries if (name := find_text(entry, "id")) not in ids]
            ids |= dict.fromkeys(new)
            if not new or find(page, "has_more") is not True:
                break
            route = f"/models?after_id={_quoted(find_text(page, 'last_id') or new[-1])}"
        return list(filter(None, ids))

    async def _look_up(self) -> None:
        try:
            self._description = await self._endpoint.get(f"/models/{_quoted(self._model)}")
            self._lookups_left = 0
        except ProviderError as error:
            # Gateways often lack the route. Only a fault that may pass is worth another try.
            if self._endpoint.reached:
                self._lookups_left = self._lookups_left - 1 if error.retryable else 0


def _quoted(model: str) -> str:
    return quote(model, safe="", errors="replace")
