"""Each cost at its usual size and at ten times that. None may grow faster than the job."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import median

from generalist.conformance import Call, Reply

from ..agents import GENERALIST, Agent
from ..figures import Figure
from ..trial import Rig, rig
from . import mcp, resuming, streaming

RUNS = 3
MOST_GROWTH = 11  # ten, and a tenth for noise
CONTINUING = replace(GENERALIST, command=(*GENERALIST.command, "--continue"))


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    sizes: dict[str, tuple[int, Callable[[Rig, int], Callable[[], float]]]] = {
        "stored messages, to first request": (5_000, _conversation),
        "printed lines, a round": (100_000, _output),
        "streamed bytes, on the dashboard": (30_000, _reply),
        "MCP tools, to first result": (200, _tools),
        "skills, to first request": (50, _skills),
    }
    for name, (usual, prepare) in sizes.items():
        with rig(GENERALIST) as small, rig(GENERALIST) as large:
            samples = prepare(small, usual), prepare(large, 10 * usual)
            _warm_up, *turns = ([sample() for sample in samples] for _ in range(1 + RUNS))
        few, many = map(median, zip(*turns, strict=True))
        yield Figure(f"{usual:,} {name}", few, "ms")
        yield Figure(f"{name}, at ten times that", many / few, "x", MOST_GROWTH)


def _until(fresh: Rig, index: int, *replies: Reply) -> float:
    trial = fresh.run(*replies)
    return (trial.requests[index].arrived - trial.started) * 1000


def _conversation(fresh: Rig, count: int) -> Callable[[], float]:
    resuming.store(fresh, turns=count // resuming.MESSAGES_A_TURN // 50 * 50 + 1)
    return lambda: _until(replace(fresh, agent=CONTINUING), 0)


def _output(fresh: Rig, count: int) -> Callable[[], float]:
    def sample() -> float:
        script = _script(f"for n in range({count}): print('line', n)")
        trial = fresh.run(_script("pass"), script)
        trial.expect_result(2, f"line {count - 1}")
        return (trial.requests[2].arrived - trial.requests[1].arrived) * 1000

    return sample


def _reply(fresh: Rig, count: int) -> Callable[[], float]:
    return lambda: streaming.flood(fresh, count).milliseconds


def _tools(fresh: Rig, count: int) -> Callable[[], float]:
    mcp.configure(fresh, count)
    return lambda: _until(fresh, 1, _script(mcp.COUNT))


def _skills(fresh: Rig, count: int) -> Callable[[], float]:
    for number in range(count):
        (folder := fresh.folder / f"home/.generalist/skills/skill-{number}").mkdir(parents=True)
        head = f"name: {folder.name}\ndescription: Does job number {number}, and does it well."
        (folder / "SKILL.md").write_text(f"---\n{head}\n---\n" + "A step.\n" * 200)
    return lambda: _until(fresh, 0)


def _script(code: str) -> Reply:
    return Reply(calls=[Call("python", {"code": code})])
