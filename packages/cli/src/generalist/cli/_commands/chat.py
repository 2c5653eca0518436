"""A conversation in a terminal: `generalist`, `generalist chat` and `generalist-repl`.

Every command line imports this module, so it leaves the front ends until they are needed.
"""

import os
from contextlib import ExitStack, closing
from functools import partial

from generalist.cli._commands.declaring import Subcommand, command, phrase, switch, worktree_option
from generalist.cli._config.options import Options, UsageError
from generalist.cli._console.process import without_collecting

DESCRIPTION = "A terminal agent for any model. It acts by writing Python, behind one gate."

_background_switch = switch(
    "--background", help="start on the prompt with no terminal, and print the session's id"
)


@command("generalist")
@_background_switch
@worktree_option
@phrase("prompt", "[PROMPT]...", "the first thing to say")
def dashboard(options: Options, prompt: str, background: bool) -> int:
    return converse(options, prompt, in_background=background)


@command("generalist-repl", help=DESCRIPTION, epilog="Type /help in it for the commands and keys.")
@_background_switch
@worktree_option
@phrase("prompt", "[PROMPT]...", "the first thing to say")
def line_mode(options: Options, prompt: str, background: bool) -> int:
    return converse(options, prompt, program="generalist-repl", in_background=background)


@command("chat", most_words=1)
@_background_switch
@worktree_option
@phrase("prompt", "[PROMPT]", "a first prompt, in quotes")
def cli(options: Options, prompt: str, background: bool) -> int:
    """Open the dashboard, which is the default."""
    return converse(options, prompt, in_background=background)


def attach_command(program: str) -> Subcommand:
    @command("attach", most_words=1)
    @phrase("reference", "[ID]", "an id, the start of one, or a name; by default the latest here")
    def attach(options: Options, reference: str) -> int:
        """Join a session that is still running, or else go on from its journal."""
        if not os.isatty(0):
            raise UsageError(
                "attach needs a terminal. Over SSH, add -t to the ssh command. To read a "
                "conversation with none, use `generalist sessions export`."
            )
        with without_collecting():
            from generalist.cli._frontends.live import client

        return client.attach(options, reference or options.resume or "", program)

    return attach


def converse(
    options: Options, prompt: str = "", *, program: str = "generalist", in_background: bool = False
) -> int:
    if in_background and not prompt.strip():
        raise UsageError(
            f'--background needs a task, as in `{program} --background "fix the tests"`.'
        )
    with without_collecting():
        from generalist.cli._frontends.worktrees.starting import run_in_place

    session = partial(_converse_here, prompt=prompt, program=program, in_background=in_background)
    return run_in_place(session, options, program, may_ask=not in_background)


def _converse_here(options: Options, prompt: str, program: str, in_background: bool) -> int:
    if not (in_background or os.isatty(0)):
        with without_collecting():
            from generalist.cli._frontends import interactive

        return interactive.converse(options, prompt, program)
    from generalist.cli._frontends.live.launch import Launched

    # The session process does its imports while this one does its own.
    with closing(Launched(relay_stderr=not in_background)) as launched, ExitStack() as stack:
        with without_collecting():
            from generalist.cli._frontends.live.early_prompt import early_prompt

            early = None
            if not in_background:
                early = stack.enter_context(early_prompt(options, program, launched))
            from generalist.cli._frontends.live import client

        return client.converse(
            options, prompt, program, launched, early, in_background=in_background
        )
