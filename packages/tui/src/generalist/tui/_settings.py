"""The `[tui]` section of the configuration."""

from typing import Literal

from generalist.core._internal import Settings, setting

ThinkingDisplay = Literal["full", "current", "off"]


class TuiSettings(Settings):
    """The `[tui]` section."""

    theme: Literal["auto", "dark", "light"] = setting(
        default="auto", description="The colours. `auto` is dark unless COLORFGBG says light."
    )
    terminal_scroll_mode: bool = setting(
        default=False, description="Open line mode instead, in the terminal's own scrollback."
    )
    thinking_display: ThinkingDisplay = setting(
        default="current",
        description="Keep reasoning in the transcript, show it until the next prompt, or hide it.",
    )
    activity: bool = setting(
        default=True, description="Start with activity, the to-do list and the queue shown."
    )
    vi_keys: bool = setting(
        default=False, description="Edit the prompt with vi's keys. Ctrl+C then interrupts."
    )
    bell: bool = setting(default=True, description="Ring when work ends or needs an answer.")
