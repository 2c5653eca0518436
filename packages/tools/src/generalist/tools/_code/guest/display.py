"""Sending what a script draws to the model, in place of opening a window."""

import binascii
import builtins
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .client import ToolError, current_client
from .imports import AfterImport

_LONGEST_SIDE = 2_560
_MOST_LEFT_OPEN = 20
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")

# How each figure looked when this script last showed it, so that it is not shown twice.
_shown: dict[object, int] = {}


def install() -> None:
    """Make `display` a built-in, and have each library's own way to show a picture use it."""
    vars(builtins)["display"] = display
    AfterImport(
        {
            "matplotlib": lambda module: module.use("agg"),
            "matplotlib.figure": lambda module: setattr(module.Figure, "show", _show_method),
            "matplotlib.pyplot": lambda module: setattr(module, "show", _pyplot_show),
            "PIL.Image": lambda module: setattr(module.Image, "show", _show_method),
            "IPython.display": lambda module: setattr(module, "display", display),
        }
    )


def display(*values: object, **options: object) -> None:
    """Show figures and images to the model, and print anything else."""
    for value in values:
        if not show(value):
            print(value if isinstance(value, str) else repr(value))


def show(value: Any) -> bool:
    """Send the value to the model if it is a picture. Returns whether it is one."""
    if _is(value, "matplotlib.figure", "Figure"):
        _show_figure(value)
    elif _is(value, "PIL.Image", "Image"):
        _send(_as_png(value), getattr(value, "filename", None) or "image")
    elif _is(value, "IPython.core.display", "Image") and value.data:
        is_base64 = isinstance(value.data, str)
        content = binascii.a2b_base64(value.data) if is_base64 else value.data
        _send(content, value.filename or "image")
    else:
        return False
    return True


@contextmanager
def showing_figures() -> Iterator[None]:
    """Wrap a script in this. Figures that it leaves open are closed, and shown unless it fails."""
    try:
        yield
    except SystemExit as ending:
        if not ending.code:
            _show_open_figures()
        raise
    else:
        _show_open_figures()
    finally:
        _shown.clear()
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            with suppress(Exception):
                pyplot.close("all")


def _is(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a module that the script has not."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _show_method(self: object, *args: object, **options: object) -> None:
    """Show this to the model."""
    show(self)


def _pyplot_show(*args: object, block: bool | None = None, **options: object) -> None:
    """Show the open figures to the model, and close them unless `block` is false."""
    _show_open_figures()
    if block is not False:
        sys.modules["matplotlib.pyplot"].close("all")


def _show_open_figures() -> None:
    # Even an empty figure has one child, which is its background.
    drawn = [figure for figure in _open_figures() if len(figure.get_children()) > 1]
    for figure in drawn[:_MOST_LEFT_OPEN]:
        _show_figure(figure)
    if len(drawn) > _MOST_LEFT_OPEN:
        print(f"[Only the first {_MOST_LEFT_OPEN} of {len(drawn)} open figures are shown.]")


def _open_figures() -> list[Any]:
    pyplot: Any = sys.modules.get("matplotlib.pyplot")
    if not (hasattr(pyplot, "get_fignums") and pyplot.get_fignums()):
        return []
    current = pyplot.gcf()
    found = [pyplot.figure(number) for number in pyplot.get_fignums()]
    pyplot.figure(current.number)  # Looking a figure up makes it the current one.
    return found


def _show_figure(figure: Any) -> None:
    file = io.BytesIO()
    dpi = min(figure.dpi, _LONGEST_SIDE / max(figure.get_size_inches()))
    figure.savefig(file, format="png", dpi=dpi, bbox_inches="tight", transparent=False)
    content = file.getvalue()
    if _shown.get(figure) != hash(content):
        _shown[figure] = hash(content)
        titles = [figure.get_suptitle(), *(axes.get_title() for axes in figure.axes)]
        _send(content, next(filter(None, titles), "figure"))


def _as_png(image: Any) -> bytes:
    image = image.copy() if image.mode in _PNG_MODES else image.convert("RGBA")
    if max(image.size) > _LONGEST_SIDE:
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), reducing_gap=None)
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def _send(content: bytes, name: object) -> None:
    try:
        current_client().show(binascii.b2a_base64(content, newline=False).decode(), str(name))
    except ToolError as error:
        print(f"[{error}]")
