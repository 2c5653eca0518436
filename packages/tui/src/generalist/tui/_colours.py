"""The colours of the screen in the dark and the light theme. The early prompt needs them too."""

import os
from typing import NamedTuple

from generalist import render

_LIGHT_BACKGROUNDS = ("7", "15")


class Colours(NamedTuple):
    name: str
    lines: render.Theme
    text: str
    background: str
    surface: str
    panel: str


DARK = Colours("dark", render.DARK, "#d9dde3", "#15171c", "#1e2128", "#2f343e")
LIGHT = Colours("light", render.LIGHT, "#22262d", "#fcfcfb", "#f0f1f2", "#d8dbe0")


def colours_for(theme: str) -> Colours:
    """`theme` is the setting of that name."""
    looks_light = os.environ.get("COLORFGBG", "").rpartition(";")[2] in _LIGHT_BACKGROUNDS
    is_light = looks_light if theme == "auto" else theme == "light"
    return LIGHT if is_light else DARK
