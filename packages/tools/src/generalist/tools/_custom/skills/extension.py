"""The index of skills, the `skill` tool, and `/skills`, `/skill` and `/trust`."""

import asyncio
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from generalist.core import (
    Attachment,
    CommandError,
    Event,
    Extension,
    SlashCommand,
    TableShown,
    Tool,
    ToolContext,
    ToolError,
    UserMessage,
    tool,
)
from generalist.core._internal import Settings, one_line
from generalist.host.trust import Trust
from generalist.tools._custom.instruction_files import NoticesOnce, no_such, slug, split_first_word
from generalist.tools._custom.packs import installed_packs
from generalist.tools._custom.skills.catalogue import (
    PROJECT_FOLDERS,
    ListedSkill,
    SkillCatalogue,
    SkillLoader,
)
from generalist.tools._custom.skills.prompting import (
    how_to_read_on,
    index,
    instructions,
    page,
    read_inside,
)
from generalist.tools._custom.skills.reading import BUNDLED
from generalist.tools._surroundings import Surroundings

_MOST_LISTED = 100
_PREVIEW_CHARS = 160


class SkillSettings(Settings):
    """The `[skills]` section."""

    root_dir: str = Field(
        default="skills",
        pattern=r"^[^\x00]*$",
        description="The folder of your own skills. A relative path starts from the profile.",
    )
    autoload: bool = Field(
        default=True,
        description="List the skills in the system prompt. When false, `/skill NAME` still works.",
    )

    def folder(self, profile: Path) -> Path:
        """Where the user's own skills are. It need not exist."""
        return profile / os.path.expanduser(self.root_dir.strip() or "skills")  # noqa: PTH111


