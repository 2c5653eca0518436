"""An image's pixels as block characters, Sixels or Kitty's placeholders. It is slow to import."""

import base64
import io
import math
import os
import re
import secrets
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Self, TypeAlias

from PIL import ExifTags, ImageFilter, ImageOps
from PIL import Image as Pillow
from rich.color import Color
from rich.segment import Segment
from rich.style import Style

from generalist.core import Image
from generalist.render._lines import ColourSystem, to_ansi

Method: TypeAlias = Literal["blocks", "kitty", "sixel"]

# A warning would be printed over the screen. `catch_warnings` is not safe in a thread.
warnings.filterwarnings("ignore", module=r"PIL\.")

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_MOST_PIXELS = 40_000_000
_LONGEST_SIDE = 1_600
_FEWEST_ROWS = 2
# These values of the Exif orientation turn a picture by a quarter.
_ON_ITS_SIDE = (5, 6, 7, 8)

# The bits of an index are the top left, top right, bottom left and bottom right quarters.
_QUADRANTS = " ▘▝▀▖▌▞▛▗▚▐▜▄▙▟█"

_BAND_HEIGHT = 6
_REPEATED = re.compile(r"([?-~])\1{3,}")

_KITTY_CHUNK = 4_096
_KITTY_PLACEHOLDER = "\U0010eeee"
# The marks with which Kitty's protocol numbers rows and columns, as ranges of code points.
_KITTY_MARKS = (
    "305 30d-30e 310 312 33d-33f 346 34a-34c 350-352 357 35b 363-36f 483-487 592-595 597-599 "
    "59c-5a1 5a8-5a9 5ab-5ac 5af 5c4 610-617 657-65b 65d-65e 6d6-6dc 6df-6e2 6e4 6e7-6e8 6eb-6ec "
    "730 732-733 735-736 73a 73d 73f-741 743 745 747 749-74a"
)
_KITTY_NUMBERS = [
    chr(code)
    for span in _KITTY_MARKS.split()
    for code in range(int(span[:3], 16), int(span[-3:], 16) + 1)
]


@dataclass(frozen=True, slots=True)
class Placement:
    """An image at a size in cells."""

    image: Image
    columns: int
    rows: int

    @classmethod
    def fit(cls, image: Image, columns: int, rows: int, cell: tuple[int, int]) -> Self:
        """At most this size, and in proportion. An image whose header is unreadable gets no cells.

        This is quick, because it decodes no pixels.
        """
        size = _size_of(image)
        if size is None:
            return cls(image, 0, 0)
        width = size[0] / cell[0]
        height = size[1] / cell[1]
        scale = min(columns / width, rows / height, max(1, _FEWEST_ROWS / height))
        return cls(image, max(round(width * scale), 1), max(round(height * scale), 1))


class Drawing:
    """What to send to a terminal for a placement. Making one is slow, and using it is quick."""

    upload = ""
    """What the terminal must be sent once, before any of the cells."""

    def __init__(self, placement: Placement) -> None:
        self._all_columns = range(placement.columns)
        self._rows = [self._draw(row, self._all_columns) for row in range(placement.rows)]

    def cells(self, row: int, columns: range) -> str:
        """Some cells of one row. Only a row that is partly covered is drawn anew."""
        return self._rows[row] if columns == self._all_columns else self._draw(row, columns)

    def _draw(self, row: int, columns: range) -> str:
        raise NotImplementedError


def draw(placement: Placement, method: Method, cell: tuple[int, int]) -> Drawing:
    """This takes tenths of a second, so it belongs in a thread."""
    pixels = _decode(placement.image)
    if pixels is None:
        return _Unreadable(placement)
    if method == "kitty":
        return _KittyPlaceholders(placement, pixels)
    if method == "sixel":
        return _Sixels(placement, pixels, cell)
    return _Blocks(placement, pixels)


class _Unreadable(Drawing):
    """The cells were laid out from the header, before the damage was known."""

    def _draw(self, row: int, columns: range) -> str:
        text = "" if row else "(damaged picture)"
        return text[columns.start : columns.stop].ljust(len(columns))


class _KittyPlaceholders(Drawing):
    def __init__(self, placement: Placement, pixels: Pillow.Image) -> None:
        # It is random, so that it replaces no picture that another program left in the scrollback.
        self._id = secrets.randbelow(0xFFFFFF) + 1
        file = io.BytesIO()
        pixels.save(file, "PNG", compress_level=3)
        data = base64.b64encode(file.getvalue()).decode()
        keys = f"a=T,U=1,f=100,i={self._id},c={placement.columns},r={placement.rows},"
        commands = []
        for start in range(0, len(data), _KITTY_CHUNK):
            end = start + _KITTY_CHUNK
            # `q=2` keeps the terminal from answering.
            commands.append(f"\x1b_G{keys}q=2,m={int(end < len(data))};{data[start:end]}\x1b\\")
            keys = ""
        self.upload = "".join(commands)
        super().__init__(placement)

    def _draw(self, row: int, columns: range) -> str:
        red, green, blue = self._id.to_bytes(3)
        start = _KITTY_PLACEHOLDER + _KITTY_NUMBERS[row]
        cells = "".join(start + _KITTY_NUMBERS[column] for column in columns)
        return f"\x1b[38;2;{red};{green};{blue}m{cells}\x1b[39m"


