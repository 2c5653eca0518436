"""A subagent's own Git worktree, and its own copy of each part that works with files."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from generalist import tools
from generalist.cli._wiring.prompt import with_working_directory
from generalist.cli._wiring.read_only import read_only_place
from generalist.cli._wiring.secrets import SessionSecrets
from generalist.cli._wiring.setup import Setup
from generalist.core import (
    Event,
    Extension,
    Gate,
    GeneralistError,
    Image,
    Model,
    Notice,
    Redactor,
    Tool,
    ToolCall,
    ToolContext,
    ToolError,
    ToolResult,
    Toolset,
    ToolSpec,
)
from generalist.core._internal import CallHooks, EventListener, Lifecycle, clip
from generalist.gateway import Planning
from generalist.host.worktrees import Worktree
from generalist.host.worktrees.delegated import DelegatedWorktree
from generalist.tools._internal import KernelExtension, Processes, Programs, Workplace

_READ_FILE = ToolSpec("read_file", "", {})
_LONGEST_CHANGES = 4_000
_INSTRUCTIONS = (
    "Your working directory is a Git worktree of your own, on the new branch {branch}. It is a "
    "copy of {checkout} at its last commit, so installed packages and other ignored files may be "
    "missing. Where the task names a path there, use the same path in your copy. Stay on your "
    "branch, and do not stash. What you leave is committed for you."
)


@dataclass(frozen=True)
class SubagentWorktrees:
    """Makes worktrees for the subagents of one agent. The fields say how that agent works.

    `extensions` are its own. `toolset` is the session's, which knows what is disabled.
    """

    setup: Setup
    gate: Callable[[], Gate]
    sandbox: tools.Sandbox
    redactor: Redactor
    toolset: Toolset
    extensions: Sequence[Extension]
    at_session_end: list[Callable[[], None]]

    @asynccontextmanager
    async def open(self, context: ToolContext, task: str) -> AsyncIterator[Workplace]:
        """Raises `ToolError` if no worktree can be made."""
        if self.gate().traits.is_read_only:
            raise ToolError(
                f"No worktree can be made, as the {self.gate().policy} policy changes nothing. "
                "Leave out `worktree`."
            )
        hidden = await asyncio.to_thread(self.sandbox.hidden_paths)
        root = self.sandbox.project
        hidden_here = {path for path in hidden if path.is_relative_to(root)}
        delegated = DelegatedWorktree(
            self.setup.location.cwd,
            f"subagent-{os.urandom(3).hex()}",
            self.redactor.mask(task),
            for_subagent=True,
            is_hidden=lambda path: not hidden_here.isdisjoint((path, *path.parents)),
        )
        async with AsyncExitStack() as stack:
            outcome: dict[str, object] = {}
            # This is pushed first so that it runs last, when the worktree has been dealt with.
            stack.callback(self._report, context, delegated, outcome)
            try:
                worktree = await stack.enter_async_context(delegated)
                place = await self._workplace(worktree, stack)
            except (GeneralistError, OSError) as error:
                raise ToolError(f"The subagent did not start. {error}") from error
            place.outcome = outcome
            yield place

    def _report(
        self, context: ToolContext, delegated: DelegatedWorktree, outcome: dict[str, object]
    ) -> None:
        if not delegated.branch:
            outcome.update(branch=None, folder=None, changes="None, so its worktree is removed.")
            return
        self.at_session_end.append(delegated.end)
        outcome.update(
            branch=delegated.branch,
            folder=str(delegated.worktree.path),
            changes=clip(delegated.changes, _LONGEST_CHANGES),
        )
        # A remark reaches the model even if the script prints nothing, fails or is interrupted.
        context.remark(f"A subagent's worktree is kept, and not merged. {delegated.summary}")
        self._emit(Notice(f"A subagent's worktree is kept. {delegated.summary}"))

    def _emit(self, event: Event) -> None:
        if self.sandbox.host:
            self.sandbox.host.emit(event)

    async def _workplace(self, worktree: Worktree, stack: AsyncExitStack) -> Workplace:
        """Build the sandbox, the gate and the tools for a worktree. `stack` closes them."""
        old = self.setup.location
        location = replace(old, cwd=worktree.folder, root=worktree.path)
        setup = self.setup._replace(location=location)
        cwd = location.cwd
        sandbox = await stack.enter_async_context(self.sandbox.for_worktree(location.root))
        surroundings = setup.surroundings(sandbox)

        secrets = SessionSecrets(location.profile, location.root, cwd, self.redactor, sandbox)
        stack.push_async_callback(secrets.aclose)
        secrets.read_nearby()
        gate = self.gate().for_worktree(location.root, cwd, secrets)

        code_mode = None
        if setup.config.agent.code_mode:
            code_mode = tools.CodeMode(
                [],
                cwd=cwd,
                environment=surroundings.environment,
                settings=_kernel_settings(self.setup),
                sandbox=sandbox,
            )
            stack.push_async_callback(code_mode.aclose)
        seen = tools.SeenFiles(cwd)
        own = [seen, *self._own_extensions(setup, sandbox, code_mode, lambda: gate)]
        for extension in own:
            extension.host = sandbox.host
            stack.push_async_callback(extension.aclose)
        by_kind = {type(each): each for each in own}
        extensions = [by_kind.get(type(each), each) for each in self.extensions]
        lifecycle = Lifecycle(extensions, self._emit)
        gate = gate.with_hooks(_WorktreeHooks(gate.hooks, lifecycle))

        files = tools.builtin_tools(
            cwd, environment=surroundings.environment, sandbox=sandbox, seen=seen
        )
        replaced: dict[str, Tool | None] = {}
        # A job would work in the session's own folder.
        for planning in (each for each in extensions if isinstance(each, Planning)):
            replaced |= dict.fromkeys(each.spec.name for each in planning.tools())
        replaced |= {each.spec.name: each for each in Toolset(files, own).enabled()}
        nested = replace(
            self, setup=setup, gate=lambda: gate, sandbox=sandbox, extensions=extensions
        )
        return Workplace(
            code_mode,
            lifecycle,
            gate,
            replaced,
            _INSTRUCTIONS.format(branch=worktree.branch, checkout=old.root),
            partial(_working_in, cwd),
            nested.open,
            partial(read_only_place, setup, sandbox, _kernel_settings(self.setup)),
        )

    def _own_extensions(
        self,
        setup: Setup,
        sandbox: tools.Sandbox,
        code_mode: tools.CodeMode | None,
        gate: Callable[[], Gate],
    ) -> list[Extension]:
        """Those that depend on the folder or on the sandbox. The parent shares the rest."""
        config = setup.config
        surroundings = setup.surroundings(sandbox)
        hooks = next(each for each in self.extensions if isinstance(each, tools.Hooks))
        fetch = config[tools.FetchSettings]
        return [
            setup.instructions(sandbox, lambda: gate().rules.denied_paths(_READ_FILE)),
            tools.Workspace(
                surroundings,
                setup.location.root,
                gate,
                self.toolset.enabled,
                checks=config[tools.CheckSettings],
                kernel=config[tools.KernelSettings].python if code_mode else None,
            ),
            Processes(surroundings, may_publish=False),
            Programs(surroundings),
            tools.Web(surroundings, fetch, config[tools.SearchSettings]),
            tools.Browser(
                surroundings,
                config[tools.BrowserSettings],
                fetch,
                always_asks=self.setup.location.is_private_folder,
            ),
            hooks.for_worktree(surroundings),
            *([KernelExtension(code_mode, surroundings)] if code_mode else []),
        ]


class _WorktreeHooks(CallHooks):
    """The session's part in a subagent's calls. None is recorded for undo, as Git has them all."""

    def __init__(self, session: CallHooks, lifecycle: Lifecycle) -> None:
        self._session = session
        self._lifecycle = lifecycle

    def conversation_id(self) -> str:
        return self._session.conversation_id()

    async def before_tool(self, call: ToolCall) -> str:
        return await self._lifecycle.before_tool(call)

    async def save_image(self, image: Image) -> Image:
        return await self._session.save_image(image)

    def shape(self, call: ToolCall, text: str) -> str:
        return self._session.shape(call, text)

    async def after_tool(self, call: ToolCall, result: ToolResult) -> None:
        await self._lifecycle.after_tool(call, result)


def _kernel_settings(setup: Setup) -> tools.KernelSettings:
    """A Python that is named by a relative path, such as a virtualenv's, is in no new worktree."""
    settings = setup.config[tools.KernelSettings]
    if "/" not in settings.python:
        return settings
    python = setup.location.cwd / Path(settings.python).expanduser()
    return settings.changed(python=str(python))


def _working_in(cwd: Path, model: Model) -> Model:
    """The model, and any that later takes its place, with this folder in its system prompt."""
    discover = model.discover
    fenced = model.fenced

    async def discover_here(emit: EventListener, is_needed: bool) -> Model:
        assert discover
        return _working_in(cwd, await discover(emit, is_needed))

    return replace(
        model,
        system=with_working_directory(model.system, cwd),
        discover=discover_here if discover else None,
        fenced=(lambda: _working_in(cwd, fenced())) if fenced else None,
    )
