"""The dark and the light look, for Textual's styles and for the lines that we draw."""

import os
from typing import Any

from textual.app import App
from textual.theme import Theme

from generalist import render
from generalist.tui._settings import TuiSettings

_LIGHT_BACKGROUNDS = ("7", "15")


def _theme(name: str, lines: render.Theme, text: str, *grounds: str) -> Theme:
    accent, muted, success, warning, error = (
        str(style)
        for style in (lines.accent, lines.muted, lines.success, lines.warning, lines.error)
    )
    background, surface, panel = grounds
    return Theme(
        name=f"generalist-{name}",
        dark=name == "dark",
        primary=accent,
        secondary=muted,
        accent=accent,
        success=success,
        warning=warning,
        error=error,
        foreground=text,
        background=background,
        surface=surface,
        panel=panel,
        variables={"text-muted": muted, "border": muted, "border-blurred": panel},
    )


_DARK = _theme("dark", render.DARK, "#d9dde3", "#15171c", "#1e2128", "#2f343e")
_LIGHT = _theme("light", render.LIGHT, "#22262d", "#fcfcfb", "#f0f1f2", "#d8dbe0")


def register_themes(app: App[Any], settings: TuiSettings) -> None:
    """Give the app both themes, and select the one that the settings ask for."""
    app.register_theme(_DARK)
    app.register_theme(_LIGHT)
    looks_light = os.environ.get("COLORFGBG", "").rpartition(";")[2] in _LIGHT_BACKGROUNDS
    light = looks_light if settings.theme == "auto" else settings.theme == "light"
    app.theme = (_LIGHT if light else _DARK).name


def render_theme(app: App[Any]) -> render.Theme:
    if app.no_color:
        return render.MONO
    return render.DARK if app.current_theme.dark else render.LIGHT
