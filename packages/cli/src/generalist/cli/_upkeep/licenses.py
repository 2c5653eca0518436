"""What `--licenses` prints."""

import re
from importlib import metadata

_LICENCE_FILE = re.compile(r"(licen[cs]e|copying|notice)", re.IGNORECASE)
_EXTRA = re.compile(r"""extra\s*==\s*['"]([^'"]+)""")


def licenses() -> str:
    """The licence of every installed package that generalist or one of its extras depends on."""
    found: dict[str, metadata.Distribution] = {}
    _collect("generalist-cli", found, set())
    others = (found[name] for name in sorted(found) if not name.startswith("generalist-"))
    intro = "generalist is under the MIT licence. It uses these packages, under their own terms."
    return "\n\n".join([intro, *map(_describe, others)])


def _collect(requirement: str, found: dict[str, metadata.Distribution], seen: set[str]) -> None:
    wanted = re.split(r"[^\w.,\[\]-]", requirement.replace(" ", ""), maxsplit=1)[0]
    name, *extras = re.findall(r"[\w.-]+", _normal(wanted))
    if wanted in seen:
        return
    seen.add(wanted)
    try:
        found[name] = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return  # It is for another platform or Python, or for an extra that is not installed.
    for dependency in found[name].requires or ():
        needs = set(_EXTRA.findall(_normal(dependency)))
        if not needs or needs & set(extras) or name.startswith("generalist-"):
            _collect(dependency, found, seen)


def _normal(name: str) -> str:
    return name.lower().replace("_", "-")


def _describe(package: metadata.Distribution) -> str:
    texts = [
        file.read_binary().decode(errors="replace").replace("\f", "").strip()
        for file in package.files or ()
        if file.parts[0].endswith(".dist-info") and _LICENCE_FILE.match(file.name)
    ]
    field = package.metadata.get_all
    classified = [each for each in field("Classifier") or () if each.startswith("License ::")]
    declared = field("License-Expression") or field("License") or classified
    return "\n\n".join([f"==== {package.name} {package.version} ====", *(texts or declared)])
