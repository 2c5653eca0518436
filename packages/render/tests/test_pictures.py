"""What each kind of terminal is sent for a picture."""

import asyncio
import base64
import io
import re
import threading

import pytest
from PIL import Image as Pillow
from PIL import ImageFile

from generalist.core import Image
from generalist.render import DARK, PictureBlock, to_ansi
from generalist.render._internal import KeyDecoder, PictureWriter

PLACEHOLDER = "\U0010eeee"


def picture(mode="RGB", size=(160, 64), kind="PNG"):
    file = io.BytesIO()
    Pillow.effect_noise(size, 90).convert(mode).save(file, kind)
    return Image.from_bytes(file.getvalue(), "noise")


@pytest.fixture
def draw(monkeypatch):
    async def drawn(image, answers="", width=60, **variables):
        for name in ("TMUX", "ZELLIJ", "NO_COLOR", "COLORTERM"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {"TERM": "xterm-256color", **variables}.items():
            monkeypatch.setenv(name, value)
        redrawn = asyncio.Event()
        writer = PictureWriter(redrawn.set)
        writer.start()
        try:
            lines = PictureBlock(image).lines(width, DARK)
            assert all(sum(segment.cell_length for segment in line) <= width for line in lines)
            if writer.questions():
                assert KeyDecoder(writer.take_report).feed(answers) == []
            text = to_ansi(lines, None)
            while not writer.is_ready_for(text):
                await redrawn.wait()
                redrawn.clear()
            return writer.paint(text)
        finally:
            writer.stop()

    return drawn


async def test_kitty_gets_the_image_once_and_a_placeholder_for_each_cell(draw):
    text = await draw(picture(), "\x1b[>1;4000;35c\x1b[?62;c", TERM="xterm-kitty")
    commands = re.findall(r"\x1b_G(.*?);(.*?)\x1b\\", text)
    keys = dict(pair.split("=") for pair in commands[0][0].split(","))
    assert [command[0][-3:] for command in commands] == ["m=1"] * (len(commands) - 1) + ["m=0"]
    data = base64.b64decode("".join(command[1] for command in commands))
    assert Pillow.open(io.BytesIO(data)).size == (160, 64)
    assert text.count(PLACEHOLDER) == int(keys["c"]) * int(keys["r"])
    colour = ";".join(map(str, int(keys["i"]).to_bytes(3)))
    assert f"\x1b[38;2;{colour}m{PLACEHOLDER}\u030d\u0305{PLACEHOLDER}\u030d\u030d" in text


@pytest.mark.parametrize(
    ("answers", "variables"),
    [
        ("", {}),
        ("\x1b[6;16;8t\x1b[?4;6c", {}),
        ("\x1b[>1;4000;26c\x1b[?62;c", {"TERM": "xterm-kitty"}),
        ("\x1b[6;16;8t\x1b[?1;2;4c", {"TERM": "tmux-256color"}),
        ("", {"TERM": "xterm-ghostty", "TMUX": "yes"}),
    ],
)
async def test_other_terminals_get_block_characters(draw, answers, variables):
    text = re.sub(r"\x1b\[[\d;]*m", "", await draw(picture(), answers, **variables))
    assert re.fullmatch(r"([ ▀-▟]+\n)+\[image: noise\]\n", text)


@pytest.mark.parametrize("variables", [{"NO_COLOR": "1"}, {"TERM": "dumb"}, {"TERM": "vt100"}])
async def test_without_colour_a_picture_is_only_named(draw, variables):
    assert await draw(picture(), **variables) == "[image: noise]\n"


async def test_a_damaged_image_is_only_named(draw):
    damaged = Image.from_bytes(base64.b64decode(picture().data)[:20], "noise")
    assert await draw(damaged) == "[image: noise]\n"


async def test_damage_among_the_pixels_is_told(draw):
    damaged = Image.from_bytes(base64.b64decode(picture().data)[:200], "noise")
    assert (await draw(damaged, TMUX="yes")).split() == [
        "(damaged",
        "picture)",
        "[image:",
        "noise]",
    ]


async def test_a_photograph_on_its_side_is_laid_out_upright(draw):
    exif = Pillow.Exif()
    exif[0x0112] = 6
    file = io.BytesIO()
    Pillow.new("RGB", (160, 64)).save(file, "JPEG", exif=exif)
    text = await draw(Image.from_bytes(file.getvalue()), TMUX="yes")
    rows = re.sub(r"\x1b\[[\d;]*m", "", text).splitlines()[:-1]
    assert (len(rows[0]), len(rows)) == (8, 10)


async def test_no_pixel_is_decoded_on_the_event_loop(draw, monkeypatch):
    threads = set()
    load = ImageFile.ImageFile.load

    def noting_load(image):
        threads.add(threading.current_thread())
        return load(image)

    monkeypatch.setattr(ImageFile.ImageFile, "load", noting_load)
    await draw(picture(), TMUX="yes")
    assert threads
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("width", [1, 200])
@pytest.mark.parametrize(
    "kind",
    [("1", (1, 1)), ("RGBA", (3000, 2)), ("I;16", (2, 3000)), ("P", (9, 9), "GIF")],
)
async def test_any_image_fits_any_width(draw, kind, width):
    assert "\x1bP" in await draw(picture(*kind), "\x1b[6;16;8t\x1b[?62;4c", width)
