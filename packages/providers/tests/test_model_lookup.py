import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from generalist.providers import AnthropicMessages


class Gateway(BaseHTTPRequestHandler):
    """Answers the Models API as it is told to, and each request with its own `max_tokens`."""

    def do_GET(self):
        self.answer(*self.server.lookups.pop(0))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        content = [{"type": "text", "text": str(request["max_tokens"])}]
        self.answer(200, json.dumps({"type": "message", "content": content}))

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.mark.parametrize(
    ("lookups", "caps"),
    [
        ([(200, '{"max_tokens": 5}')], [5, 5]),
        ([(200, '{"max_tokens": null, "capabilities": null}')], [32_000, 32_000]),
        ([(200, "<html>")], [32_000, 32_000]),
        ([(404, "")], [32_000, 32_000]),
        ([(503, ""), (200, '{"max_tokens": 5}')], [32_000, 5, 5]),
        ([(500, "")] * 3, [32_000] * 4),
    ],
)
async def test_the_lookup_is_cached_and_may_fail(closing, ask, lookups, caps):
    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        gateway.lookups = [*lookups, (200, '{"max_tokens": 1}')]
        threading.Thread(target=gateway.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{gateway.server_port}"
        try:
            provider = closing(AnthropicMessages("m", api_key="k", base_url=url))
            assert [int((await ask(provider)).text) for _ in caps] == caps
        finally:
            gateway.shutdown()
