"""`generalist completion`: click's script for the shell, extended to `generalist-repl`."""

from click.shell_completion import get_completion_class

from generalist.cli._commands.declaring import command, word
from generalist.cli._commands.root import COMPLETION_VARIABLE, PROGRAMS
from generalist.cli._config.options import Options, UsageError

# The line that has the script's one function complete the second program too.
_FOR_LINE_MODE = {
    "bash": "complete -o default -F {function} generalist-repl",
    "zsh": "compdef {function} generalist-repl",
    "fish": 'complete --no-files --command generalist-repl --arguments "({function})"',
}


def _complete_shell(ctx: object, param: object, incomplete: str) -> list[str]:
    return [shell for shell in _FOR_LINE_MODE if shell.startswith(incomplete)]


@command("completion", most_words=1)
@word("shell", "SHELL", "bash, zsh or fish", shell_complete=_complete_shell)
def cli(options: Options, shell: str | None) -> None:
    """Print the completion script for bash, zsh or fish."""
    shell = (shell or "").lower()
    kind = get_completion_class(shell)
    if kind is None or shell not in _FOR_LINE_MODE:
        raise UsageError("Say which shell: generalist completion bash, zsh or fish.")
    completion = kind(PROGRAMS["generalist"], {}, "generalist", COMPLETION_VARIABLE)
    # zsh reads this first line of a script that is saved in its completions folder.
    script = completion.source().replace(
        "#compdef generalist", "#compdef generalist generalist-repl"
    )
    # In bash, sort what is offered, and offer file names where nothing else fits.
    script = script.replace("complete -o nosort", "complete -o default")
    print(script + _FOR_LINE_MODE[shell].format(function=completion.func_name))
