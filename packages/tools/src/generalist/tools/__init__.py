"""Code mode and the built-in tools."""

from generalist.tools._background.extension import Processes
from generalist.tools._browser.extension import Browser
from generalist.tools._browser.settings import BrowserSettings
from generalist.tools._builtin import builtin_tools
from generalist.tools._checkpoints.store import GitCheckpoints
from generalist.tools._code.extension import Kernel
from generalist.tools._code.mode import CodeMode
from generalist.tools._code.settings import KernelSettings
from generalist.tools._desk.desk import Desk
from generalist.tools._files.seen import SeenFiles
from generalist.tools._hooks.extension import Hooks
from generalist.tools._lessons.extension import Lessons
from generalist.tools._lessons.settings import LessonSettings
from generalist.tools._mcp.extension import Mcp
from generalist.tools._output.deletion import SavedOutputs
from generalist.tools._plugins.entry_points import installed_extensions
from generalist.tools._plugins.extension import Plugins
from generalist.tools._plugins.settings import PluginSettings
from generalist.tools._postures import Postures, PostureSettings
from generalist.tools._programs.calculator import calculator
from generalist.tools._programs.extension import Programs
from generalist.tools._sandbox.sandbox import Sandbox
from generalist.tools._secrets.extension import ProjectSecrets
from generalist.tools._shaping.settings import CompressionSettings
from generalist.tools._shaping.shaping import Shaping
from generalist.tools._skill_library.drafts import SkillDrafts
from generalist.tools._skill_library.library import SkillLibrary
from generalist.tools._skills.extension import Skills
from generalist.tools._skills.settings import SkillSettings
from generalist.tools._sops import Sops
from generalist.tools._subagents import Role, Subagents, SubagentSettings
from generalist.tools._surroundings import Surroundings
from generalist.tools._web.extension import Web
from generalist.tools._web.settings import FetchSettings, SearchSettings
from generalist.tools._workspace.extension import Workspace
from generalist.tools._workspace.settings import CheckSettings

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
