"""Code mode and the built-in tools."""

from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools._builtin.basic import builtin_tools
from generalist.tools._builtin.calculator import calculator
from generalist.tools._builtin.checkpoints.store import GitCheckpoints
from generalist.tools._builtin.desk import Desk
from generalist.tools._builtin.files.seen import SeenFiles
from generalist.tools._builtin.secrets.extension import ProjectSecrets
from generalist.tools._builtin.shaping.extension import Shaping
from generalist.tools._builtin.workspace.extension import Workspace
from generalist.tools._code.mode import CodeMode
from generalist.tools._code.settings import KernelSettings
from generalist.tools._code.subagents import Subagents
from generalist.tools._custom.hooks.extension import Hooks
from generalist.tools._remote.browser.extension import Browser
from generalist.tools._remote.mcp.extension import Mcp
from generalist.tools._remote.web.extension import Web
from generalist.tools._surroundings import Surroundings

__all__ = [
    "Browser",
    "CodeMode",
    "Desk",
    "GitCheckpoints",
    "Hooks",
    "KernelSettings",
    "Mcp",
    "ProjectSecrets",
    "Sandbox",
    "SeenFiles",
    "Shaping",
    "Subagents",
    "Surroundings",
    "Web",
    "Workspace",
    "builtin_tools",
    "calculator",
]
