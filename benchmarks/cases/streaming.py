"""Time to show a flood of one-byte deltas, and the echo of keys typed meanwhile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from generalist.conformance import Reply, Request, ScriptedServer

from ..agents import GENERALIST, LINE_MODE, PI, Agent
from ..figures import Figure
from ..terminal import answering, on_terminal
from ..trial import Rig, TrialFailed
from ..turns import ratio, samples

DELTAS = 30_000
RUNS = 5
RATIO_BUDGETS = {GENERALIST: 0.35, LINE_MODE: 1.0}
MEDIAN_ECHO_BUDGETS_MS = {GENERALIST: 16}
WORST_ECHO_BUDGETS_MS = {GENERALIST: 50, LINE_MODE: 50}
KEY_GAP_SECONDS = 0.02
FIRST_KEY = 0x4E00
LAST_WORD = "ZYZZYVA"
SECTION = """## Step {n}

The **parser** reads `input_{n}.txt`, checks *every* record against the schema, and then writes
a short report, which names each field that was missing and says how it might be repaired.

- Open the file and count its lines
- Compare them with `expected[{n}]`

```python
def step_{n}(records):
    return [record for record in records if record.size > {n}]
```

| Field | Count |
|---|---|
| name | {n} |

"""


@dataclass(frozen=True)
class Flood:
    milliseconds: float
    echoes: list[float]


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    runs = samples([GENERALIST, LINE_MODE, *peers], lambda rig: flood(rig, DELTAS), RUNS)
    medians = {}
    for agent, floods in runs.items():
        medians[agent] = median(each.milliseconds for each in floods)
        echoes = [echo for each in floods for echo in each.echoes]
        usual = MEDIAN_ECHO_BUDGETS_MS.get(agent)
        worst = WORST_ECHO_BUDGETS_MS.get(agent)
        yield Figure(f"{DELTAS:,} deltas on screen, {agent.name}", medians[agent], "ms")
        yield Figure(f"key echo in the flood, median, {agent.name}", median(echoes), "ms", usual)
        yield Figure(f"key echo in the flood, worst, {agent.name}", max(echoes), "ms", worst)
    for agent, budget in RATIO_BUDGETS.items():
        yield ratio(f"{DELTAS:,} deltas", medians, agent, PI, budget)


def flood(rig: Rig, deltas: int) -> Flood:
    with (
        answering(Reply(_markdown(deltas), delta_chars=1)) as server,
        on_terminal(rig, rig.agent.interactive, server.openai_url) as terminal,
    ):
        terminal.usable()
        terminal.pause(0.5)  # let start-up finish
        terminal.watch(LAST_WORD)
        terminal.type("\r")
        # Until then the server is encoding its reply, and the agent has nothing to do.
        while not (asked := _prompted(server)) or (began := asked[0].answered) is None:
            terminal.pause(0.002)
        echoes = [terminal.answer_time(chr(FIRST_KEY))]
        while (ended := terminal.seen(LAST_WORD)) is None:
            terminal.pause(KEY_GAP_SECONDS)
            echoes.append(terminal.answer_time(chr(FIRST_KEY + len(echoes))))
    if server.rejections or len(_prompted(server)) != 1:
        raise TrialFailed(f"{rig.agent.name} did not make one valid request. {server.rejections}")
    return Flood((ended - began) * 1000, echoes)


def _prompted(server: ScriptedServer) -> list[Request]:
    """The requests but for those that ask for a title."""
    return [request for request in server.requests if request.body.get("tools")]


def _markdown(size: int) -> str:
    sections = "".join(SECTION.format(n=n) for n in range(size // len(SECTION)))
    room = size - len(sections) - len(LAST_WORD) - 1
    return f"{sections}{('and so on ' * room)[:room]} {LAST_WORD}"
