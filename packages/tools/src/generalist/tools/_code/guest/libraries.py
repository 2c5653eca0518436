"""What to tell the model about a module that could not be imported."""

import os
import sys
from contextlib import suppress
from pathlib import Path

_VIRTUALENVS = (".venv", "venv", "env", ".env")
# Well-known libraries that are imported by one name and installed by another.
_PACKAGES = {
    "Crypto": "pycryptodome",
    "OpenSSL": "pyOpenSSL",
    "PIL": "pillow",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "git": "GitPython",
    "jwt": "PyJWT",
    "pptx": "python-pptx",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "PyYAML",
}


def hint_for_script(module: str, project: Path, *, can_install: bool) -> str:
    """The remedy when a script could not import `module`, or an empty string."""
    if not _may_be_library(module):
        return ""
    if folder := _folder_with(module, project):
        return f"{module} is in the project's {folder}/. First: sys.path.insert(0, {folder!r})"
    hints = []
    if python := _virtualenv_with(module, project):
        hints.append(
            f"The project's virtualenv has {module}, but scripts do not run there. "
            f'To use it: print(tools.bash("{python} FILE.py"))'
        )
    if can_install:
        hints.append(
            f'If {module} is a library, run tools.install("{_PACKAGES.get(module, module)}") and '
            "import it again. Scripts can then import it, but commands in tools.bash cannot."
        )
    else:
        hints.append("Scripts cannot install libraries here. The standard library may do.")
    return "\n".join(hints)


def hint_for_command(module: str, project: Path, *, can_install: bool) -> str:
    """The remedy when a Python that a shell command started could not import `module`."""
    if not _may_be_library(module):
        return ""
    if folder := _folder_with(module, project):
        return (
            f"{module} is in the project's {folder}/. Put PYTHONPATH={folder} before the command."
        )
    if python := _virtualenv_with(module, project):
        return f"The project's virtualenv has {module}. Run the command with {python}."
    if can_install:
        return (
            f"The command's Python lacks {module}. tools.install adds a library for scripts only: "
            "use it in a script, or install it in the project's own environment."
        )
    return ""


def _may_be_library(module: str) -> bool:
    """Installing brings neither a part of the standard library nor a missing submodule."""
    return module.isidentifier() and module not in sys.stdlib_module_names


def _folder_with(module: str, project: Path) -> str:
    """The folder, such as `src`, that holds the project's own module of this name."""
    with suppress(OSError):
        for pattern in (f"*/{module}.py", f"*/{module}/__init__.py"):
            for path in sorted(project.glob(pattern)):
                return path.relative_to(project).parts[0]
    return ""


def _virtualenv_with(module: str, project: Path) -> str:
    """The interpreter of the project's virtualenv, if that has the module."""
    for name in filter(None, (*_VIRTUALENVS, os.environ.get("VIRTUAL_ENV"))):
        folder = project / name
        with suppress(OSError):
            if folder.samefile(sys.prefix):
                continue
            for pattern in (module, f"{module}.*", f"{module}-*.dist-info"):
                if any(folder.glob(f"lib/python*/site-packages/{pattern}")):
                    return f"{name}/bin/python"
    return ""
