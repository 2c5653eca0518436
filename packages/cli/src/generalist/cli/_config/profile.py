"""The user's own folder, the variables kept in it, and reading the files that they write there."""

import errno
import io
import os
import re
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path
from urllib.parse import quote, unquote

from generalist.core import ConfigError
from generalist.core._internal import (
    Secret,
    known_key_variables,
    lazy_regex,
    record,
    secrets_in,
)
from generalist.host.files import (
    MEBIBYTE,
    FileTooLarge,
    NotAFile,
    NotText,
    make_private_folder,
    read_bytes,
    remove_abandoned_folders,
    user_text,
)

DEFAULT_NAME = "default"
_NETWORK_NAME = lazy_regex(
    r"(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|HF_\w+"
)
_QUOTES_FROM_WORD_PROCESSORS = "\u2018\u2019\u201c\u201d"
# What `export_network_settings` took from the file, which a later session must not pass on.
_exported: dict[str, str] = {}
# In a folder that is ours alone, any folder with one of these names is a temporary one.
_TEMPORARY = (".draft-*", "tmp" + "[a-z0-9_]" * 8)


@record
class Environment:
    """The process's variables and those of `.generalist.env`, and which of them are secret.

    Providers and tools read `merged`, in which the process's outrank the file's. Scripts and
    commands get `for_children`, which has no key and nothing from the file.
    """

    process: dict[str, str]
    file: dict[str, str]
    key_variables: frozenset[str] = field(default_factory=known_key_variables)
    other_secrets: tuple[str, ...] = ()
    """Secrets that are in the settings, and in no variable."""
    job_variables: dict[str, str] | None = None
    """In a job, the variables of the command that made it."""

    @property
    def for_children(self) -> dict[str, str]:
        if self.job_variables is not None:
            return dict(self.job_variables)
        return {
            name: value
            for name, value in os.environ.items()
            if name not in self.key_variables and _exported.get(name) != value
        }

    def of_job(self, variables: dict[str, str]) -> "Environment":
        """A job has the variables that were stored with it, and the keys of its worker."""
        keys = {name: value for name, value in self.process.items() if name in self.key_variables}
        given = {name: value for name, value in variables.items() if value.strip()}
        return replace(self, process=given | keys, job_variables=variables)

    @property
    def merged(self) -> dict[str, str]:
        return {**self.file, **self.process}

    @property
    def secrets(self) -> list[Secret]:
        secrets = [Secret(secret.strip()) for secret in self.other_secrets]
        # A job's worker has variables of its own, which a script can read from its parent.
        for variables in (self.file, self.process, os.environ):
            for name, value in variables.items():
                if name.upper().endswith("_PROXY"):
                    secrets += _proxy_passwords(name, value)
                secrets += secrets_in(name, value, is_key=name in self.key_variables)
        return list(dict.fromkeys(secrets))

    def source_of(self, name: str) -> str:
        if name in self.process:
            return "environment"
        return "env file" if name in self.file else "not set"

    def adopt(self, name: str, value: str) -> None:
        """Use a newly stored value from now on, even in place of one that was exported."""
        self.file[name] = value
        self.process.pop(name, None)

    def export_network_settings(self) -> None:
        """Libraries look for proxies, certificates and the model hub in the process's own."""
        for name, value in self.file.items():
            if _NETWORK_NAME.fullmatch(name) and name not in os.environ:
                os.environ[name] = value
                _exported[name] = value


