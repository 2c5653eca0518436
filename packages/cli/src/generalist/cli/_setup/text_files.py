"""Reading the text files that users write, however their editor saved them."""

import errno
from pathlib import Path

from generalist.core import ConfigError
from generalist.core._internal import decode

_MOST_BYTES = 1024 * 1024


def read_user_file(path: Path) -> str:
    """The file's text with LF line ends, or "" if there is no such file."""
    try:
        if not path.is_file():
            path.stat()
            raise ConfigError(f"{path} is not an ordinary file. Replace it with one, or remove it.")
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            return ""
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Fix it, or remove it.") from None
    return user_text(data, path)


def user_text(data: bytes, path: Path) -> str:
    """What a file with these bytes says, with LF line ends."""
    if len(data) > _MOST_BYTES:
        raise ConfigError(f"{path} is over the limit of 1 MiB. Shorten it.")
    text = decode(data)
    if text is None:
        raise ConfigError(f"{path} is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
