"""Every subcommand, by its name."""

from generalist.cli._subcommands import (
    extending,
    lessons,
    memory,
    prompts,
    settings,
    skills,
    upkeep,
    working,
)

SUBCOMMANDS = {
    command.name: command
    for area in (working, settings, upkeep, memory, lessons, skills, prompts, extending)
    for command in area.SUBCOMMANDS
}
