"""100 chats at once on one gateway, each with a kernel: no cross-talk, and their memory."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import psutil
from standardwebhooks.webhooks import Webhook

from generalist.conformance import Call, Reply, Request, ScriptedServer

from ..agents import GENERALIST, Agent
from ..figures import Figure
from ..peaks import MB
from ..private_ollama import free_port
from ..trial import TrialFailed, rig

CHATS = 100
IDLE_SECONDS = 60  # Longer than the first round takes, so that all the kernels are alive at once.
SECRET = "whsec_YmVuY2htYXJrLXNlY3JldC1vbmx5"


class Replies(ThreadingHTTPServer):
    request_queue_size = CHATS

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.texts: list[tuple[str, str]] = []


class _Handler(BaseHTTPRequestHandler):
    server: Replies

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.texts.append((body["chat"], body["text"].strip()))
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    with ExitStack() as stack:
        model = stack.enter_context(ScriptedServer(*[_model] * (4 * CHATS)))
        replies = stack.enter_context(Replies())
        port = free_port()
        Thread(target=replies.serve_forever).start()
        stack.callback(replies.shutdown)
        gateway = _start(stack, model.openai_url, port, replies.server_port)
        yield Figure("gateway with no chat, memory", _memory([gateway]), "MB")

        # Each chat stores its name in its kernel, and then every one of them reads that back.
        for done, code in enumerate(["name = {!r}; print(name)", "print(name)"], 1):
            started = time.monotonic()
            with ThreadPoolExecutor(CHATS) as pool:
                list(pool.map(partial(_say, port, code), range(CHATS)))
            _until(lambda: len(replies.texts) >= done * CHATS)  # noqa: B023
            label = "starting their kernels" if done == 1 else "with kernels running"
            yield Figure(f"{CHATS} chats answered, {label}", time.monotonic() - started, "s")
        wrong = sum(chat != text for chat, text in replies.texts)
        yield Figure(f"{CHATS} chats, replies that were not the chat's own", wrong, "", 0)
        yield Figure(f"{CHATS} chats, memory of the gateway", _memory([gateway]), "MB")
        children = gateway.children(recursive=True)
        yield Figure(f"{CHATS} chats, memory of their kernels", _memory(children), "MB")

        with suppress(TrialFailed):
            _until(lambda: not gateway.children(), 2 * IDLE_SECONDS)
        left = len(gateway.children(recursive=True))
        yield Figure(f"{CHATS} chats gone idle, processes left", left, "", 0)
        yield Figure(f"{CHATS} chats gone idle, memory of the gateway", _memory([gateway]), "MB")


def _start(stack: ExitStack, model_url: str, port: int, reply_port: int) -> psutil.Process:
    fresh = stack.enter_context(rig(GENERALIST))
    (profile := fresh.folder / "home/.generalist").mkdir()
    (profile / "config.toml").write_text(
        f"[gateway]\nidle_seconds = {IDLE_SECONDS}\n"
        f'[channels.webhook]\nport = {port}\nsecret = "{SECRET}"\n'
        f'reply_url = "http://127.0.0.1:{reply_port}/"\n'
    )
    log = fresh.folder / "log"
    process = subprocess.Popen(
        [GENERALIST.command[0], "gateway", "start", "--local=scripted"],
        cwd=fresh.folder / "project",
        env=fresh.environment(model_url),
        stderr=stack.enter_context(log.open("w")),
    )
    stack.enter_context(process)
    stack.callback(process.terminate)
    _until(lambda: "Listening" in log.read_text() or process.poll() is not None)
    if process.poll() is not None:
        raise TrialFailed(log.read_text())
    return psutil.Process(process.pid)


def _model(request: Request) -> Reply:
    """It runs each prompt as a script, and answers with what that printed."""
    last = request.body["messages"][-1]
    if last["role"] == "tool":
        return Reply(last["content"].partition("\n")[0])  # The rest is the agent's notes.
    return Reply(calls=[Call("python", {"code": request.prompts[-1]})])


def _say(port: int, code: str, number: int) -> None:
    chat = f"chat-{number}"
    now = datetime.now(UTC)
    body = json.dumps({"chat": chat, "text": code.format(chat)})
    id = f"{chat}-{len(code)}"
    headers = {"webhook-id": id, "webhook-timestamp": str(int(now.timestamp()))}
    headers["webhook-signature"] = Webhook(SECRET).sign(id, now, body)
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/webhook", body, headers)
    status = connection.getresponse().status
    connection.close()
    if status != 202:
        raise TrialFailed(f"the gateway answered {status}")


def _until(condition: Callable[[], bool], seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TrialFailed("the gateway ran out of time")
        time.sleep(0.05)


def _memory(processes: Sequence[psutil.Process]) -> float:
    """Shared pages are divided among those who share them, where the system can tell."""
    details = [process.memory_full_info() for process in processes]
    return float(sum(getattr(each, "pss", each.rss) for each in details)) / MB
