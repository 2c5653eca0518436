"""One `tools/call`, from the client's request to its result.

It runs in a task of its own, for two reasons. The SDK cancels again at every `await`, which would
cut a tool's cleaning up short. And from protocol 2026-07-28, a question ends the request, and the
answer comes with a new one.
"""

import asyncio
import itertools
import secrets
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from mcp import MCPError, types
from mcp.server.session import ServerSession

from generalist.core import Decision, PermissionRequest, ToolResult
from generalist.core._internal import JsonObject, one_line
from generalist.gateway._mcp import forms

# Nothing tells us when a client drops a question, and later questions wait behind it.
_ANSWER_SECONDS = 300
_HEARTBEAT_SECONDS = 10
_QUESTION = "permission"
_HOW_TO_ALLOW = (
    "The user can allow it with a [policy] allow rule in generalist's config.toml, or by starting "
    "`generalist mcp serve` with --policy scoped (in a sandbox) or --policy yolo."
)


class Errand:
    def __init__(
        self, client: ServerSession, work: Callable[["Errand"], Coroutine[Any, Any, ToolResult]]
    ) -> None:
        self.id = f"mcp_{secrets.token_hex(6)}"
        self.ticket = ""
        """What the client must bring back, while it is away with a question."""
        self.report: JsonObject | None = None
        self._client = client
        self._remark = ""
        self._stopped = False
        self._news: deque[str] = deque(maxlen=100)
        self._steps = itertools.count(1)
        self._stirred = asyncio.Event()
        self._question: tuple[types.ElicitRequestFormParams, asyncio.Future[object]] | None = None
        self._sent: asyncio.Future[object] | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self.task = asyncio.create_task(work(self))
        self.task.add_done_callback(lambda _: self._stirred.set())

    def tell(self, news: str) -> None:
        self._news.append(one_line(news, 200))
        self._stirred.set()

    def stop(self) -> None:
        if not self._stopped:  # A second cancellation would interrupt the cleaning up.
            self._stopped = True
            self.ticket = ""
            self.task.cancel()

    async def permit(self, request: PermissionRequest) -> Decision:
        """The gate's handler, for this call and those that it makes."""
        answer = None
        obstacle = "this client cannot ask for it"
        if forms.shows_forms(self._client.client_capabilities):
            try:
                answer = await self._ask(forms.form(request))
                obstacle = ""
                chosen = forms.decision(request, answer)
                if request.confirmation(chosen):
                    return await self._confirm(request, chosen)
            except (MCPError, ValueError) as error:
                obstacle = f"this client failed to ask for it ({one_line(str(error), 200)})"
        if obstacle:
            self._remark = f"{request.call.name} needs permission, and {obstacle}. {_HOW_TO_ALLOW}"
        return forms.decision(request, answer)

    async def _confirm(self, request: PermissionRequest, chosen: Decision) -> Decision:
        answer = await self._ask(forms.confirmation(request, chosen))
        return chosen if forms.decision(request, answer) is chosen else Decision.DENY_ONCE

    def take_answer(self, client: ServerSession, answers: types.InputResponses | None) -> None:
        self._client = client
        self.ticket = ""
        if self._expiry:
            self._expiry.cancel()
        if self._sent and not self._sent.done():
            self._sent.set_result((answers or {}).get(_QUESTION))

    async def attend(self) -> types.CallToolResult | types.InputRequiredResult:
        """Report progress until there is a result or a question."""
        try:
            while True:
                self._stirred.clear()
                while self._news:
                    await self._client.report_progress(
                        next(self._steps), message=self._news.popleft()
                    )
                if self.task.done():
                    return self._result(self.task.result())
                if self._question and not self._question[1].done():
                    return self._send_away(*self._question)
                await self._wait()
        except BaseException:
            self.stop()
            raise

    async def _wait(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_HEARTBEAT_SECONDS):
                await self._stirred.wait()
                return
        self.tell("Still working")  # Clients give up on a call that stays silent.

    async def _ask(self, form: types.ElicitRequestFormParams) -> object:
        if self._client.can_send_request:
            return await self._client.elicit_form(form.message, form.requested_schema)
        self._question = form, asyncio.get_running_loop().create_future()
        self._stirred.set()
        return await self._question[1]

    def _send_away(
        self, form: types.ElicitRequestFormParams, answer: asyncio.Future[object]
    ) -> types.InputRequiredResult:
        self.ticket = secrets.token_urlsafe()
        self._sent = answer
        self._expiry = asyncio.get_running_loop().call_later(_ANSWER_SECONDS, self.stop)
        return types.InputRequiredResult(
            input_requests={_QUESTION: types.ElicitRequest(params=form)}, request_state=self.ticket
        )

    def _result(self, result: ToolResult) -> types.CallToolResult:
        texts = [result.text, self._remark]
        if report := self.report:
            texts.append(
                f"outcome: {report['outcome']}, conversation_id: {report['conversation_id']}"
            )
        return types.CallToolResult(
            content=[
                *(types.TextContent(text=text) for text in texts if text),
                *(types.ImageContent(data=i.data, mime_type=i.media_type) for i in result.images),
            ],
            structured_content=self.report,
            is_error=result.outcome != "ok",
        )
