"""Bytes from a user's file or pipe, as text."""

import codecs

# The UTF-32 marks come first because one of them begins with a UTF-16 mark.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes) -> str | None:
    """Decode by the byte-order mark, or as UTF-8, or as Windows-1252. `None` means binary."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, "replace")
    if b"\0" in data:
        return None
    text = data.decode("utf-8-sig", "replace")
    # UTF-8 with a few damaged bytes still has whole multi-byte characters. Legacy text has none.
    if not text.isascii() and data.decode("utf-8", "ignore").isascii():
        return data.decode("cp1252", "replace")
    return text