@record
class Profile:
    """Where settings and conversations are kept: the home directory, or `GENERALIST_HOME`."""

    home: Path

    @classmethod
    def find(cls) -> "Profile":
        home = os.environ.get("GENERALIST_HOME") or "~"
        try:
            return cls(Path(home).expanduser().absolute())
        except RuntimeError:
            raise ConfigError(f"There is no home directory {home}. Set GENERALIST_HOME.") from None

    @property
    def default(self) -> "Profile":
        """The profile that holds the named ones, whichever of them this is."""
        outer = Profile(self.home.parent.parent.parent)
        return outer if self.home.parent == outer.folder / "profiles" else self

    @property
    def name(self) -> str:
        return DEFAULT_NAME if self == self.default else self.home.name

    @property
    def live_sessions(self) -> Path:
        return self.folder / "live"

    @property
    def figures(self) -> Path:
        """Copies of the images that calls have shown, in a folder for each conversation."""
        return self.folder / "figures"

    @property
    def prefixes(self) -> Path:
        """The embedded engine's cache of the prompts that it has read."""
        return self.folder / "prefixes"

    @property
    def env_file(self) -> Path:
        return self.home / ".generalist.env"

    @property
    def folder(self) -> Path:
        return self.home / ".generalist"

    @property
    def config_file(self) -> Path:
        return self.folder / "config.toml"

    @property
    def chatgpt_file(self) -> Path:
        """The tokens of Sign in with ChatGPT."""
        return self.folder / "sign-ins" / "chatgpt.json"

    @property
    def copies(self) -> Path:
        """Where `autonomous` keeps its copies of projects."""
        return self.home / ".cache/generalist/autonomous"

    def private_folder(self, name: str) -> Path:
        """A folder in the profile, which is made for its owner alone if it is missing."""
        path = self.folder / name
        make_private_folder(path)
        return path

    def read_environment(self) -> Environment:
        # `export KEY=` is how people unset a key, so an empty value counts as none.
        process = {name: value for name, value in os.environ.items() if value.strip()}
        return Environment(process, parse_variables(read_user_file(self.env_file), self.env_file))


def _proxy_passwords(name: str, value: str) -> list[Secret]:
    """A proxy's login may hold any character, so it is first written as a URL would have it."""
    login = re.sub(r"^\W*\w+://", "", value.rpartition("@")[0])
    user, _, password = login.partition(":")
    # A plain password is masked only after its user, and the end of the name is enough for that.
    user = re.split(r"[/\s@\[]", user)[-1]
    secrets = []
    for form in (password, unquote(password)):
        secrets += secrets_in(name, f"http://{user}:{quote(os.fsencode(form), safe='')}@proxy")
    return secrets


def parse_variables(text: str, path: Path) -> dict[str, str]:
    """Read the `NAME=value` lines of `.generalist.env`. Raises `ConfigError`."""
    if not text:
        return {}
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables as parse_references

    variables: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or (binding.key and binding.value is None):
            source, line = binding.original
            line += leading_line_ends(source)
            # The line itself is not quoted, because it may hold a key.
            raise ConfigError(f"{path}, line {line}: write it as NAME=value, with quotes closed.")
        atoms = parse_references(binding.value or "")
        value = "".join(atom.resolve({**variables, **os.environ}) for atom in atoms)
        value = value.strip().strip(_QUOTES_FROM_WORD_PROCESSORS)
        if binding.key and value:
            variables[binding.key.upper()] = value
    return variables


def leading_line_ends(text: str) -> int:
    """How many blank lines it starts with. dotenv counts them as part of the next binding."""
    return text[: len(text) - len(text.lstrip())].count("\n")


def read_user_file(path: Path) -> str:
    """The text of a file that the user wrote, with LF line ends, or "" if there is none."""
    try:
        data = read_bytes(path)
    except NotAFile:
        raise ConfigError(
            f"{path} is not an ordinary file. Replace it with one, or remove it."
        ) from None
    except FileTooLarge:
        raise _too_large(path) from None
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            return ""
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Fix it, or remove it.") from None
    return file_text(data, path)


def file_text(data: bytes, path: Path) -> str:
    """What `read_user_file` would give if the file had these bytes."""
    if len(data) > MEBIBYTE:
        raise _too_large(path)
    try:
        return user_text(data)
    except NotText:
        raise ConfigError(f"{path} is not text. Save it as UTF-8.") from None


def _too_large(path: Path) -> ConfigError:
    return ConfigError(f"{path} is over the limit of 1 MiB. Shorten it.")


def remove_leftovers() -> None:
    """Remove the temporary folders that a killed command left. Some of them hold keys."""
    # The command itself reports a profile that cannot be used, if it needs one.
    with suppress(ConfigError, OSError, RuntimeError):
        profile = Profile.find()
        # These may be links, and are written beside the files that they lead to.
        linkable = (profile.env_file, profile.config_file, profile.chatgpt_file)
        beside = {path.resolve().parent for path in linkable}
        for folder in {profile.home, profile.folder / "plugins", *beside}:
            remove_abandoned_folders(folder)
        for name in ("", "backups", "backups/config", "backups/profile"):
            for pattern in _TEMPORARY:
                remove_abandoned_folders(profile.folder / name, pattern)
