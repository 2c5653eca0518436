"""Bytes from a user's file or pipe as text, and text as those bytes again."""

import codecs
import io
from contextlib import suppress

from generalist.core._lazy import lazy_regex
from generalist.core._records import record

# The UTF-32 marks come first because one of them begins with a UTF-16 mark.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# A short text fits many encodings equally well, so the order matters: the likeliest come first.
_LATIN = {
    "cp1252": "Windows-1252",
    "cp1250": "Windows-1250",
    "cp1254": "Windows-1254",
    "iso8859_2": "ISO-8859-2",
    "cp1257": "Windows-1257",
    "cp850": "IBM850",
}
_OTHER_SCRIPTS = {
    "cp932": "Shift-JIS",
    "gb18030": "GB18030",
    "cp1251": "Windows-1251",
    "cp949": "EUC-KR",
    "euc_jp": "EUC-JP",
    "cp950": "Big5",
    "koi8_r": "KOI8-R",
    "cp866": "IBM866",
    "cp1253": "Windows-1253",
    "cp1255": "Windows-1255",
    "cp1256": "Windows-1256",
    "cp874": "Windows-874",
}
_LEGACY = _LATIN | _OTHER_SCRIPTS
# A few characters say little, so the commonest encodings win unless another is clearly better.
_HEAD_START = 0.02
# A single sign or accent, as in `£5`, says next to nothing, and is most often Western.
_HEAD_START_ON_ONE_BYTE = 0.05
# The library gives these under other names, some of which stand for supersets.
_CODECS = {
    "iso8859-2": "iso8859_2",
    "koi8-r": "koi8_r",
    "euc_jis_2004": "euc_jp",
    "big5hkscs": "cp950",
}
_SHIFT_JIS_KANA = lazy_regex(rb"(?:\x82[\x9f-\xf1]|\x83[\x40-\x96]){3}")
_DECLARATION = lazy_regex(
    rb"(?:<\?xml [^>\n]{0,100}?en|(?:#[^\n]{0,200}\n)?#[^\n]{0,200}?)"
    rb"coding[:=] ?[\"']?([\w-]{1,30})"
)
_ESCAPED_BYTE = lazy_regex("[\udc80-\udcff]")
_ASCII = bytes(range(0x80))
_BYTES_TO_TELL_BINARY = 8_000
_SAMPLE_BYTES = 2**15


@record
class Encoding:
    """How a text is stored. A byte-order mark stays in the text, as U+FEFF."""

    codec: str = "utf-8"

    @property
    def name(self) -> str:
        """What people call it, such as Shift-JIS."""
        return _LEGACY.get(self.codec) or self.codec.upper()

    @property
    def is_assumed(self) -> bool:
        """Whether it is a legacy encoding, which the bytes alone cannot prove."""
        return not self.codec.startswith("utf")

    @property
    def errors(self) -> str:
        """The error handler with which bytes that are not text survive a round trip."""
        is_wide = self.codec.startswith(("utf-16", "utf-32"))
        return "surrogatepass" if is_wide else "surrogateescape"

    def encode(self, text: str, original: bytes = b"") -> bytes:
        """Encode a new version of `original`. Raises `UnicodeError` rather than lose anything.

        Shift-JIS and Big5 have two spellings of some characters. Those of `original` are kept.
        """
        if self.codec in _LATIN:
            _refuse_if_misread(text, original, self)
        if self.is_assumed:
            text = text.translate(self._spellings(original))
        return text.encode(self.codec, self.errors)

    def _spellings(self, original: bytes) -> dict[int, str]:
        """The bytes of each character in `original`, as escapes, if they are not all the usual."""
        if original.decode(self.codec, self.errors).encode(self.codec, self.errors) == original:
            return {}
        decoder = codecs.getincrementaldecoder(self.codec)(self.errors)
        spellings: dict[int, str] = {}
        start = 0
        for end in range(1, len(original) + 1):
            if not (character := decoder.decode(original[end - 1 : end])):
                continue
            spelling = original[start:end].decode("ascii", "surrogateescape")
            start = end
            if len(character) == 1 and spellings.setdefault(ord(character), spelling) != spelling:
                raise UnicodeError(f"it spells {character} in two ways, and one would be lost")
        return spellings


