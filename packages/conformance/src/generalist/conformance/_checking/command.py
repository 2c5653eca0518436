"""The command behind `nox -s conformance`."""

import argparse
import json
import os
from collections.abc import Sequence

from generalist.conformance._checking.diagnosis import replay
from generalist.conformance._checking.faults import workers
from generalist.conformance._checking.playing import schedule_of
from generalist.conformance._checking.run import (
    CheckPlan,
    CheckRun,
    full_plan,
    quick_plan,
    sample_plan,
)
from generalist.conformance._checking.subject import TARGETS, Fault, Schedule, Target, first_mistake
from generalist.conformance._checking.tlc import CheckFailed, find_jar, find_java

MOST_WORKERS = 4


def main(arguments: Sequence[str] | None = None, targets: Sequence[Target] = TARGETS) -> int:
    parser = _parser([target.name for target in targets])
    options = parser.parse_args(arguments)
    if not options.only and (options.replay is not None or options.fault):
        parser.error("--replay and --fault need --only, to say which model they belong to")
    if options.seeds is not None and options.seeds < 1:
        parser.error("--seeds must be at least 1")
    chosen = [target for target in targets if options.only in (None, target.name)]
    try:
        schedule = None if options.replay is None else _schedule(chosen[0], options.replay)
    except argparse.ArgumentTypeError as error:
        parser.exit(2, f"--replay: {error}\n")
    try:
        if not chosen[0].specs.is_dir():
            raise CheckFailed(
                f"There is no folder {chosen[0].specs}. Start in the repository root."
            )
        print(f"TLC is {find_jar()}, on {find_java()}", flush=True)
        fault = _fault(chosen[0], options.fault) if options.fault else None
        if schedule is not None:
            return _replay(chosen[0], schedule, fault)
        return _check([_plan(target, options) for target in chosen], fault)
    except CheckFailed as error:
        print(f"FAILED: {error}")
        return 1


def _parser(names: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nox -s conformance --",
        description="Check the models in specs/, and the real code against them.",
        epilog="TLA2TOOLS_JAR selects another TLC.",
    )
    parser.add_argument("--only", choices=names, help="check one model")
    parser.add_argument("--fault", metavar="NAME", help="play with this deliberate fault put in")
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--quick", action="store_true", help="a little of every check")
    extent.add_argument("--seeds", type=int, metavar="N", help="only play and validate N seeds")
    extent.add_argument("--faults", action="store_true", help="only catch the deliberate faults")
    extent.add_argument("--replay", metavar="WHAT", help="only play a seed or a JSON schedule")
    return parser


def _fault(target: Target, name: str) -> Fault:
    faults = {fault.name: fault for fault in target.subject.faults}
    if name not in faults:
        raise CheckFailed(f"{target.name} has no fault {name!r}. It has: {', '.join(faults)}.")
    return faults[name]


def _plan(target: Target, options: argparse.Namespace) -> CheckPlan:
    if options.seeds:
        return sample_plan(target, options.seeds)
    if options.faults:
        return CheckPlan(target, (), 0, 0, target.subject.faults)
    return quick_plan(target) if options.quick else full_plan(target)


def _check(chosen: Sequence[CheckPlan], fault: Fault | None) -> int:
    pool = workers(min(os.cpu_count() or 1, MOST_WORKERS), fault)
    run = CheckRun(pool, fault)
    try:
        run.check(chosen)
    finally:
        pool.shutdown(cancel_futures=True)
    if run.failures:
        print(f"FAILED: {run.failures} of the checks above")
    print(f"accepted {run.accepted} traces, rejected {run.rejected} invalid traces")
    return 1 if run.failures else 0


def _schedule(target: Target, text: str) -> Schedule:
    try:
        wanted = json.loads(text)
    except (ValueError, RecursionError):
        wanted = None
    if type(wanted) is int:
        return schedule_of(target.subject, wanted)
    if not isinstance(wanted, list):
        raise argparse.ArgumentTypeError("Give a seed, or a JSON list as a failure prints it.")
    if mistake := first_mistake(target.subject.moves, wanted):
        raise argparse.ArgumentTypeError(mistake)
    return wanted


def _replay(target: Target, schedule: Schedule, fault: Fault | None) -> int:
    print(f"schedule: {json.dumps(schedule)}", flush=True)
    with workers(1, fault) as pool:
        problem = pool.submit(replay, target, schedule).result()
    print(f"FAILED: {problem.report}" if problem else "No invariant broke, and TLC accepted it.")
    return 1 if problem else 0
