"""The project's checks. `uv run nox` runs the default ones in the workspace's own environment."""

import os
from pathlib import Path

import nox

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "imports", "tests"]

# Tests often wait for a child process, so one more worker than cores keeps those busy.
WORKERS = min((os.cpu_count() or 1) + 1, 8)
PYTEST = "pytest", "-q", "--dist=worksteal", f"--numprocesses={WORKERS}"

# The tests start Python hundreds of times, which takes twice as long with no bytecode.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style and formatting, tests included."""
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def types(session: nox.Session) -> None:
    """Type-check the source, strictly."""
    session.run("mypy", "benchmarks", *sorted(map(str, Path("packages").glob("*/src"))))


@nox.session
def imports(session: nox.Session) -> None:
    """Check that the members import each other only as the architecture allows."""
    session.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests that need nothing but Python."""
    session.run(*PYTEST, *session.posargs)


@nox.session
def integration(session: nox.Session) -> None:
    """Run the tests that need system programs. A missing program is a failure."""
    session.run(*PYTEST, "-m", "integration and not slow", *session.posargs)


@nox.session
def slow(session: nox.Session) -> None:
    """Run the tests that CI has no time for. Some need the programs of `integration`."""
    session.run(*PYTEST, "-m", "slow", *session.posargs)


@nox.session
def conformance(session: nox.Session) -> None:
    """Check the TLA+ models, and the real code against them. `-- --quick` does a little of each."""
    # Java is large, so it is installed only here. The rest of the environment is left as it is.
    session.run("uv", "sync", "--quiet", "--frozen", "--inexact", "--only-group=conformance")
    if not session.posargs:
        folders = "tests/journeys", "packages/conformance/tests/checking"
        session.run(*PYTEST, "-m", "not live", *folders)
    session.run("python", "-m", "generalist.conformance._checking", *session.posargs)


@nox.session
def live(session: nox.Session) -> None:
    """Have real models do tasks through the real command."""
    session.run("pytest", "-m", "live", "--timeout=1800", "tests/live", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Measure the product against its budgets."""
    session.run("python", "-m", "benchmarks", *session.posargs)
