"""Showing a prompt before anything slow is imported, in the look of the front end to come."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from generalist.cli._config.options import Options
from generalist.cli._config.profile import Profile, read_user_file
from generalist.cli._console.process import holding_signals
from generalist.cli._frontends.live.launch import Launched
from generalist.cli._frontends.showing import may_use_dashboard, say_last
from generalist.core import ConfigError

if TYPE_CHECKING:
    from generalist.render._internal import EarlyLook, EarlyPrompt


@contextmanager
def early_prompt(
    options: Options, program: str, launched: Launched
) -> Iterator["EarlyPrompt | None"]:
    """There is none on a terminal that cannot redraw, or if a list of conversations comes first."""
    look = None if options.resume == "" else _look(program)
    if look is None:
        launched.relay(lambda: None)
        yield None
        return
    from generalist.render._internal import EarlyPrompt

    prompt = EarlyPrompt(look)
    with holding_signals():
        try:
            prompt.show()
            launched.relay(prompt.step_aside)
            yield prompt
        finally:
            prompt.close()
            if unsent := prompt.draft.all_typed:
                launched.close()  # Its error comes first.
                say_last(f"You had typed this, and it was not sent:\n{unsent}")


def _look(program: str) -> "EarlyLook | None":
    if may_use_dashboard(program):
        settings = _unchecked_tui_settings()
        if settings.get("terminal_scroll_mode") is not True:
            from generalist.tui._internal import DashboardLook

            return DashboardLook(settings.get("theme", "auto"))
    from generalist.repl._internal import LineLook, can_redraw

    return LineLook() if can_redraw() else None


def _unchecked_tui_settings() -> dict[str, Any]:
    """The session process checks the file, and reports what is wrong with it."""
    with suppress(ConfigError, ValueError, RecursionError):
        text = read_user_file(Profile.find().config_file)
        if "tui" in text:
            import tomllib

            section = tomllib.loads(text).get("tui")
            return section if isinstance(section, dict) else {}
    return {}
