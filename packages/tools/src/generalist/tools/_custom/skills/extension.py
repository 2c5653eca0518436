"""The index of skills, the `skill` tool, `/skills`, and a slash command for each skill."""

import asyncio
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from generalist.core import (
    CommandError,
    Event,
    SlashCommand,
    TableShown,
    Tool,
    ToolContext,
    ToolError,
    UserMessage,
    tool,
)
from generalist.core._internal import Limits, one_line
from generalist.tools._custom.instruction_files import list_folder, no_such, split_first_word
from generalist.tools._custom.packs import installed_packs
from generalist.tools._custom.skills.catalogue import (
    ListedSkill,
    SkillCatalogue,
    SkillSearch,
    look_up,
)
from generalist.tools._custom.skills.index import Index, index, matching, suggestions
from generalist.tools._custom.skills.places import other_agents_folders
from generalist.tools._custom.skills.prompting import (
    how_to_read_on,
    instructions,
    page,
    read_inside,
)
from generalist.tools._custom.skills.reading import BUNDLED
from generalist.tools._custom.skills.starting import PromptMaker
from generalist.tools._custom.standing_text import Found, StandingText
from generalist.tools._settings import SkillSettings
from generalist.tools._surroundings import Surroundings

_SMALL_WINDOW = 16_384
_PREVIEW_CHARS = 160


