import base64
import io
import random
import re
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image as Pillow

from generalist.conformance import Failure
from generalist.core import AssistantMessage, Image, ToolCall, ToolResult, UserMessage
from generalist.providers import AnthropicMessages, Responses

CALLING = [UserMessage("Hi"), AssistantMessage((ToolCall("c1", "f", {}),))]


def image(picture, kind="PNG", name="a", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return Image(name, f"image/{kind.lower()}", base64.b64encode(file.getvalue()).decode())


def plain(size=(8, 4), colour="red", mode="RGB"):
    return Pillow.new(mode, size, colour)


def opened(data):
    return Pillow.open(io.BytesIO(base64.b64decode(data)))


def claiming(side):
    """A tiny file whose header promises a huge picture."""
    file = base64.b64decode(image(plain()).data)
    header = b"IHDR" + struct.pack(">II", side, side) + file[24:29]
    forged = file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]
    return base64.b64encode(forged).decode()


def images_in(request):
    found = re.findall(r'(image/\w+)(?:;base64,|","data":")([^"]*)', request.raw.decode())
    assert all(opened(data).get_format_mimetype() == kind for kind, data in found)
    return [data for _, data in found]


@pytest.fixture(params=[Responses, AnthropicMessages])
def wire(request):
    return request.param


@pytest.fixture
def send(server, provider, ask):
    async def send(*images):
        server.play("Seen.")
        await ask(provider, UserMessage("", images=images))
        return images_in(server.requests[-1])

    return send


async def test_a_small_image_passes_untouched_under_its_true_type(send):
    png, jpeg = image(plain()), image(plain(), "JPEG")
    assert await send(png, Image("b.png", "image/png", jpeg.data)) == [png.data, jpeg.data]


async def test_a_large_image_shrinks_the_same_way_each_time(send, wire):
    large = image(plain((5000, 500)))
    (first,) = await send(large)
    await send(image(plain()))
    assert await send(large) == [first]
    assert opened(first).size == ((2048, 205) if wire is Responses else (2000, 200))


async def test_a_heavy_image_gets_under_five_megabytes(send):
    noise = Pillow.frombytes("RGB", (1200, 1200), random.Random(0).randbytes(1200 * 1200 * 3))
    (data,) = await send(image(noise, compress_level=0))
    assert len(data) < 5_000_000


async def test_a_photo_is_turned_upright(send):
    exif = Pillow.Exif()
    exif[0x0112] = 6
    (data,) = await send(image(plain(), "JPEG", exif=exif))
    assert (opened(data).size, dict(opened(data).getexif())) == ((4, 8), {})


@pytest.mark.parametrize(
    ("source", "colour"),
    [
        (image(plain(), "BMP"), (255, 0, 0)),
        (image(plain(colour=0x8000, mode="I;16"), "TIFF"), (128, 128, 128)),
        (image(plain(colour=(0, 0, 0, 0), mode="RGBA"), "WEBP"), (255, 255, 255)),
        (image(plain(), "GIF", save_all=True, append_images=[plain(colour="blue")]), (255, 0, 0)),
        (image(plain(), "PNG", save_all=True, append_images=[plain(colour="blue")]), (255, 0, 0)),
    ],
)
async def test_other_formats_and_animations_become_one_still(send, source, colour):
    picture = opened(*await send(source))
    assert (picture.format, picture.n_frames, picture.getpixel((0, 0))) == ("PNG", 1, colour)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        ("", "damaged"),
        ("not base64 é", "damaged"),
        (image(plain((300, 300))).data[:120], "damaged"),
        *((claiming(side), "pixels") for side in (9_000, 12_000, 60_000)),
    ],
)
async def test_an_unusable_image_becomes_a_note(server, send, data, why):
    good = image(plain())
    assert await send(Image("bad.png", "image/png", data), good) == [good.data]
    assert re.search(
        rf"The image bad.png is left out: [^\]]*{why}", server.requests[0].raw.decode()
    )


async def test_the_oldest_give_way_a_batch_at_a_time(server, send):
    many = [image(plain(colour=(n, 0, 0)), name=f"n{n}") for n in range(102)]
    assert len(await send(*many[:100])) == 100
    kept = await send(*many[:101])
    assert kept == [item.data for item in many[26:101]]
    assert await send(*many) == [*kept, many[-1].data]
    assert b"The image n0 is left out" in server.requests[-1].raw


async def test_a_request_stays_under_its_size_limit(server, send):
    heavy = image(plain((1000, 1000)), compress_level=0)
    assert 0 < len(await send(*[heavy] * 9)) < 9
    assert len(server.requests[0].raw) < 32_000_000


@pytest.mark.parametrize("outcome", ["ok", "error"])
async def test_a_result_holds_its_images(server, provider, ask, wire, outcome):
    server.play("Seen.")
    await ask(provider, *CALLING, ToolResult("c1", "A plot.", outcome, (image(plain()),)))
    body = server.requests[0].body
    if wire is Responses:
        assert [part["type"] for part in body["input"][-1]["output"]] == [
            "input_text",
            "input_image",
        ]
    else:
        (result,) = body["messages"][-1]["content"]
        assert [part["type"] for part in result["content"]] == ["text", "image"]
        assert ("failed" in result["content"][0]["text"]) == (outcome == "error")
        assert "is_error" not in result


async def test_images_follow_the_results_where_those_must_be_text(server, closing, ask):
    server.play(Failure(400, "Output of tool call should be 'Input text'"), "Seen.")
    provider = closing(Responses("m", base_url=server.openai_url, api_key="k"))
    await ask(provider, *CALLING, ToolResult("c1", "A plot.", images=(image(plain()),)))
    result, _, following = server.requests[-1].body["input"][-3:]
    assert (result["output"], following["content"][-1]["type"]) == ("A plot.", "input_image")


def test_pillow_and_the_prices_load_only_when_needed():
    code = "import sys, generalist.providers; print({'PIL', 'genai_prices'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
