"""The tool with which the agent proposes a skill."""

import asyncio
from collections.abc import Sequence

from generalist.core import ConfigError, Extension, TextShown, Tool, ToolError, tool
from generalist.core._internal import reveal
from generalist.tools._custom.skill_library.curator import Curator, text_of
from generalist.tools._custom.skill_library.scanning import scan
from generalist.tools._custom.skills.settings import SkillSettings
from generalist.tools._surroundings import Surroundings


class SkillDrafts(Extension):
    """`draft_skill`. Under every policy, a draft does nothing until the user approves it."""

    def __init__(self, surroundings: Surroundings, settings: SkillSettings) -> None:
        self._profile = surroundings.profile
        self._settings = settings

    def tools(self) -> Sequence[Tool]:
        return [tool(self.draft_skill, family="skills", sensitive=True)]

    async def draft_skill(self, name: str, description: str, body: str) -> str:
        """Propose a skill for later conversations. It takes effect only if the user approves.

        `name` is like `release-notes`, `description` is one line that says when to use it, and
        `body` is the instructions, in Markdown.
        """
        try:
            return await self._propose(name, description, body)
        except (ConfigError, OSError) as error:
            raise ToolError(str(error)) from None

    async def _propose(self, name: str, description: str, body: str) -> str:
        curator = Curator(self._profile, self._settings.folder(self._profile), lambda _: None)
        name, tree = await asyncio.to_thread(curator.save_draft, name, description, body)
        findings = await asyncio.to_thread(scan, tree)
        report = "".join(f"\n{finding}" for finding in findings)
        if self.host and not any(finding.is_serious for finding in findings):
            present = map(str.casefold, await asyncio.to_thread(curator.shelf.skills))
            replaces = " It replaces yours, which is backed up." * (name.casefold() in present)
            self.host.emit(TextShown(f"Draft skill {name}", reveal(text_of(tree)) + report))
            if await self.host.confirm(f"Add the skill {name}?{replaces}", "Add it"):
                await asyncio.to_thread(curator.adopt, name, tree, force=True)
                return f"The user approved the skill {name}. It is there from the next turn."
        return (
            f"{name} is not in effect. It waits as a draft, which the user can read with "
            f"`generalist curator show {name}`, and then `approve` or `reject`.{report}"
        )