def _refuse_if_misread(text: str, original: bytes, encoding: Encoding) -> None:
    """If the file has bytes that the encoding lacks, the guess is wrong, and only ASCII is safe."""
    old = original.decode(encoding.codec, encoding.errors)
    if _ESCAPED_BYTE.search(old) and not "".join(set(text) - set(old)).isascii():
        raise UnicodeError(f"it is not quite {encoding.name}, so only ASCII can be added safely")


def detect_encoding(data: bytes) -> Encoding | None:
    """By its byte-order mark, as UTF-8, as it declares, or by a guess. `None` means binary."""
    for mark, codec in _MARKS.items():
        if data.startswith(mark):
            return Encoding(codec)
    if b"\0" in data[:_BYTES_TO_TELL_BINARY]:
        return None
    if data.startswith(codecs.BOM_UTF8) or (not data.isascii() and _is_utf8(data)):
        return Encoding()
    if declared := _declared(data):
        return Encoding(declared)
    return Encoding() if data.isascii() else Encoding(_guess(_sample(data)))


def decode(data: bytes) -> str | None:
    """The text, without its byte-order mark and with U+FFFD for damage. `None` means binary."""
    encoding = detect_encoding(data)
    if encoding is None or (b"\0" in data and not data.startswith(tuple(_MARKS))):
        return None
    return data.decode(encoding.codec, "replace").removeprefix("\ufeff")


def _declared(data: bytes) -> str:
    """The codec that a source or XML file names at its top, if its bytes fit that."""
    if found := _DECLARATION.match(data, 0, _BYTES_TO_TELL_BINARY):
        with suppress(LookupError, ValueError):
            codec = codecs.lookup(found[1].decode()).name
            is_legacy = not codec.startswith(("utf", "ascii")) and _ASCII.decode(codec).isascii()
            if is_legacy and data.decode(codec).encode(codec) == data:
                return codec
    return ""


def _is_utf8(data: bytes) -> bool:
    """Damaged UTF-8 still has more whole characters than stray bytes. Legacy text has few."""
    try:
        data.decode()
    except UnicodeDecodeError:
        text = data.decode(errors="ignore")
        whole_characters = len(text) - len(text.encode("ascii", "ignore"))
        return whole_characters >= len(data) - len(text.encode())
    return True


def _sample(data: bytes) -> bytes:
    """The first lines that are not ASCII. In source code, the others would drown them."""
    sample = bytearray()
    for line in io.BytesIO(data):
        if not line.isascii():
            sample += line
        if len(sample) > _SAMPLE_BYTES:
            break
    return bytes(sample)


def _guess(sample: bytes) -> str:
    # The import takes a tenth of a second, which UTF-8 files must not pay.
    from chardet import detect_all

    matches = detect_all(
        sample, ignore_threshold=True, include_encodings=_LEGACY, compat_names=False
    )
    found = ((str(match["encoding"]), match["confidence"]) for match in matches)
    scores = {_CODECS.get(name, name): confidence for name, confidence in found}
    # The library rules an encoding out for one stray byte, such as half of a cut character.
    if "cp932" not in scores and _SHIFT_JIS_KANA.search(sample):
        return "cp932"
    # It also leaves out an encoding in which it finds no words, although the bytes fit.
    if "\ufffd" not in sample.decode("cp1252", "replace"):
        scores.setdefault("cp1252", 0)
    is_one_byte = len(sample.translate(None, _ASCII)) == 1
    bonus = {
        "cp1252": _HEAD_START_ON_ONE_BYTE if is_one_byte else _HEAD_START,
        "cp932": _HEAD_START,
    }
    return max(_LEGACY, key=lambda codec: scores.get(codec, -1) + bonus.get(codec, 0))
