"""Every subcommand, by its name."""

from generalist.cli._subcommands import (
    autonomous,
    channels,
    extending,
    jobs,
    lessons,
    memory,
    planning,
    prompts,
    serving,
    settings,
    skills,
    upkeep,
    working,
)

_AREAS = (
    *(working, settings, upkeep, memory, lessons, skills, prompts, extending),
    *(serving, jobs, planning, autonomous, channels),
)
SUBCOMMANDS = {command.name: command for area in _AREAS for command in area.SUBCOMMANDS}
