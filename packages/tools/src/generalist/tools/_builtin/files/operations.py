"""The eight file tools: the names, signatures and docstrings that a model sees, and their work.

The same code runs in this process and in a child inside the sandbox. So a call is given plain data
(`Restrictions`) and returns plain data (`FileResult`), and knows nothing of the session.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeAlias

from generalist.core import Image
from generalist.core._internal import JsonObject
from generalist.tools._builtin.files import editing, listing, patching, searching, writing
from generalist.tools._builtin.files.paths import (
    PathFilter,
    check_new_name,
    exists,
    explaining_errors,
    locate,
    shown,
)
from generalist.tools._builtin.files.text import (
    UNREAD,
    TextFile,
    numbered,
    read_image,
    read_lines,
    version_of,
)


class Restrictions(NamedTuple):
    """What limits one call, besides its arguments."""

    hidden: str = ""
    """A regular expression for the absolute paths that `[policy] hide` covers."""
    denied: str = ""
    """The same for the deny rules that apply to this tool."""
    expected: str = ""
    """The version of the file that the model last saw, `UNREAD`, or "" if any will do."""


class FileResult(NamedTuple):
    """What a tool returns, and the remarks that the model is shown beside that."""

    value: object
    remarks: list[str]
    version: str = ""
    """The version of the file that the model knows now, if the call has changed that."""


Operation: TypeAlias = Callable[[Restrictions], FileResult]
"""One call, ready to run here or in the sandbox once it is given its restrictions."""


def perform(cwd: Path, name: str, arguments: JsonObject, restrictions: Restrictions) -> FileResult:
    """Do the work of one call in this thread."""
    files = FileOperations(cwd, restrictions)
    value = getattr(files, name)(**arguments)
    return FileResult(value, files.remarks + files.path_filter.remarks, files.version)


class FileOperations:
    """The file tools as methods. Each call gets its own instance, from `perform`.

    The docstring of each tool is what the model is told about it. While it works, a tool adds to
    `remarks`, and sets `version` if the model now knows all that the file holds.
    """

    def __init__(self, cwd: Path, restrictions: Restrictions) -> None:
        self._cwd = cwd
        self._expected = restrictions.expected
        self.path_filter = PathFilter(restrictions.hidden, restrictions.denied)
        self.remarks: list[str] = []
        self.version = ""

    def named_path(self, arguments: JsonObject) -> Path:
        """The real path that a call names, which is what the gate judges."""
        return locate(self._cwd, str(arguments.get("path", ".")))

    def glob_base(self, arguments: JsonObject) -> Path:
        """The real folder in which a call to `glob` starts to look."""
        return listing.split_pattern(self.named_path(arguments), str(arguments["pattern"]))[0]

    def read_file(
        self,
        path: str,
        offset: int | None = None,
        limit: int | None = None,
        line_numbers: bool = False,
    ) -> str:
        """Return a file's text as it is, or `limit` lines from line `offset` (1-based).

        `line_numbers` puts a number and a tab before each line: leave those out of an edit.
        Binary files are refused. Past 32 MiB, read a file in parts.
        """
        with self._using(path) as file:
            source = TextFile.read(file)
            text, is_whole = read_lines(source, offset, limit)
            # What somebody else has changed may lie outside the part that was read.
            if is_whole or self._expected in ("", UNREAD):
                self.version = source.version
        self.remarks += source.remarks(path)
        if line_numbers:
            return numbered(text, offset or 1)
        if source.has_cr_ends:
            self.remarks.append(
                f"The lines of {path} end in CR. Print them with line_numbers=True."
            )
            return text.replace("\n", "\r")
        return text

    def write_file(self, path: str, content: str) -> str:
        """Create or overwrite a file, making its folders. Returns a note.

        A new file is UTF-8. An existing one keeps its encoding, CRLF line ends, mode and links, and
        is refused unless you have read it since somebody else last changed it.
        """
        with self._using(path) as file:
            self.remarks += check_new_name(self._cwd, file)
            data = writing.write_text(
                file, content, self.remarks, named=path, expected=self._expected
            )
        self.version = version_of(data)
        size = "1 byte" if len(data) == 1 else f"{len(data):,} bytes"
        return f"Wrote {size} to {shown(self._cwd, file)}."

    def edit_file(self, path: str, old: str, new: str, all: bool = False) -> str:
        """Replace the exact text `old`, which must be unique unless `all`. Returns a note.

        Write line ends as \\n: they match CRLF too, and `new` takes the file's line ends.
        """
        with self._using(path) as file:
            source = TextFile.read(file)
            note, data = editing.edit(source, old, new, self.remarks, everywhere=all)
        self._note_change(source, data, path)
        return f"Edited {shown(self._cwd, file)}: {note}"

    def patch_file(self, path: str, diff: str) -> str:
        """Apply a unified diff to one file, whole or not at all. Returns a note.

        Hunks are placed by their context lines, so headers, counts and line numbers may be wrong
        or missing. A diff from /dev/null creates the file.
        """
        with self._using(path) as file:
            self.remarks += check_new_name(self._cwd, file)
            source = TextFile.read(file) if exists(file) else TextFile(file)
            note, data = patching.patch(source, diff, self.remarks)
        self._note_change(source, data, path)
        return f"Patched {shown(self._cwd, file)}: {note}"

    def list_directory(self, path: str = ".") -> list[str]:
        """Return the sorted names in a folder. Folders end in /.

        Hidden and ignored names are included. It stops at 50,000 names.
        """
        with self._using(path) as folder:
            return listing.list_names(folder, self.path_filter, self.remarks)

    def grep(
        self,
        pattern: str,
        path: str = ".",
        glob: str = "",
        context: int = 0,
        ignore_case: bool = False,
    ) -> str:
        """Return a path:line:text line for each regex match. Respects .gitignore.

        `pattern` is a Python regex, tried on each line. `path` is a file or a folder, in which
        `glob` picks the files, as with *.py, src/**/*.{c,h} or !*.md. `context` adds that many
        lines before and after each match, as path-line-text. No match gives "". Binary files,
        .git and symbolic links are skipped. It stops at 2,000 matches.
        """
        with self._using(path) as target:
            return searching.search(
                self._cwd,
                target,
                pattern,
                self.path_filter,
                self.remarks,
                glob=glob,
                context=context,
                ignore_case=ignore_case,
            )

    def glob(self, pattern: str, path: str = ".") -> list[str]:
        """Return the sorted paths that match, as for **/*.py. Respects .gitignore.

        * and ? stay within one name, ** crosses folders, and [abc] and {a,b} give choices.
        Folders end in /. It stops at 50,000 paths.
        """
        with self._using(path) as folder:
            return listing.find_paths(self._cwd, folder, pattern, self.path_filter, self.remarks)

    def view_image(self, path: str) -> Image:
        """Look at a PNG, JPEG, GIF or WebP file.

        The image, of up to 20 MiB, comes with the result. A script gets only a note.
        """
        with self._using(path) as file:
            return read_image(file, shown(self._cwd, file))

    @contextmanager
    def _using(self, path: str) -> Iterator[Path]:
        """The real path, unless it or the path as written is hidden or denied."""
        with explaining_errors(self._cwd, path) as target:
            self.path_filter.check(target, path)
            self.path_filter.check(os.path.normpath(self._cwd / path), path)
            yield target

    def _note_change(self, before: TextFile, after: bytes, name: str) -> None:
        self.remarks += before.remarks(name)
        # An edit does not show the model what somebody else has changed elsewhere in the file.
        if not before.data or self._expected in ("", before.version):
            self.version = version_of(after)
