"""Putting an agent together from the other packages."""

from collections.abc import Callable

from generalist.cli._arguments import Options
from generalist.cli._setup.config import load_config
from generalist.cli._setup.profile import Profile
from generalist.cli._setup.project import project_root, read_notes, working_directory
from generalist.cli._setup.prompt import system_prompt
from generalist.core import Agent, FencedProvider, Gate
from generalist.providers import open_provider
from generalist.tools import CodeMode, builtin_tools


def assemble_agent(options: Options, warn: Callable[[str], None]) -> Agent:
    profile = Profile.find()
    environment = profile.read_environment()
    config = load_config(profile, environment, options, warn)
    settings = config.agent
    cwd = working_directory()
    root = project_root(cwd)

    provider = open_provider(settings.provider, settings.model, environment.merged)
    if settings.tool_format == "fenced":
        provider = FencedProvider(provider)
    tools = builtin_tools(cwd)
    if settings.code_mode:
        tools = [CodeMode(tools, cwd=cwd, settings=config.kernel)]
    environment.export_network_settings()  # after the tools have taken their copy
    gate = Gate(policy=config.policy.mode, project=root, secrets=environment.secrets)
    system = system_prompt(settings, cwd, read_notes(root, cwd, warn), warn)
    return Agent(
        provider,
        tools,
        gate=gate,
        system=gate.redactor().mask(system),
        max_iterations=settings.max_iterations,
        max_tokens=settings.max_tokens,
        context_window=settings.context_window or 128_000,
    )
