"""Tools that can change no file under any policy, for a review or a subagent that only reads.

They have a sandbox and a Python of their own, so the session keeps its variables and processes.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from generalist import tools
from generalist.cli._wiring.setup import Setup
from generalist.core import ConfigError, Extension, Notice, Tool, Toolset
from generalist.tools._internal import KernelExtension, Processes, Programs, Workplace

_INSTRUCTIONS = (
    "Your scripts and commands run in a read-only sandbox with no network. They can write only to "
    "$TMPDIR."
)
_START_JOBS = ("cron_add", "kanban_run")


@asynccontextmanager
async def read_only_place(
    setup: Setup, sandbox: tools.Sandbox, kernel: tools.KernelSettings, place: Workplace
) -> AsyncIterator[Workplace]:
    """`place`, made read-only. Where no sandbox can start it stays as it is, with a warning."""
    async with AsyncExitStack() as stack:
        try:
            copy = await sandbox.read_only_copy()
        except ConfigError as problem:
            if sandbox.host:
                text = f"Only your policy keeps this read-only work from writing. {problem}"
                sandbox.host.emit(Notice(text, "warning"))
        else:
            stack.push_async_callback(copy.aclose)
            place = _confined(setup, copy, kernel, place, stack)
        yield place


def _confined(
    setup: Setup,
    sandbox: tools.Sandbox,
    kernel: tools.KernelSettings,
    place: Workplace,
    stack: AsyncExitStack,
) -> Workplace:
    cwd = setup.location.cwd
    surroundings = setup.surroundings(sandbox)
    environment = surroundings.environment
    own: list[Extension] = [Processes(surroundings, may_publish=False), Programs(surroundings)]
    code_mode = None
    if place.code_mode:
        code_mode = tools.CodeMode(
            [], cwd=cwd, environment=environment, settings=kernel, sandbox=sandbox
        )
        stack.push_async_callback(code_mode.aclose)
        own.append(KernelExtension(code_mode, surroundings))
    for extension in own:
        extension.host = sandbox.host
        stack.push_async_callback(extension.aclose)
    files = tools.builtin_tools(cwd, environment=environment, sandbox=sandbox)
    replaced: dict[str, Tool | None] = dict.fromkeys(_START_JOBS)
    replaced |= {each.spec.name: each for each in Toolset(files, own).enabled()}
    return replace(
        place,
        code_mode=code_mode,
        tools=replaced,
        instructions=f"{place.instructions}\n\n{_INSTRUCTIONS}".lstrip(),
        open_worktree=None,
        open_read_only=None,
    )


@asynccontextmanager
async def read_only_tools(
    setup: Setup, sandbox: tools.Sandbox, toolset: Toolset, place: Workplace
) -> AsyncIterator[None]:
    """Meanwhile, the session's own agent works in a read-only version of `place`."""
    assert sandbox.host
    kernel = setup.config[tools.KernelSettings]
    usual_offer = toolset.offer
    async with read_only_place(setup, sandbox, kernel, place) as confined:

        def offer(enabled: Sequence[Tool]) -> Sequence[Tool]:
            # None is left out, since a change of the declared tools would lose the prompt cache.
            own = [confined.tools.get(each.spec.name) or each for each in enabled]
            return confined.code_mode.offer(own) if confined.code_mode else own

        toolset.offer = offer
        try:
            sandbox.host.tools_changed()
            yield
        finally:
            toolset.offer = usual_offer
            sandbox.host.tools_changed()
