"""Finding agent files, and listing their roles for the model."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path

from generalist.core import ConfigError
from generalist.core._internal import one_line
from generalist.host.paths import real
from generalist.host.trust import Trust
from generalist.tools._code.subagents import Role
from generalist.tools._custom.agent_folders import agent_folders
from generalist.tools._custom.roles.reading import AgentFile, read_agent_file
from generalist.tools._custom.roles.tool_names import allows
from generalist.tools._custom.standing_text import Found, Place, StandingText
from generalist.tools._surroundings import Surroundings

PROJECT_ROLE_FOLDERS = (
    ".generalist/agents",
    ".claude/agents",
    ".codex/agents",
    ".opencode/agents",
    ".opencode/agent",
    ".gemini/agents",
)
_MOST_FOLDERS = 5_000
_HEADING = "Roles for subagent(task, role=NAME):"
_LEAST_BYTES = 400
_MOST_BYTES = 6_000
_OVERFLOW_BYTES = 250
_WIDTHS = (200, 100, 50)
_NO_CHANGES = "Your role only reads. Change no file, with a tool, a command or plain Python."


class Roles(StandingText[AgentFile]):
    """Makes a role of each agent file of the user's, and of the project's once it is trusted.

    `root` is the project. `others` returns the roles from elsewhere, which keep their names.
    They are listed for the model only while `is_wanted` says that it can start a subagent.
    """

    kind = "Roles"

    def __init__(
        self,
        surroundings: Surroundings,
        root: Path,
        others: Callable[[], Mapping[str, Role]] = dict,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        super().__init__(surroundings)
        self._root = root
        self._others = others
        self._is_wanted = is_wanted

    def search(self, found: Found[AgentFile]) -> None:
        root = real(self._root)
        personal = self._personal_folders()
        # The project may be the home folder, whose files are the user's own.
        own = {real(folder) for folder in personal.values()}
        for name in PROJECT_ROLE_FOLDERS:
            paths = [] if real(root / name) in own else list(_agent_files(root / name))
            if paths and self._is_trusted(found):
                _add_all(found, paths, Place(f"project {name.partition('/')[0]}", within=root))
            else:
                for path in paths:
                    found.pass_over(path, "The project is not trusted.")
        for origin, folder in personal.items():
            _add_all(found, list(_agent_files(folder)), Place(origin))

    def subagents(self) -> Mapping[str, Role]:
        """All roles in force, for `Subagents`."""
        roles = {name: _role(agent) for name, agent in self.latest().items.items()}
        return roles | dict(self._others())

    def instructions(self, window: int) -> str:
        agents = self.latest().items
        if not agents or not self._is_wanted():
            return ""
        others = self._others()
        listed = [agent for name, agent in agents.items() if name not in others]
        return _index(listed, min(max(window // 24, _LEAST_BYTES), _MOST_BYTES)) if listed else ""

    def _personal_folders(self) -> dict[str, Path]:
        others = agent_folders()
        return {
            "profile": self.surroundings.profile / "agents",
            "Claude Code": others.claude / "agents",
            "Codex": others.codex / "agents",
            "opencode": others.opencode / "agents",
            "opencode 1": others.opencode / "agent",
            "Gemini CLI": others.gemini / "agents",
        }

    def _is_trusted(self, found: Found[AgentFile]) -> bool:
        try:
            return Trust(self.surroundings.profile, real(self._root)).is_given()
        except ConfigError as error:
            found.problem(None, str(error))
            return False


def _agent_files(top: Path) -> Iterator[Path]:
    """The Markdown and TOML files at any depth. Links to folders are followed, each once."""
    seen = set()
    for parent, folders, files in islice(os.walk(top, followlinks=True), _MOST_FOLDERS):
        if real(parent) in seen:
            folders.clear()
            continue
        seen.add(real(parent))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            if name.endswith((".md", ".toml")) and not name.lower().startswith((".", "readme")):
                yield Path(parent, name)


def _add_all(found: Found[AgentFile], paths: list[Path], place: Place) -> None:
    for path in paths:
        agent = found.read(path, read_agent_file, place)
        if agent is None:
            continue
        if agent.not_a_role:
            found.pass_over(path, agent.not_a_role)
        elif found.add(agent.name, agent, path, place) and agent.ignored:
            found.remark(agent.name, f"A role grants nothing. Ignored: {', '.join(agent.ignored)}.")


def _role(agent: AgentFile) -> Role:
    may_have = partial(allows, agent.rules)
    instructions = agent.instructions
    has_no_writing_tool = not (may_have("write_file", "") or may_have("edit_file", ""))
    if has_no_writing_tool:
        instructions += f"\n\n{_NO_CHANGES}"
    # A role that is given the shell may need to build or to commit, unless it forbids edits.
    bans = [rule for rule in agent.rules if not rule.allows and rule.name != "*"]
    forbids_edits = not allows(bans, "edit_file", "")
    return Role(
        instructions,
        description=agent.description,
        may_have=may_have,
        preferred_model=agent.model,
        only_reads=has_no_writing_tool and (forbids_edits or not may_have("bash", "")),
    )


def _index(agents: list[AgentFile], room: int) -> str:
    """The list of roles in `room` bytes. Descriptions shrink and go before any name does."""
    for width in _WIDTHS:
        lines = [f"- {agent.name}: {one_line(agent.description, width)}" for agent in agents]
        text = "\n".join([_HEADING, *lines])
        if len(text.encode()) <= room:
            return text
    hint = f'Of {len(agents):,} in all, subagent(task, role="some words") lists those that fit.'
    # Bare names tell the model little, so a large collection gets a few and the way to search.
    room = _OVERFLOW_BYTES - (len(_HEADING) + len(hint) + 2)
    names = []
    for agent in agents:
        room -= len(agent.name.encode()) + 2
        if room < 0:
            break
        names.append(agent.name)
    return f"{_HEADING}\n{', '.join(names)}\n{hint}"
