"""Zip and tar archives, read into memory. They are told apart by content, not by name."""

import bz2
import gzip
import io
import lzma
import os
import posixpath
import stat
import tarfile
import zipfile
import zlib

from generalist.core import ConfigError
from generalist.tools._custom.skill_library.tree import (
    LARGEST_TAR,
    Tree,
    TreeBuilder,
    TreeFile,
    too_large,
)

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)


def unpack(data: bytes, label: str) -> Tree | None:
    """The files of an archive, or `None` if `data` is not one. Errors call it `label`."""
    try:
        if data.startswith((b"PK\3\4", b"PK\5\6")):
            return _from_zip(data)
        data = _decompressed(data)
        return _from_tar(data) if data[257:262] == b"ustar" else None
    except (*_DAMAGE, ValueError, RuntimeError) as error:
        raise ConfigError(f"Cannot unpack {label}: {error}. Get a sound copy of it.") from None


def _decompressed(data: bytes) -> bytes:
    for mark, module in ((b"\x1f\x8b", gzip), (b"BZh", bz2), (b"\xfd7zXZ", lzma)):
        if data.startswith(mark):
            with module.open(io.BytesIO(data)) as stream:
                plain: bytes = stream.read(LARGEST_TAR + 1)
            if len(plain) > LARGEST_TAR:
                raise too_large()
            return plain
    return data


def _from_zip(data: bytes) -> Tree:
    builder = TreeBuilder()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            path = builder.admit(member.filename, member.file_size)
            if not path or member.filename.endswith(("/", "\\")):
                continue
            # Only for these two does zipfile stop at the size that the archive declares.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile(f"{path} is compressed with something other than deflate")
            mode = member.external_attr >> 16
            with archive.open(member) as stream:
                content = stream.read(member.file_size + 1)
            builder.tree[path] = TreeFile(content, bool(mode & 0o100), stat.S_ISLNK(mode))
    return builder.with_links_copied()


def _from_tar(data: bytes) -> Tree:
    builder = TreeBuilder()
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for member in archive:
            path = builder.admit(member.name, member.size)
            if not path:
                continue
            if member.issym() or member.islnk():
                # A hard link's target is given from the top of the archive, not from its folder.
                climb = "../" * path.count("/") if member.islnk() else ""
                target = os.fsencode(posixpath.join(climb, member.linkname))
                builder.tree[path] = TreeFile(target, is_link=True)
            elif member.isfile() and (stream := archive.extractfile(member)):
                builder.tree[path] = TreeFile(stream.read(), bool(member.mode & 0o100))
    return builder.with_links_copied()