class _Sixels(Drawing):
    def __init__(self, placement: Placement, pixels: Pillow.Image, cell: tuple[int, int]) -> None:
        self._cell = cell
        # All rows share one palette, since some terminals have only one for the whole screen.
        self._pixels = _scaled(pixels, placement, cell).quantize(256, Pillow.Quantize.FASTOCTREE)
        super().__init__(placement)

    def _draw(self, row: int, columns: range) -> str:
        width, height = self._cell
        box = (columns.start * width, row * height, columns.stop * width, (row + 1) * height)
        strip = _sixels(self._pixels.crop(box))
        # Terminals leave the cursor in different places after an image, so it is put back. The
        # step down and up first makes room, in case this is the last row of the screen.
        count = len(columns)
        return f"\x1bD\x1b[A\x1b[{count}X\x1b7{strip}\x1b8\x1b[{count}C"


class _Blocks(Drawing):
    def __init__(self, placement: Placement, pixels: Pillow.Image) -> None:
        has_all_colours = os.environ.get("COLORTERM") in ("truecolor", "24bit")
        self._colours: ColourSystem = "truecolor" if has_all_colours else "256"
        # Each cell has four pixels. They are sharpened, or a plot's thin lines would fade away.
        self._quarters = _scaled(pixels, placement, (2, 2)).filter(
            ImageFilter.UnsharpMask(2, 120, 0)
        )
        super().__init__(placement)

    def _draw(self, row: int, columns: range) -> str:
        line = []
        for column in columns:
            box = (column * 2, row * 2, column * 2 + 2, row * 2 + 2)
            data = self._quarters.crop(box).tobytes()
            line.append(_block([data[start : start + 3] for start in range(0, len(data), 3)]))
        return to_ansi([list(Segment.simplify(line))], self._colours).removesuffix("\n")


def _open(image: Image) -> Pillow.Image:
    return Pillow.open(io.BytesIO(base64.b64decode(image.data)), formats=_FORMATS)


@lru_cache(maxsize=64)
def _size_of(image: Image) -> tuple[int, int] | None:
    """Its width and height when it is upright."""
    try:
        opened = _open(image)
        # The method that PNG files have would decode the pixels.
        orientation = Pillow.Image.getexif(opened).get(ExifTags.Base.Orientation)
    except Exception:  # Pillow raises many kinds of error for a damaged file.
        return None
    if not 0 < math.prod(opened.size) <= _MOST_PIXELS:
        return None
    return (opened.height, opened.width) if orientation in _ON_ITS_SIDE else opened.size


@lru_cache(maxsize=8)
def _decode(image: Image) -> Pillow.Image | None:
    """The image on white, which is what a figure with no background is meant for."""
    try:
        opened = _open(image)
        opened.draft("RGB", (_LONGEST_SIDE, _LONGEST_SIDE))
        pixels = ImageOps.exif_transpose(opened)
        if pixels.mode.startswith("I"):  # Pillow would clip 16-bit greys to white.
            pixels = pixels.point(lambda value: value / 256)
        pixels = pixels.convert("RGBA")
    except Exception:  # Pillow raises many kinds of error for a damaged file.
        return None
    pixels.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    white = Pillow.new("RGBA", pixels.size, "white")
    return Pillow.alpha_composite(white, pixels).convert("RGB")


def _scaled(pixels: Pillow.Image, placement: Placement, cell: tuple[int, int]) -> Pillow.Image:
    size = (placement.columns * cell[0], placement.rows * cell[1])
    return pixels.resize(size, Pillow.Resampling.LANCZOS)


def _sixels(strip: Pillow.Image) -> str:
    """One row of cells. Where its last band of six pixels is short, the rest is transparent."""
    pixels = strip.tobytes()
    palette = strip.getpalette() or []
    parts = [f'\x1bP0;1q"1;1;{strip.width};{strip.height}']
    for colour in sorted(set(pixels)):
        red, green, blue = (round(value / 2.55) for value in palette[colour * 3 : colour * 3 + 3])
        parts.append(f"#{colour};2;{red};{green};{blue}")
    size = strip.width * _BAND_HEIGHT
    bands = (pixels[start : start + size] for start in range(0, len(pixels), size))
    parts.append("-".join(_band(band, strip.width) for band in bands))
    return "".join(parts) + "\x1b\\"


def _band(pixels: bytes, width: int) -> str:
    """Each colour is a pass over the band, with one character for each column of six pixels."""
    passes: defaultdict[int, bytearray] = defaultdict(lambda: bytearray(b"?" * width))
    for row, start in enumerate(range(0, len(pixels), width)):
        bit = 1 << row
        for column, colour in enumerate(pixels[start : start + width]):
            passes[colour][column] += bit
    text = "$".join(f"#{colour}{bits.decode().rstrip('?')}" for colour, bits in passes.items())
    return _REPEATED.sub(lambda run: f"!{len(run[0])}{run[1]}", text)


def _block(quarters: list[bytes]) -> Segment:
    """One cell, with its darker quarters in one colour and the rest in another."""
    middle = (min(map(sum, quarters)) + max(map(sum, quarters))) / 2
    dark = [pixel for pixel in quarters if sum(pixel) < middle]
    light = [pixel for pixel in quarters if sum(pixel) >= middle]
    shape = sum(1 << index for index, pixel in enumerate(quarters) if sum(pixel) < middle)
    return Segment(_QUADRANTS[shape], Style(color=_mean(dark or light), bgcolor=_mean(light)))


def _mean(pixels: list[bytes]) -> Color:
    return Color.from_rgb(*(sum(channel) / len(pixels) for channel in zip(*pixels, strict=True)))
