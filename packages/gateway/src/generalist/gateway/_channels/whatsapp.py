"""WhatsApp, by Meta's Cloud API."""

import hmac
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import httpx
from aiohttp import web
from pywa import errors, utils
from pywa_async.client import WhatsApp as Client

from generalist.gateway._channels import listener
from generalist.gateway._channels.channel import (
    Channel,
    ChannelError,
    Credentials,
    Inbox,
    Incoming,
    failure,
)
from generalist.gateway._channels.kinds import WhatsAppSettings
from generalist.host.net import is_loopback

_STALE_SECONDS = 24 * 3600  # After this long, WhatsApp would not take our reply either.
_NOT_TYPED = ("reaction", "system")


class WhatsApp(Channel):
    limit = 4096

    def __init__(self, settings: WhatsAppSettings, credentials: Credentials) -> None:
        self._settings = settings
        self._keys = credentials.keys
        self._http = httpx.AsyncClient(timeout=30, trust_env=not is_loopback(settings.api_url))
        self._client = Client(
            settings.phone_number_id, self._keys["WHATSAPP_TOKEN"], session=self._http
        )
        self._http.base_url = httpx.URL(settings.api_url.rstrip("/") + self._http.base_url.path)

    async def listen(self, inbox: Inbox, ready: Callable[[str], None]) -> None:
        routes = [
            web.post("/whatsapp", partial(self._receive, inbox)),
            web.get("/whatsapp", self._subscribe),
        ]
        await listener.serve(self._settings.host, self._settings.port, routes, ready)

    async def send(self, chat: str, text: str, id: str) -> None:
        with _explained():
            await self._client.send_message(chat, text, preview_url=False)

    async def check(self) -> str:
        with _explained():
            number = await self._client.get_business_phone_number()
        return f"as {number.display_phone_number}"

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _subscribe(self, request: web.Request) -> web.Response:
        given = request.query.get("hub.verify_token", "").encode(errors="replace")
        if not hmac.compare_digest(given, self._keys["WHATSAPP_VERIFY_TOKEN"].encode()):
            raise web.HTTPForbidden
        return web.Response(text=request.query.get("hub.challenge", ""))

    async def _receive(self, inbox: Inbox, request: web.Request) -> web.Response:
        body = await request.read()
        signature = request.headers.get("x-hub-signature-256", "")
        secret = self._keys["WHATSAPP_APP_SECRET"]
        if not (signature.isascii() and utils.webhook_updates_validator(secret, body, signature)):
            raise web.HTTPUnauthorized
        try:
            messages = [*self._messages(json.loads(body))]
            fresh = [m for m in messages if time.time() - int(m["timestamp"]) < _STALE_SECONDS]
            incoming = list(map(_read, fresh))
        except (ValueError, TypeError, KeyError, AttributeError):
            raise web.HTTPBadRequest from None
        if messages and not fresh:
            raise web.HTTPUnauthorized(text="It is too old.")
        for message in incoming:
            await inbox(message)
        return web.Response()

    def _messages(self, update: Any) -> Iterator[Any]:
        """Those that were typed to our number. An app's webhook hears of all its numbers."""
        for entry in update["entry"]:
            for change in entry["changes"]:
                value = change["value"]
                number_id = value.get("metadata", {}).get("phone_number_id")
                if number_id == self._settings.phone_number_id:
                    yield from (m for m in value.get("messages", ()) if m["type"] not in _NOT_TYPED)


def _read(message: Any) -> Incoming:
    sender = message.get("from") or message["from_user_id"]  # Some people hide their number.
    return Incoming(message["id"], sender, sender, message.get("text", {}).get("body", ""))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (errors.ThrottlingError, errors.AuthorizationError) as error:
        raise ChannelError(f"WhatsApp says: {error.message}") from None
    except errors.WhatsAppError as error:
        raise failure(error.status_code or 500, error.message) from None


CHANNEL = WhatsApp
