"""Draws docs/dashboard.svg: the real dashboard and real tools, with a scripted model.

Run it with `uv run python docs/screenshot.py`.
"""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import chdir
from pathlib import Path

from generalist.core import (
    Agent,
    AssistantMessage,
    Gate,
    Request,
    Session,
    Text,
    TextDelta,
    ToolCall,
    ToolResult,
)
from generalist.core._internal import StreamItem
from generalist.render._internal import EventFeed
from generalist.tools import CodeMode, builtin_tools
from generalist.tui import TuiSettings
from generalist.tui._app import Dashboard

FILES = {
    ".git/HEAD": "ref: refs/heads/main\n",
    "cart.py": "def total(prices, discount):\n    return sum(prices) - discount\n",
    "check.py": "from cart import total\n\nprint(total([5], 8), total([20, 10], 8))\n",
}
PROMPT = "A big discount makes the total negative. Fix it."
SCRIPT = """\
old = "sum(prices) - discount"
tools.edit_file("cart.py", old, f"max({old}, 0)")
print(tools.bash("python3 check.py"))"""
ANSWER = """\
`total` now stops at **zero**, and other carts are unchanged:

| Cart | Discount | Before | After |
|---|---|---|---|
| 5 | 8 | -3 | 0 |
| 20, 10 | 8 | 22 | 22 |

Next I will look for callers that"""


class Model:
    """Writes one script, then answers and never finishes."""

    name, model = "example", "scripted"

    def __init__(self) -> None:
        self.answering = asyncio.Event()

    async def stream(self, request: Request) -> AsyncIterator[StreamItem]:
        if isinstance(request.messages[-1], ToolResult):
            yield TextDelta(ANSWER)
            self.answering.set()
            await asyncio.Event().wait()
        call = ToolCall("1", "python", {"code": SCRIPT})
        yield AssistantMessage((Text("I will put a floor under it, then run the check."), call))

    async def aclose(self) -> None:
        pass


async def picture(settings: TuiSettings, size: tuple[int, int]) -> str:
    model = Model()
    agent = Agent(model, [CodeMode(builtin_tools())], gate=Gate(policy="yolo"))
    async with Session(agent) as session:
        app = Dashboard(EventFeed(session), settings, PROMPT)
        async with app.run_test(size=size) as pilot:
            await model.answering.wait()
            session.submit("Then add a test for it", follow_up=True)
            await pilot.press(*"Check refunds too")
            return app.export_screenshot(simplify=True)


def draw(settings: TuiSettings, size: tuple[int, int]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        os.environ["HOME"] = str(home)
        for name, text in FILES.items():
            (home / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
            (home / "shop" / name).write_text(text)
        with chdir(home / "shop"):
            return asyncio.run(picture(settings, size))


if __name__ == "__main__":
    svg = draw(TuiSettings(theme="dark"), (124, 34))
    Path(__file__).with_name("dashboard.svg").write_text(svg)
