"""SMS, through Twilio."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import parse_qsl, urlsplit

import aiohttp
from aiohttp import web
from twilio.base import values
from twilio.base.exceptions import TwilioException, TwilioRestException
from twilio.http.async_http_client import AsyncTwilioHttpClient
from twilio.request_validator import RequestValidator
from twilio.rest import Client

from generalist.gateway._channels import listener
from generalist.gateway._channels.channel import (
    Channel,
    Credentials,
    Inbox,
    Incoming,
    LateFailure,
    Outgoing,
    failure,
)
from generalist.gateway._channels.kinds import SmsSettings
from generalist.host.aiohttp_clients import new_session

_STALE_SECONDS = 3600
_LOOKUP_SECONDS = 5
# A full queue, a phone that is off, an unknown fault, a congested network, and a wait too long.
_OUT_OF_REACH = ("30001", "30003", "30008", "30017", "30036")
logging.getLogger("twilio").setLevel(logging.CRITICAL)


class Sms(Channel):
    limit = 1600
    rate = (60, 3600)  # A phone that answers by itself must not run up a bill.
    code_digits = 8

    def __init__(self, settings: SmsSettings, credentials: Credentials) -> None:
        token = credentials.keys["TWILIO_AUTH_TOKEN"]
        self._settings = settings
        self._validator = RequestValidator(token)
        self._http = AsyncTwilioHttpClient(pool_connections=False)
        self._http.session = new_session()
        self._client = Client(settings.account_sid, token, http_client=self._http)
        self._client.api.base_url = settings.api_url.rstrip("/")

    async def listen(self, inbox: Inbox, ready: Callable[[str], None]) -> None:
        routes = [web.post("/sms", partial(self._receive, inbox))]
        await listener.serve(self._settings.host, self._settings.port, routes, ready)

    async def send(self, message: Outgoing) -> str:
        url = str(self._settings.public_url)
        # Twilio refuses the whole message if its callback's host has an underscore.
        callback = values.unset if "_" in (urlsplit(url).hostname or "") else url
        with _explained():
            sent = await self._client.messages.create_async(
                to=f"+{message.chat}",
                from_=self._settings.number,
                body=message.text,
                status_callback=callback,
            )
        return str(sent.sid)

    async def check(self) -> str:
        with _explained():
            account = await self._client.api.accounts(self._settings.account_sid).fetch_async()
        return f"as {account.friendly_name}"

    async def aclose(self) -> None:
        await self._http.close()

    async def _receive(self, inbox: Inbox, request: web.Request) -> web.Response:
        body = (await request.read()).decode(errors="replace")
        form = dict(parse_qsl(body, keep_blank_values=True))
        signature = request.headers.get("x-twilio-signature", "")
        if not self._validator.validate(self._settings.public_url, form, signature):
            if "x-twilio-webhooks-signature-settings" in request.headers:
                raise web.HTTPUnauthorized(text="Sign with the auth token, and not a shared key.")
            raise web.HTTPUnauthorized(text="The signature is not that of public_url.")
        status = form.get("MessageStatus", "received")
        if status in ("failed", "undelivered"):
            await inbox.report_failure(_late_failure(form))
        if status != "received":  # It is news of a message that we sent.
            return web.Response(status=204)
        if not (form.get("MessageSid") and form.get("From", "").startswith("+")):
            raise web.HTTPBadRequest
        id = form["MessageSid"]
        if await self._is_stale(id):
            raise web.HTTPUnauthorized(text="It is too old.")
        sender = form["From"].removeprefix("+")
        await inbox.receive(Incoming(id, sender, sender, form.get("Body", "")))
        return web.Response(text="<Response/>", content_type="text/xml")

    async def _is_stale(self, id: str) -> bool:
        """Twilio's signature covers no time, so the message's age is looked up.

        A new message may not be in Twilio's records yet, so one that cannot be found is fresh.
        """
        with suppress(TwilioException, aiohttp.ClientError, TimeoutError):
            record = await asyncio.wait_for(
                self._client.messages(id).fetch_async(), _LOOKUP_SECONDS
            )
            return bool(time.time() - record.date_created.timestamp() > _STALE_SECONDS)
        return False


def _late_failure(form: dict[str, str]) -> LateFailure:
    code = form.get("ErrorCode", "")
    reason = f"Twilio says: {form['MessageStatus']}."
    if code:
        reason += f" See https://www.twilio.com/docs/api/errors/{code}."
    chat = form.get("To", "").removeprefix("+")
    return LateFailure(form.get("MessageSid", ""), chat, reason, code in _OUT_OF_REACH)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except TwilioRestException as error:
        raise failure(error.status, error.msg) from None


CHANNEL = Sms