class Skills(Extension):
    """Lists skills in the system prompt, and lets the model or the user open one.

    They come from the profile, the project at `root` if it is trusted, installed packs and this
    package. Of two with one name, the first in that order is used. Changes count from the next
    turn.
    """

    def __init__(self, surroundings: Surroundings, root: Path, settings: SkillSettings) -> None:
        self._surroundings = surroundings
        self._root = root
        self._settings = settings
        profile = surroundings.profile
        self._loader = SkillLoader(profile, settings.folder(profile), root, self._is_hidden)
        self._index = ""
        self._index_catalogue: SkillCatalogue | None = None
        self._index_window = 0
        self._started_by_user: set[str] = set()
        self._notices = NoticesOnce(self)
        self._tool = tool(self._skill, name="skill", family="skills", harmless=True)

    def catalogue(self) -> SkillCatalogue:
        """Every skill in force now, and what was skipped. It reads the disk."""
        return self._loader.load()

    def folders(self) -> list[Path]:
        """The folders outside the project that a sandbox must let a skill's scripts read."""
        profile = self._surroundings.profile
        # The folder above a pack's is left out, because its `pack.json` may hold a token.
        packs = (pack.folder for pack in installed_packs(profile))
        return [self._settings.folder(profile), *packs, BUNDLED]

    def set_trust(self, given: bool) -> str:
        """Trust the project from now on, or no longer, and say what follows from that."""
        Trust(self._surroundings.profile, self._root).set(given)
        listed = self.catalogue().listed
        if not given:
            return f"{self._root} is not trusted: its skills are not loaded."
        names = [name for name, each in listed.items() if each.origin == "project"]
        if names:
            return f"{self._root} is trusted. Its skills: {one_line(', '.join(names), 400)}."
        return f"{self._root} is trusted. Skills load from its {', '.join(PROJECT_FOLDERS)}."

    def tools(self) -> Sequence[Tool]:
        return (self._tool,)

    def commands(self) -> Sequence[SlashCommand]:
        trust = partial(self._trust, True)
        revoke = partial(self._trust, False)
        return (
            SlashCommand("/skills", "List the skills", self._list, immediate=True),
            SlashCommand(
                "/skill NAME [TASK]",
                "Have the agent follow a skill",
                self._start,
                suggest=lambda: self._loader.latest().listed,
            ),
            SlashCommand("/trust", "Load this project's own skills, from now on", trust),
            SlashCommand("/trust revoke", "Stop loading this project's skills", revoke),
            *(self._shortcut(*named) for named in self._loader.latest().listed.items()),
        )

    def _shortcut(self, name: str, listed: ListedSkill) -> SlashCommand:
        """`/NAME`, which is short for `/skill NAME`."""
        summary = f"Skill: {one_line(listed.skill.description, 70)}"
        return SlashCommand(f"/{name} [TASK]", summary, lambda task: self._start(f"{name} {task}"))

    def startup(self) -> None:
        self._report(self._loader.latest())

    async def turn_started(self, prompt: UserMessage | None) -> None:
        self._report(await asyncio.to_thread(self.catalogue))

    def instructions(self, window: int) -> str:
        if not self._settings.autoload:
            return ""
        catalogue = self._loader.latest()
        if catalogue is not self._index_catalogue or window != self._index_window:
            self._index = index(catalogue, window)
            self._index_catalogue = catalogue
            self._index_window = window
        return self._index

    async def _skill(
        self,
        context: ToolContext,
        name: str = "",
        file: str = "",
        query: str = "",
        arguments: str = "",
        offset: Annotated[int, Field(ge=0)] = 0,
    ) -> str | dict[str, str]:
        """Read a skill's instructions, or a `file` in its folder. `arguments` fill its $ARGUMENTS.

        With no `name`, returns {name: description} for the skills that best match `query`.
        `offset` reads on in a long text: it gives as much as you can see at once, from that line.
        """
        found = await asyncio.to_thread(self._look_up, name, file, query, arguments)
        limit = context.model_limit
        if not isinstance(found, str) or not limit:
            return found
        if offset:
            return page(found, offset, limit)
        if len(found) <= limit:
            return found
        if context.result_limit:  # The model called this directly, and not from a script.
            return page(found, 1, limit)
        context.remark(how_to_read_on(found, limit))
        return found

    def _look_up(self, name: str, file: str, query: str, arguments: str) -> str | dict[str, str]:
        offered = {
            key: listed
            for key, listed in self.catalogue().listed.items()
            if not listed.skill.user_only or key in self._started_by_user
        }
        if not name:
            descriptions = {key: listed.skill.description for key, listed in offered.items()}
            return _matching(descriptions, query)
        chosen = offered.get(slug(name))
        if chosen is None:
            raise ToolError(no_such("skill", name, offered, 'skill(query="words") finds them.'))
        if file:
            return read_inside(chosen, file, self._is_hidden)
        return instructions(chosen.skill, arguments)

    async def _start(self, argument: str) -> UserMessage:
        """`/skill NAME [TASK]`: a prompt with the skill's instructions attached."""
        name, task = split_first_word(argument)
        catalogue = await asyncio.to_thread(self.catalogue)
        chosen = catalogue.listed.get(slug(name))
        if chosen is None:
            raise CommandError(no_such("skill", name, catalogue.listed, "/skills lists them."))
        skill = chosen.skill
        self._started_by_user.add(skill.name)
        text = await asyncio.to_thread(instructions, skill, task)
        attached = Attachment("file", f"{skill.name}/{skill.path.name}", text)
        request = f"Follow the attached skill, {skill.name}.\n\n{task}".strip()
        return UserMessage(request, attachments=(attached,))

    async def _list(self, _: str) -> Event:
        catalogue = await asyncio.to_thread(self.catalogue)
        rows = tuple(
            (name, listed.origin, one_line(listed.skill.description, _PREVIEW_CHARS))
            for name, listed in catalogue.listed.items()
        )
        notes = ["/skill NAME [TASK] starts one.", _untrusted_notice(catalogue)]
        notes += [f"Skipped: {problem}" for problem in catalogue.problems]
        return TableShown("Skills", ("Name", "From", "For"), rows, "\n".join(filter(None, notes)))

    async def _trust(self, given: bool, _: str) -> str:
        return await asyncio.to_thread(self.set_trust, given)

    def _report(self, catalogue: SkillCatalogue) -> None:
        self._notices.warn(catalogue.problems)
        if catalogue.untrusted:
            self._notices.inform(_untrusted_notice(catalogue))

    def _is_hidden(self, path: Path) -> bool:
        sandbox = self._surroundings.sandbox
        return sandbox is not None and sandbox.hides(path)


def _untrusted_notice(catalogue: SkillCatalogue) -> str:
    if not catalogue.untrusted:
        return ""
    return "This project has skills of its own. /trust or `generalist trust` loads them."


def _matching(descriptions: dict[str, str], query: str) -> dict[str, str]:
    """The skills that match some word of the query, best first. With no query, all of them."""
    words = query.casefold().split()[:50]
    scores = {name: _score(words, name, text) for name, text in descriptions.items()}
    names = [name for name in scores if scores[name] or not words]
    names.sort(key=lambda name: -scores[name])
    found = {name: one_line(descriptions[name], _PREVIEW_CHARS) for name in names[:_MOST_LISTED]}
    if len(names) > _MOST_LISTED:
        found["…"] = f"{len(names) - _MOST_LISTED:,} more. Give a narrower query."
    return found


def _score(words: list[str], name: str, description: str) -> int:
    """A word counts twice as much in the name as in the description."""
    description = description.casefold()
    score = 0
    for word in words:
        if word in name:
            score += 2
        if word in description:
            score += 1
    return score
