"""Changing `config.toml` and `.generalist.env`, keeping the user's comments and spelling."""

import codecs
import io
import re
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import tomlkit
from dotenv.parser import parse_stream
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from generalist.cli._config.file import not_toml, parse_config, plain
from generalist.cli._config.profile import (
    Profile,
    file_text,
    leading_line_ends,
    parse_variables,
    read_user_file,
)
from generalist.cli._config.settings import config_problems, ignore_warning
from generalist.core import ConfigError
from generalist.host.files import make_private_folder, replacing, user_text, write_atomically
from generalist.host.locks import locked_folder

_BACKUPS_KEPT = 5
_BACKUP_NAME = re.compile(r"config-([0-9]+)\.toml")

Changes: TypeAlias = Mapping[tuple[str, ...], object]
"""New values by their path, such as `("agent", "model")`. `None` removes one."""
_Table: TypeAlias = MutableMapping[str, Any]


def write_config(
    profile: Profile, change: Callable[[bytes], bytes], *, may_stay_broken: bool = False
) -> bool:
    """Every write to `config.toml`. `change` gets its bytes while other writers wait.

    The result must load, or `ConfigError` is raised and nothing is written. With
    `may_stay_broken` it need only have no new problem, so that several can be mended one by one.
    The previous bytes are backed up. Returns whether anything changed.
    """
    path = profile.config_file
    with _writing(profile, path):
        before = stored_bytes(path)
        after = change(before)
        known = config_problems(file_text(before, path), profile) if may_stay_broken else []
        for problem in config_problems(file_text(after, path), profile):
            if problem not in known:
                raise ConfigError(f"{problem} Nothing was changed.")
        if after == before:
            return False
        target = path.resolve()  # It may be a link into a repository of dotfiles.
        make_private_folder(target.parent)
        with replacing(target) as file:
            file.write(after)
            file.flush()  # A full disk must be found before a backup is added.
            if before:
                write_atomically(_next_backup(profile), before)
        for old in config_backups(profile)[_BACKUPS_KEPT:]:
            old.unlink()
    return True


def set_settings(profile: Profile, changes: Changes) -> bool:
    """Returns whether the file changed. Raises `ConfigError`."""
    path = profile.config_file

    def change(data: bytes) -> bytes:
        return _saved_like(data, _with_changes(file_text(data, path), changes, path))

    return write_config(profile, change, may_stay_broken=True)


def remember_model(
    profile: Profile, provider: str, model: str | None, *, overwrite: bool = False
) -> None:
    """Make this the default. Without `overwrite`, one that the user has written stays."""
    path = profile.config_file
    agent = parse_config(read_user_file(path), path, ignore_warning).get("agent", {})
    if overwrite or not {"provider", "model"} & agent.keys():
        set_settings(profile, {("agent", "provider"): provider, ("agent", "model"): model})


def remember_variable(profile: Profile, name: str, value: str | None) -> bool:
    """Put a value in place of the variable's old line, or with `None` remove that.

    There is no backup, so that a removed key is gone. Returns whether the file had the variable.
    """
    path = profile.env_file
    with _writing(profile, path):
        before = stored_bytes(path)
        text, found = _with_variable(file_text(before, path), name, value)
        parse_variables(text, path)
        if found or value:
            write_atomically(path, _saved_like(before, text), follow_link=True)
    return found


def stored_bytes(path: Path) -> bytes:
    """The file as it is, even if it is not text."""
    return path.read_bytes() if path.is_file() else read_user_file(path).encode()


def _with_variable(text: str, name: str, value: str | None) -> tuple[str, bool]:
    """The new text, and whether the old one had the variable."""
    if value and not re.fullmatch(r"[^\s#'\"\\]+", value):  # A password can hold anything.
        value = "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"
    new = f"{name}={value}\n" if value else ""
    lines = []
    found = False
    for binding in parse_stream(io.StringIO(text)):
        line = binding.original.string
        if (binding.key or "").upper() == name:
            blank_lines = leading_line_ends(line)
            export = "export " if new and line.lstrip().startswith("export ") else ""
            line = "\n" * blank_lines + export + new
            new = ""
            found = True
        lines.append(line)
    text = "".join(lines)
    if new and text and not text.endswith("\n"):
        text += "\n"
    return text + new, found


def _saved_like(old: bytes, text: str) -> bytes:
    """As UTF-8, with the line ends and any UTF-8 mark that the file had."""
    end = re.search(r"\r\n|\r|\n", user_text(old, keep_line_ends=True))
    encoding = "utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8"
    try:
        return text.replace("\n", end[0] if end else "\n").encode(encoding)
    except UnicodeEncodeError:
        raise ConfigError("That value is not valid text. Type it as UTF-8.") from None


@contextmanager
def _writing(profile: Profile, path: Path) -> Iterator[None]:
    """Keep other writers waiting. The lock is on the folder, since the files are replaced."""
    try:
        make_private_folder(profile.home)
        with locked_folder(profile.home):
            yield
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None


def _with_changes(text: str, changes: Changes, path: Path) -> str:
    try:
        document = tomlkit.parse(text)
    except (TOMLKitError, RecursionError) as error:
        raise ConfigError(not_toml(text, path, error)) from None
    for names, value in changes.items():
        found = list(_find(document, names))
        # The file may have the setting in several spellings, of which one at most may stay.
        for table, key in found if value is None else found[1:]:
            del table[key]
        if found and value is not None:
            table, key = found[0]
            table[key] = _item(value)
        elif value is not None:
            _table_for(document, names[:-1], path)[names[-1]] = _item(value)
    return tomlkit.dumps(document)


def _item(value: object) -> object:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _item(each) for key, each in value.items()})
    return table


def _find(table: _Table, names: Sequence[str]) -> Iterator[tuple[_Table, str]]:
    for key in list(table):
        if plain(key) == plain(".".join(names)):
            yield table, key
        elif isinstance(table[key], dict):
            parts = plain(key).split(".")  # A key can have dots, as ["tools.browser"] has.
            if parts == [plain(name) for name in names[: len(parts)]]:
                yield from _find(table[key], names[len(parts) :])


def _table_for(table: _Table, names: Sequence[str], path: Path) -> _Table:
    for depth, name in enumerate(names, 1):
        key = next((key for key in table if plain(key) == plain(name)), name)
        if key not in table:
            is_inline = isinstance(table, InlineTable)
            table[key] = tomlkit.inline_table() if is_inline else tomlkit.table(depth < len(names))
        table = table[key]
        if not isinstance(table, dict):
            section = ".".join(names[:depth])
            raise ConfigError(f"{path}: {key} must be a section, as in [{section}].")
    return table


def config_backups(profile: Profile) -> list[Path]:
    """The earlier versions of `config.toml`, newest first.

    They are numbered, because a clock can go back.
    """
    found = (profile.folder / "backups" / "config").glob("config-*.toml")
    return sorted((path for path in found if _number(path)), key=_number, reverse=True)


def _next_backup(profile: Profile) -> Path:
    latest = max(map(_number, config_backups(profile)), default=0)
    return profile.private_folder("backups/config") / f"config-{latest + 1}.toml"


def _number(path: Path) -> int:
    found = _BACKUP_NAME.fullmatch(path.name)
    return int(found[1]) if found else 0
