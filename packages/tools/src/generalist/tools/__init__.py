"""Code mode and the built-in tools."""

from generalist.tools._builtin.background.extension import Processes
from generalist.tools._remote.browser.extension import Browser
from generalist.tools._remote.browser.settings import BrowserSettings
from generalist.tools._builtin.basic import builtin_tools
from generalist.tools._builtin.checkpoints.store import GitCheckpoints
from generalist.tools._code.extension import Kernel
from generalist.tools._code.mode import CodeMode
from generalist.tools._code.settings import KernelSettings
from generalist.tools._builtin.desk.desk import Desk
from generalist.tools._builtin.files.seen import SeenFiles
from generalist.tools._custom.hooks.extension import Hooks
from generalist.tools._custom.lessons.extension import Lessons
from generalist.tools._custom.lessons.settings import LessonSettings
from generalist.tools._remote.mcp.extension import Mcp
from generalist.host.output.deletion import SavedOutputs
from generalist.tools._custom.plugins.entry_points import installed_extensions
from generalist.tools._custom.plugins.extension import Plugins
from generalist.tools._custom.plugins.settings import PluginSettings
from generalist.tools._custom.postures import Postures, PostureSettings
from generalist.tools._builtin.programs.calculator import calculator
from generalist.tools._builtin.programs.extension import Programs
from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools._builtin.secrets.extension import ProjectSecrets
from generalist.tools._builtin.shaping.settings import CompressionSettings
from generalist.tools._builtin.shaping.shaping import Shaping
from generalist.tools._custom.skill_library.drafts import SkillDrafts
from generalist.tools._custom.skill_library.library import SkillLibrary
from generalist.tools._custom.skills.extension import Skills
from generalist.tools._custom.skills.settings import SkillSettings
from generalist.tools._custom.sops import Sops
from generalist.tools._code.subagents import Role, Subagents, SubagentSettings
from generalist.tools._surroundings import Surroundings
from generalist.tools._remote.web.extension import Web
from generalist.tools._remote.web.settings import FetchSettings, SearchSettings
from generalist.tools._builtin.workspace.extension import Workspace
from generalist.tools._builtin.workspace.settings import CheckSettings

__all__ = [
    "Browser",
    "BrowserSettings",
    "CheckSettings",
    "CodeMode",
    "CompressionSettings",
    "Desk",
    "FetchSettings",
    "GitCheckpoints",
    "Hooks",
    "Kernel",
    "KernelSettings",
    "LessonSettings",
    "Lessons",
    "Mcp",
    "PluginSettings",
    "Plugins",
    "PostureSettings",
    "Postures",
    "Processes",
    "Programs",
    "ProjectSecrets",
    "Role",
    "Sandbox",
    "SavedOutputs",
    "SearchSettings",
    "SeenFiles",
    "Shaping",
    "SkillDrafts",
    "SkillLibrary",
    "SkillSettings",
    "Skills",
    "Sops",
    "SubagentSettings",
    "Subagents",
    "Surroundings",
    "Web",
    "Workspace",
    "builtin_tools",
    "calculator",
    "installed_extensions",
]