class Skills(StandingText[ListedSkill]):
    """Lists skills in the system prompt, and lets the model or the user open one.

    They come from the profile, the project at `root` if it is trusted, installed packs, other
    agents' folders and this package. Command files come with them, but only the user starts those.
    """

    kind = "Skills and commands"

    def __init__(self, surroundings: Surroundings, root: Path, settings: SkillSettings) -> None:
        super().__init__(surroundings)
        self._root = root
        self._settings = settings
        self._index = Index("")
        self._indexed: Found[ListedSkill] | None = None
        self._window = 0
        self._made_shortcuts: list[SlashCommand] = []
        self._shortcuts_for: Found[ListedSkill] | None = None
        self._started_by_user: set[str] = set()
        self._tool = tool(self._skill, name="skill", family="skills", harmless=True)

    def search(self, found: Found[ListedSkill]) -> None:
        profile = self.surroundings.profile
        SkillSearch(found, profile, self._settings.folder(profile), self._root).run()

    def catalogue(self) -> SkillCatalogue:
        """Every skill in force now, and what was skipped. It reads the disk."""
        return SkillCatalogue.of(self.load())

    def folders(self) -> list[Path]:
        """The folders outside the project that a sandbox must let a skill's scripts read."""
        profile = self.surroundings.profile
        # The folder above a pack's is left out, because its `pack.json` may hold a token.
        packs = (pack.folder for pack in installed_packs(profile))
        others = (folder.path for folder in other_agents_folders() if not folder.commands)
        own = [self._settings.folder(profile), *filter(os.path.isdir, others)]
        links = (path for folder in own for path in list_folder(folder) if os.path.islink(path))  # noqa: PTH114
        linked_skills = (path for path in links if os.path.isfile(path / "SKILL.md"))  # noqa: PTH113
        return [*own, *linked_skills, *packs, BUNDLED]

    def tools(self) -> Sequence[Tool]:
        return (self._tool,)

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand(
                "/skills", "List the skills and command files", self._list, immediate=True
            ),
            SlashCommand(
                "/skill NAME [TASK]",
                "Have the agent follow a skill",
                lambda argument: self._start(*split_first_word(argument)),
                suggest=lambda: self.latest().items,
                gives_prompt=True,
            ),
            *self._shortcuts(),
        )

    def _shortcuts(self) -> list[SlashCommand]:
        """They are kept, because completion asks for them at every key."""
        found = self.latest()
        if found is not self._shortcuts_for:
            self._made_shortcuts = [self._shortcut(listed) for listed in found.items.values()]
            self._shortcuts_for = found
        return self._made_shortcuts

    def _shortcut(self, listed: ListedSkill) -> SlashCommand:
        """`/NAME`, which is short for `/skill NAME`."""
        skill = listed.skill
        summary = one_line(skill.description, 70)
        if not skill.is_command:
            summary = f"Skill: {summary}"
        if skill.hint:
            summary = f"{one_line(skill.hint, 60)}  {summary}"
        # A dot would make the line look like a path.
        word = re.sub(r"\.+", "-", skill.name)
        other_names = [f"/skill:{word}", f"/{skill.name}"]
        if skill.convention == "codex":
            other_names.append(f"/prompts:{skill.name}")
        if skill.convention == "opencode":
            other_names.append("/" + skill.name.replace(":", "/"))
        start = partial(self._start, skill.name)
        return SlashCommand(
            f"/{word} [TASK]", summary, start, gives_prompt=True, other_names=other_names
        )

    async def turn_started(self, prompt: UserMessage | None) -> UserMessage | None:
        """If the index cannot list every skill, name those of the rest that match the prompt."""
        await super().turn_started(prompt)
        if not (prompt and prompt.author == "user" and self._window > _SMALL_WINDOW):
            return None
        left_out = self._index_for(self._window).left_out
        note = await asyncio.to_thread(suggestions, left_out, prompt.text) if left_out else ""
        return UserMessage(note, "host") if note else None

    def instructions(self, window: int) -> str:
        return self._index_for(window).text if self._settings.autoload else ""

    def _index_for(self, window: int) -> Index:
        found = self.latest()
        if found is not self._indexed or window != self._window:
            offered = [each for each in found.items.values() if not each.skill.user_only]
            if window <= _SMALL_WINDOW:
                # Small models take the bundled skills for things that they have been asked to do.
                offered = [each for each in offered if each.origin != "bundled"]
            self._index = index([each.skill for each in offered], window)
            self._indexed = found
            self._window = window
        return self._index

    async def _skill(
        self,
        context: ToolContext,
        name: str = "",
        file: str = "",
        query: str = "",
        arguments: str = "",
        offset: Annotated[int, Limits(ge=0)] = 0,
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
            for key, listed in self.load().items.items()
            if not listed.skill.user_only or key in self._started_by_user
        }
        if not name:
            return matching([listed.skill for listed in offered.values()], query)
        chosen = look_up(name, offered)
        if chosen is None:
            raise ToolError(no_such("skill", name, offered, 'skill(query="words") finds them.'))
        if file:
            return read_inside(chosen, file, self.is_hidden)
        return instructions(chosen.skill, arguments)

    async def _start(self, name: str, task: str) -> UserMessage:
        found = await self.refresh()
        chosen = look_up(name, found.items)
        if chosen is None or self.host is None:
            hint = _untrusted_note(found) or "/skills lists them."
            raise CommandError(no_such("skill", name, found.items, hint))
        if not chosen.skill.is_command:
            self._started_by_user.add(chosen.skill.name)
        maker = PromptMaker(self.host, self.surroundings.cwd, self._root, self.is_hidden)
        return await maker.make(chosen, task)

    async def _list(self, _: str) -> Event:
        found = await asyncio.to_thread(self.load)
        rows = tuple(
            (name, _source_of(listed), one_line(listed.skill.description, _PREVIEW_CHARS))
            for name, listed in found.items.items()
        )
        notes = ["/skill NAME [TASK] starts one.", _untrusted_note(found)]
        notes += [f"Skipped: {problem}" for problem in found.problems]
        return TableShown("Skills", ("Name", "From", "For"), rows, "\n".join(filter(None, notes)))


def _source_of(listed: ListedSkill) -> str:
    return f"{listed.origin} command" if listed.skill.is_command else listed.origin


def _untrusted_note(found: Found[ListedSkill]) -> str:
    if not SkillCatalogue.of(found).untrusted:
        return ""
    return (
        "This project has skills or commands of its own. /trust or `generalist trust` loads them."
    )
