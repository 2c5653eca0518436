"""Deciding whether a call may run."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from pathlib import Path
from typing import TypeAlias, get_args

from generalist.core._events import PermissionSource
from generalist.core._gate.handlers import AlwaysDeny
from generalist.core._gate.permissions import (
    Decision,
    PermissionHandler,
    PermissionRequest,
    Permissions,
    Policy,
)
from generalist.core._gate.rules import Rules
from generalist.core._gate.secret_guard import SecretGuard
from generalist.core._messages import ToolCall, ToolResult
from generalist.core._text.secrets import Redactor
from generalist.core._tools.tool import ToolSpec

Verdict: TypeAlias = tuple[bool, PermissionSource]
AroundChange: TypeAlias = Callable[[ToolSpec, ToolCall], AbstractAsyncContextManager[None]]


class Standing:
    """Where a call by the model stands with the user. The calls that it makes share this.

    A subagent's call has one of its own. It inherits what was allowed, and passes a denial up.
    """

    def __init__(self, parent: "Standing | None" = None) -> None:
        self._parent = parent
        self.covers_calls: bool = parent.covers_calls if parent else False
        self._denial = ""
        self._waiters = 0
        self._waited = 0.0
        self._waiting_since = 0.0

    @property
    def denial(self) -> str:
        return self._parent.denial if self._parent else self._denial

    def deny(self, reason: str) -> None:
        if self._parent:
            self._parent.deny(reason)
        else:
            self._denial = self._denial or reason

    @property
    def seconds_waited(self) -> float:
        return self._waited + (time.monotonic() - self._waiting_since if self._waiters else 0.0)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._count_waiters(+1)
        try:
            yield
        finally:
            self._count_waiters(-1)

    def _count_waiters(self, change: int) -> None:
        self._waited = self.seconds_waited
        self._waiting_since = time.monotonic()
        self._waiters += change
        if self._parent:
            self._parent._count_waiters(change)


class Gate:
    """The rules that every call passes, and who to ask when they do not settle it.

    With no `handler` there is nobody to ask, so the answer is no. Under the `standard` policy,
    tools that only read inside `project` run unasked. Under `scoped` and `lockdown`, so do calls
    that a sandbox confines. `rules` apply on top. `secrets`, and well-known shapes of
    token, are masked in all that a model is sent.
    """

    def __init__(
        self,
        handler: PermissionHandler | None = None,
        *,
        policy: Policy = "standard",
        project: Path | None = None,
        secrets: Iterable[str] | Redactor = (),
        rules: Rules | None = None,
    ) -> None:
        if policy not in get_args(Policy):
            raise ValueError(f"Unknown policy {policy!r}. Use one of {get_args(Policy)}.")
        self.handler: PermissionHandler = AlwaysDeny() if handler is None else handler
        self.policy = policy
        self.rules = rules or Rules()
        self.permissions = Permissions()
        self.shape: Callable[[ToolCall, str], str] = lambda call, text: text
        """Has the last word on what the model reads of a successful result."""
        self.around_change: AroundChange | None = None
        """An allowed call runs inside this, unless that call can change no file."""
        self.before_tool: Callable[[ToolCall], Awaitable[str]] | None = None
        """Asked before anybody else. Any text that it returns is a veto, and the reason for it."""
        self.after_tool: Callable[[ToolCall, ToolResult], Awaitable[None]] | None = None
        """Awaited once a call has run, unless it was interrupted."""
        self._project = project.resolve() if project else None
        self._redactor = secrets if isinstance(secrets, Redactor) else Redactor(secrets)
        self.secret_guard = SecretGuard()
        """Carries out each allowed call."""
        self.is_users_own = False
        self.conversation_id: Callable[[], str] = lambda: ""
        self._one_question_at_a_time = asyncio.Lock()

    def redactor(self) -> Redactor:
        """A new redactor for this gate's secrets."""
        return self._redactor.fork()

    def keep_secret(self, secret: str) -> None:
        """Mask one more."""
        self._redactor.add([secret])

    def without_questions(self) -> "Gate":
        """A gate for what the user or the host does itself. It still masks secrets."""
        gate = Gate(policy="yolo", secrets=self._redactor)
        gate.secret_guard = self.secret_guard
        gate.is_users_own = True
        gate.conversation_id = self.conversation_id
        return gate

    async def decide(
        self, spec: ToolSpec, call: ToolCall, standing: Standing, parent_id: str | None
    ) -> Verdict:
        """Apply the rules to a call, and ask the handler if they leave it open."""
        if verdict := self._by_rule(spec, call, standing):
            return verdict
        choices = tuple(d for d in Decision if spec.bridges or d is not Decision.ALLOW_SCRIPT)
        if leaving := self._confinement(spec, call) is False:
            choices = (Decision.ALLOW_ONCE, Decision.DENY_ONCE)
        with standing.waiting():
            async with self._one_question_at_a_time:
                # The answer to the question before this one may have settled it.
                if verdict := self._by_rule(spec, call, standing):
                    return verdict
                request = PermissionRequest(call, choices, parent_id, leaving)
                decision = Decision(await self.handler(request))
        if leaving:
            return decision.allows, "handler"
        self.permissions.remember(call, decision)
        standing.covers_calls |= bool(spec.bridges) and decision is Decision.ALLOW_SCRIPT
        return decision.allows, "handler"

    def allows_unasked(self, spec: ToolSpec, call: ToolCall) -> bool:
        """Whether the policy, rules and remembered answers let this call run with no question."""
        verdict = self._by_rule(spec, call, Standing())
        return verdict is not None and verdict[0]

    def _by_rule(self, spec: ToolSpec, call: ToolCall, standing: Standing) -> Verdict | None:
        if standing.denial:
            return False, "script"
        confined = self._confinement(spec, call)
        remembered = self.permissions.recall(call)
        if self.rules.denies(spec, call) or (confined is False and self.policy == "lockdown"):
            return False, "rule"
        if confined is False:  # Nothing that was allowed before covers leaving the sandbox.
            return (False, "remembered") if remembered is False else None
        if remembered is not None:
            return remembered, "remembered"
        if self.policy == "yolo" or confined or spec.harmless:
            return True, "policy"
        if self._only_reads_project(spec, call):
            return True, "policy"
        if self.rules.allows(spec, call):
            return True, "rule"
        if standing.covers_calls and not spec.sensitive:
            return True, "script"
        return None

    def _confinement(self, spec: ToolSpec, call: ToolCall) -> bool | None:
        """Whether the call stays in the sandbox, or `None` if that does not arise."""
        if spec.confined and self.policy in ("scoped", "lockdown"):
            return spec.confined(call.arguments)
        return None

    def _only_reads_project(self, spec: ToolSpec, call: ToolCall) -> bool:
        if spec.reads is None or self._project is None:
            return False
        try:
            target = os.path.realpath(spec.reads(call.arguments))
        except (OSError, ValueError):
            return False
        return Path(target).is_relative_to(self._project)
