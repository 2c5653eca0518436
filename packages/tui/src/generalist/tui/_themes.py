"""The dark and the light look, for Textual's styles and for the lines that we draw."""

from typing import Any

from textual.app import App
from textual.theme import Theme

from generalist import render
from generalist.tui._colours import DARK, LIGHT, Colours, colours_for
from generalist.tui._settings import TuiSettings


def _theme(colours: Colours) -> Theme:
    lines = colours.lines
    accent, muted, success, warning, error = (
        str(style)
        for style in (lines.accent, lines.muted, lines.success, lines.warning, lines.error)
    )
    return Theme(
        name=f"generalist-{colours.name}",
        dark=colours is DARK,
        primary=accent,
        secondary=muted,
        accent=accent,
        success=success,
        warning=warning,
        error=error,
        foreground=colours.text,
        background=colours.background,
        surface=colours.surface,
        panel=colours.panel,
        variables={"text-muted": muted, "border": muted, "border-blurred": colours.panel},
    )


def register_themes(app: App[Any], settings: TuiSettings) -> None:
    """Give the app both themes, and select the one that the settings ask for."""
    app.register_theme(_theme(DARK))
    app.register_theme(_theme(LIGHT))
    app.theme = f"generalist-{colours_for(settings.theme).name}"


def render_theme(app: App[Any]) -> render.Theme:
    if app.no_color:
        return render.MONO
    return render.DARK if app.current_theme.dark else render.LIGHT
