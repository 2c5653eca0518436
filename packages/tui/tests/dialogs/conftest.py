import asyncio
from contextlib import asynccontextmanager

import pytest
from textual import events
from textual.app import App

from generalist.core import Agent, AssistantMessage, Session, Text, TextDelta
from generalist.tui import TuiSettings
from generalist.tui._themes import register_themes


class Host(App):
    """An app with nothing but a dialog, which records its results and any key that escapes it."""

    def __init__(self, widgets):
        super().__init__()
        self.results, self.escaped, self._beneath = [], [], widgets
        register_themes(self, TuiSettings())

    def compose(self):
        yield from self._beneath

    def on_key(self, event):
        self.escaped.append(event.key)

    @property
    def rows(self):
        return [strip.text for strip in self.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.rows)

    async def until(self, condition):
        for _ in range(1000):
            if condition():
                return
            await asyncio.sleep(0.01)
        pytest.fail(f"It never happened. The screen:\n{self.text}")

    async def sees(self, text):
        await self.until(lambda: text in self.text)

    async def result(self):
        await self.until(lambda: self.results)
        [result] = self.results
        return result

    async def keys(self, *keys):
        """Press them in one burst, as a quick typist or a slow link would."""
        for key in keys:
            self.post_message(events.Key(key, key if len(key) == 1 else None))
        await self.settle()

    async def paste(self, text):
        self.post_message(events.Paste(text))
        await self.settle()

    async def wheel(self, down=True):
        kind = events.MouseScrollDown if down else events.MouseScrollUp
        x, y = self.size.width // 2, self.size.height // 2
        self.post_message(kind(None, x, y, 0, 0, 0, False, False, False))
        await self.settle()

    async def click_on(self, text):
        [(x, y)] = [(row.index(text), y) for y, row in enumerate(self.rows) if text in row]
        await self.pilot.click(offset=(x, y))

    async def settle(self):
        for _ in range(3):
            await self.pilot.pause(0)


@pytest.fixture
def show():
    @asynccontextmanager
    async def show(dialog, size=(80, 24), beneath=()):
        app = Host(beneath)
        async with app.run_test(size=size) as app.pilot:
            await app.push_screen(dialog, app.results.append)
            await app.settle()
            yield app

    return show


class Model:
    """Answers once `release` is set, and keeps the prompts that it was sent."""

    name, model = "scripted", "one"

    def __init__(self):
        self.release, self.prompts = asyncio.Event(), []

    async def stream(self, request):
        self.prompts.append(request.messages[-1].text)
        await self.release.wait()
        yield TextDelta("ok")
        yield AssistantMessage((Text("ok"),))

    async def aclose(self):
        pass


@pytest.fixture
def model():
    return Model()


@pytest.fixture
async def session(model):
    async with Session(Agent(model)) as session:
        session.start()
        yield session


@pytest.fixture
def connection(session):
    return session.attach(lambda _: None)
