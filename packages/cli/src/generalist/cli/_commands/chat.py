"""A conversation in a terminal: `generalist`, `generalist chat` and `generalist-repl`.

Every command line imports this module, so it leaves the front ends until they are needed.
"""

from generalist.cli._commands.declaring import command, phrase
from generalist.cli._config.options import Options
from generalist.cli._console.process import without_collecting

DESCRIPTION = "A terminal agent for any model. It acts by writing Python, behind one gate."


@command("generalist")
@phrase("prompt", "[PROMPT]...", "the first thing to say")
def dashboard(options: Options, prompt: str) -> int:
    return converse(options, prompt)


@command("generalist-repl", help=DESCRIPTION, epilog="Type /help in it for the commands and keys.")
@phrase("prompt", "[PROMPT]...", "the first thing to say")
def line_mode(options: Options, prompt: str) -> int:
    return converse(options, prompt, program="generalist-repl")


@command("chat", most_words=1)
@phrase("prompt", "[PROMPT]", "a first prompt, in quotes")
def cli(options: Options, prompt: str) -> int:
    """Open the dashboard, which is the default."""
    return converse(options, prompt)


def converse(options: Options, prompt: str = "", *, program: str = "generalist") -> int:
    with without_collecting():
        from generalist.cli._frontends import interactive

    return interactive.converse(options, prompt, program)
