"""What memory finds in a model-written corpus, and how fast among 100,000 episodes."""

import asyncio
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from statistics import mean, quantiles
from tempfile import TemporaryDirectory

from generalist.archive import Episode, Memory, Scope

from ..agents import Agent
from ..conversations import Writer
from ..figures import Figure
from ..trial import TrialFailed

CORPUS = Path(__file__).with_suffix(".txt")
DAY = 86_400
FEW = 3
MANY = 10
STOP_WORDS = re.compile(
    r"a|an|and|are|at|be|can|did|do|does|for|from|how|i|in|is|it|my|of|on|our|s|t|that|the|there"
    r"|to|was|we|were|what|when|where|which|who|why|with"
)

EPISODES = 100_000
QUERIES = 100
BUDGET = 25


@dataclass(frozen=True)
class Question:
    text: str
    answer: Episode
    superseded: Sequence[Episode]


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    with TemporaryDirectory(prefix="bench", dir="/tmp") as folder:
        yield from _quality(Path(folder, "corpus"))
        yield from asyncio.run(_speed(Path(folder, "large")))


def _quality(profile: Path) -> Iterator[Figure]:
    episodes, questions = _read_corpus()
    autosave = [episode for episode in episodes if episode.source == episodes[-1].source]
    texts = [question.text for question in questions]
    yield Figure("memory corpus (model-written)", len(episodes), "episodes")
    yield Figure("paraphrased questions (model-written)", len(questions), "questions")
    for method, results in {
        "memory": asyncio.run(_by_memory(profile, episodes, texts)),
        "substring, each word": [_by_words(episodes, text) for text in texts],
        "substring, whole question": [_by_phrase(episodes, text) for text in texts],
        "autosave only": [_by_words(autosave, text) for text in texts],
    }.items():
        for name, share in _scores(list(zip(questions, results, strict=True))).items():
            yield Figure(f"{method}: {name}", 100 * share, "%")


def _read_corpus() -> tuple[list[Episode], list[Question]]:
    episodes: list[Episode] = []
    questions: list[Question] = []
    topics: dict[str, list[Episode]] = {}
    now = time.time()
    days = 0
    for line in CORPUS.read_text(encoding="utf-8").splitlines():
        if line.startswith("@"):
            days = int(line[1:])
        elif line.startswith("?"):
            topic, text = line[2:].split(" | ")
            questions.append(Question(text, topics[topic][-1], topics[topic][:-1]))
        elif line and not line.startswith("#"):
            topic, prompt, answer = line.split(" | ")
            created = now - days * DAY + len(episodes)
            episodes.append(Episode(prompt, answer, created=created, source=f"day-{days}"))
            topics.setdefault(topic, []).append(episodes[-1])
    return episodes, questions


async def _by_memory(profile: Path, episodes: list[Episode], texts: list[str]) -> list[list[str]]:
    async with aclosing(Memory(profile, Scope.shared())) as memory:
        await memory.add(episodes)
        return [[found.id for found in await memory.search(text, limit=MANY)] for text in texts]


def _by_phrase(episodes: list[Episode], question: str) -> list[str]:
    phrase = question.lower().rstrip("?？")  # noqa: RUF001
    return [episode.id for episode in reversed(episodes) if phrase in episode.text.lower()]


def _by_words(episodes: list[Episode], question: str) -> list[str]:
    """As a person would grep: those that hold most of the telling words, the newest first."""
    latin = re.findall(r"[a-z0-9]+", question.lower())
    words = {word.removesuffix("s") for word in latin if not STOP_WORDS.fullmatch(word)}
    words |= set(re.findall(r"(?=([\u3040-\u9fff]{2}))", question))
    held = {e.id: sum(word in e.text.lower() for word in words) for e in reversed(episodes)}
    return sorted(filter(held.get, held), key=lambda id: -held[id])


def _scores(results: list[tuple[Question, list[str]]]) -> dict[str, float]:
    def precision(k: int) -> float:
        return mean((q.answer.id in ids[:k]) / max(1, len(ids[:k])) for q, ids in results)

    def recall(k: int) -> float:
        return mean(q.answer.id in ids[:k] for q, ids in results)

    def leads(question: Question, ids: list[str]) -> bool:
        on_topic = {episode.id for episode in (question.answer, *question.superseded)}
        return next((id for id in ids[:MANY] if id in on_topic), None) == question.answer.id

    return {
        f"recall at {FEW}": recall(FEW),
        f"recall at {MANY}": recall(MANY),
        "precision at 1": precision(1),
        f"precision at {FEW}": precision(FEW),
        "new fact above the old": mean(leads(q, ids) for q, ids in results if q.superseded),
    }


async def _speed(profile: Path) -> list[Figure]:
    chance = random.Random(0)
    words = Writer().words
    zipf = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(least: int, most: int) -> str:
        return " ".join(chance.choices(words, cum_weights=zipf, k=chance.randint(least, most)))

    kinds: dict[str, Callable[[], str]] = {
        "keywords": lambda: " ".join(chance.sample(words[100:5000], chance.randint(1, 3))),
        "questions": lambda: text(5, 15),
        "long prompts": lambda: text(50, 150),
        "common words alone": lambda: " ".join(chance.sample(words[:30], chance.randint(1, 4))),
    }
    start = time.time() - 365 * DAY
    step = 365 * DAY / EPISODES
    figures = []
    async with aclosing(Memory(profile, Scope.shared())) as memory:
        await memory.add(
            Episode(text(5, 35), text(20, 140), created=start + n * step) for n in range(EPISODES)
        )
        for kind, query in kinds.items():
            times = [await _milliseconds(memory, query()) for _ in range(QUERIES)]
            name = f"search of {EPISODES:,} episodes, {kind}, p95"
            figures.append(Figure(name, quantiles(times, n=20)[-1], "ms", BUDGET))
    return figures


async def _milliseconds(memory: Memory, query: str) -> float:
    started = time.perf_counter()
    found = await memory.search(query, limit=MANY)
    elapsed = time.perf_counter() - started
    if not found:
        raise TrialFailed(f"a search for {query!r} found nothing")
    return elapsed * 1000
