"""Run the chosen benchmarks and print their figures. Exit 1 if one fails or misses a budget."""

import argparse
import compileall
import importlib
import pkgutil
import subprocess
import sys

import generalist

from . import cases, isolation, report
from .agents import PEERS
from .figures import Figure, table
from .peers import install_peers, pin_notes
from .trial import TrialFailed

CASES = {
    module.name: importlib.import_module(f"{cases.__name__}.{module.name}")
    for module in pkgutil.iter_modules(cases.__path__)
}


def main() -> int:
    options = parse_arguments()
    # The tasks need the model's server, so they install and confine pi in their own way.
    if not options.peers or options.isolated or "tasks" in options.names:
        return measure(options)
    install_peers()
    # No registry can be reached from the namespace, so they are asked from here.
    if "grep" in options.names or not options.names:
        CASES["grep"].DJANGO.fetch()
    notes = pin_notes()
    if wrapper := isolation.loopback_only():
        status = subprocess.call([*wrapper, *sys.orig_argv, "--isolated"])
    else:
        print("No network namespace here: only their switches keep peers offline.", file=sys.stderr)
        status = measure(options)
    print(*notes, sep="\n")
    return status


def measure(options: argparse.Namespace) -> int:
    for folder in generalist.__path__:
        compileall.compile_dir(folder, quiet=1)

    figures: list[Figure] = []
    failed = False
    for name in options.names or [name for name in CASES if hasattr(CASES[name], "measure")]:
        print(f"Measuring {name}...", file=sys.stderr)
        try:
            if hasattr(case := CASES[name], "measure"):
                figures.extend(case.measure(PEERS if options.peers else []))
            else:
                figures.extend(case.measure_chosen(options))
        except TrialFailed as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            failed = True
    print(table(figures))
    print("Wrote", " and ".join(map(str, report.write(figures))), file=sys.stderr)
    return 1 if failed or any(figure.missed for figure in figures) else 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="nox -s bench --",
        epilog="\n".join(f"{name:10} {case.__doc__}" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="what to measure (default: all)")
    parser.add_argument("--peers", action="store_true", help="install pi and codex, and compare")
    parser.add_argument(
        "--model", help="for tasks and engine: a name as `generalist --model` takes it"
    )
    CASES["tasks"].add_arguments(parser.add_argument_group("options for tasks"))
    CASES["engine"].add_arguments(parser.add_argument_group("options for engine"))
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CASES]:
        parser.error(f"no benchmark is named {unknown[0]}; choose from {', '.join(CASES)}")
    if options.peers and "tasks" in options.names and len(options.names) > 1:
        parser.error("--peers cuts the others off from the network, which tasks need; run it apart")
    return options


if __name__ == "__main__":
    sys.exit(main())
