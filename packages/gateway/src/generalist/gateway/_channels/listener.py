"""The HTTP server of a channel that is pushed its messages."""

import asyncio
import os
from collections.abc import Callable, Sequence

from aiohttp import web
from aiohttp.typedefs import Handler

from generalist.core import StorageError
from generalist.gateway._channels.channel import ChannelError

_LARGEST_BODY = 1024 * 1024
_READ_SECONDS = 30


async def serve(
    host: str, port: int, routes: Sequence[web.RouteDef], ready: Callable[[str], None]
) -> None:
    application = web.Application(client_max_size=_LARGEST_BODY, middlewares=[_bounded])
    application.add_routes(routes)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2, auto_decompress=False)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise ChannelError(f"Cannot listen on {host}:{port}: {why}. Change it.") from None
        ready(f"at http://{host}:{port}{routes[0].path}")
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


@web.middleware
async def _bounded(request: web.Request, handler: Handler) -> web.StreamResponse:
    if (request.content_length or 0) > _LARGEST_BODY:
        raise web.HTTPRequestEntityTooLarge(_LARGEST_BODY, request.content_length or 0)
    try:
        async with asyncio.timeout(_READ_SECONDS):
            await request.read()
    except (TimeoutError, ConnectionError):
        raise web.HTTPRequestTimeout from None
    try:
        return await handler(request)
    except StorageError:
        raise web.HTTPServiceUnavailable(text="It could not be stored. Send it again.") from None
