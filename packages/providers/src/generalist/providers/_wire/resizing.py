"""The only use of Pillow. This module is imported with the first image, off the event loop."""

import base64
import io
from collections.abc import Collection, Iterator

from PIL import ExifTags, ImageOps
from PIL import Image as Pillow

from generalist.core import Image

# Pillow's other readers are rarely used, and one of them runs Ghostscript.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
_MOST_PIXELS = 80_000_000
_TOO_LARGE = f"it has over {_MOST_PIXELS:,} pixels"


def fit_image(image: Image, side: int, size: int, media_types: Collection[str]) -> Image | str:
    """The image within these limits, untouched if it can be, or else why it cannot be sent."""
    try:
        file = io.BytesIO(base64.b64decode(image.data, validate=True))
        with Pillow.open(file, formats=_FORMATS) as picture:
            if picture.width * picture.height > _MOST_PIXELS:
                return _TOO_LARGE
            picture.load()
            media_type = picture.get_format_mimetype() or ""
            fits = max(picture.size) <= side and len(image.data) <= size
            if fits and media_type in media_types and _is_plain(picture):
                return Image(image.name, media_type, image.data)
            for kind, data in _ever_smaller(picture, side):
                if len(data) <= size:
                    return Image(image.name, kind, data)
            return "it cannot be made small enough"
    except (Pillow.DecompressionBombError, Pillow.DecompressionBombWarning):
        return _TOO_LARGE
    except Exception:  # Decoders raise nearly anything on damaged data.
        return "it is damaged, or not in a known format"


def _is_plain(picture: Pillow.Image) -> bool:
    """Servers ignore rotation tags, and some refuse animations and unusual colour spaces."""
    upright = picture.getexif().get(ExifTags.Base.Orientation, 1) == 1
    usual = picture.mode in ("1", "L", "LA", "P", "RGB", "RGBA")
    return upright and usual and not getattr(picture, "is_animated", False)


def _ever_smaller(source: Pillow.Image, side: int) -> Iterator[tuple[str, str]]:
    picture = _on_white(ImageOps.exif_transpose(source))
    picture.thumbnail((side, side), Pillow.Resampling.LANCZOS)
    if source.format not in ("JPEG", "MPO"):
        # Text in a screenshot stays sharp only without loss.
        yield _encoded(picture, "png")
    while True:
        yield _encoded(picture, "jpeg")
        side = max(picture.size) * 3 // 4
        if not side:
            return
        picture.thumbnail((side, side), Pillow.Resampling.LANCZOS)


def _on_white(picture: Pillow.Image) -> Pillow.Image:
    if picture.mode.startswith("I;16"):
        # A plain conversion clips sixteen bits to eight, which leaves nearly all white.
        picture = picture.convert("I").point(lambda value: value / 256)
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    layer = picture.convert("RGBA")
    flat = Pillow.new("RGB", picture.size, "white")
    flat.paste(layer, mask=layer)
    return flat


def _encoded(picture: Pillow.Image, kind: str) -> tuple[str, str]:
    file = io.BytesIO()
    picture.info = {}
    picture.save(file, kind, quality=85)
    return f"image/{kind}", base64.b64encode(file.getvalue()).decode()
