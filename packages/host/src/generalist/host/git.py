"""How to start Git in a repository whose configuration is not trusted."""

# A partial clone would fetch what it lacks, through a command of the repository's choosing.
_VARIABLES = ("GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=", "GENERALIST_EMPTY=")
_OPTIONS = (
    "--no-pager",
    "--no-optional-locks",
    *("-c", "core.fsmonitor="),
    *("-c", "core.hooksPath=/dev/null"),
    *("-c", "core.quotePath=false"),
    *("-c", "color.status=false"),
    *("-c", "diff.autoRefreshIndex=false"),  # This takes the lock even when it is optional.
)


def git_command(program: str, folder: str) -> list[str]:
    """The start of a command that runs no monitor, hook, pager or fetch, and takes no lock.

    A subcommand that reads the content of files must also turn off filters and diff programs.
    """
    return ["/usr/bin/env", *_VARIABLES, program, "-C", folder, *_OPTIONS]
