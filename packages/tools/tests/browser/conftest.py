import asyncio
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from generalist.tools import Browser, BrowserSettings, FetchSettings, Surroundings


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.pages, self.tunnels, self.connections = {}, [], 0
        self.awake = threading.Event()
        self.awake.set()

    def page(self, path, html="", status=200, **headers):
        self.pages[path] = (status, html, {"Content-Type": "text/html; charset=utf-8"} | headers)
        return self.url + path

    def verify_request(self, request, address):
        self.connections += 1
        return True

    def handle_error(self, request, address):
        """The browser hangs up as it pleases."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.awake.wait()
        echo = (200, f"<p>Asked {self.path} with {self.headers['Cookie']}", {})
        status, html, headers = self.server.pages.get(self.path, echo)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(html.encode())

    def do_CONNECT(self):
        """As a proxy, it tunnels to itself."""
        self.server.tunnels.append((self.path, self.headers["Proxy-Authorization"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.handle_one_request()

    def log_message(self, *arguments):
        pass


def serve():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


@pytest.fixture
def site():
    yield from serve()


@pytest.fixture
def forbidden():
    """A site that is not in allow_hosts."""
    yield from serve()


class User:
    """Calls the tools by their short names, and is their context."""

    def __init__(self, extension):
        self.extension, self.images, self.text = extension, [], ""
        self.tools = {tool.spec.name: tool for tool in extension.tools()}

    async def __call__(self, action, **arguments):
        self.text = text = await self.tools[f"browser_{action}"].run(arguments, self)
        return text

    def show(self, image):
        self.images.append(image)

    def ref(self, name):
        return re.search(rf'"{name}".*?\[ref=(\w+)\]', self.text)[1]

    async def click(self, name, **arguments):
        return await self("click", ref=self.ref(name), **arguments)


@pytest.fixture
async def browser(tmp_path, site):
    made = []

    def browser(*allowed, **settings):
        surroundings = Surroundings(tmp_path, tmp_path / "profile", tmp_path)
        fetch = FetchSettings(allow_hosts=[site.host, *allowed])
        made.append(Browser(surroundings, BrowserSettings(**settings), fetch))
        return User(made[-1])

    yield browser
    await asyncio.gather(*(extension.aclose() for extension in made))
