"""What answers at each path of a server."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import parse_qsl, unquote, urlsplit

from ._anthropic import Anthropic
from ._models import check_tool_names
from ._openai import OpenAI
from ._responses import Responses
from ._script import Json, Request
from ._vendors.dialect import Compatible, Dialect
from ._wire import Rejected, Service, Wire


@dataclass(frozen=True)
class Site:
    """With no `dialect`, it has all three APIs in their plain forms."""

    service: Service
    dialect: Dialect | None

    @property
    def base(self) -> str:
        return self.dialect.base if self.dialect else "/v1"

    def completer(self, path: str) -> Wire | None:
        """The API that takes completion requests at this path, if any does."""
        wires: dict[str, Wire] = {
            "chat/completions": self._chat,
            "responses": Responses(self.service),
            "messages": Anthropic(self.service),
        }
        served = self.dialect.apis if self.dialect else wires
        return next((wires[api] for api in served if path == f"{self.base}/{api}"), None)

    def check(self, request: Request) -> None:
        """Apply the rules that the vendor has on all of its APIs."""
        if self.dialect and self.dialect.reserves_python:
            check_tool_names(request.body)

    def catalogue(self, request: Request) -> Anthropic | OpenAI | Compatible:
        """The API that answers all other requests."""
        if self.dialect:
            anthropic = "chat/completions" not in self.dialect.apis
        else:
            anthropic = "anthropic-version" in request.headers
        return Anthropic(self.service) if anthropic else self._chat

    def look_up(self, method: str, request: Request) -> Json:
        url = urlsplit(request.path)
        models = f"{self.base}/models"
        for pattern, route in self.dialect.routes.items() if self.dialect else ():
            if fnmatchcase(f"{method} {url.path}", pattern):
                return route(request, self.service)
        if method != "GET" or not f"{url.path}/".startswith(f"{models}/"):
            raise Rejected(f"Invalid URL ({method} {url.path})", 404)
        catalogue = self.catalogue(request)
        catalogue.authenticate(request)
        if url.path != models:
            return catalogue.model(unquote(url.path.removeprefix(f"{models}/")))
        try:
            return catalogue.models(dict(parse_qsl(url.query)))
        except ValueError:
            raise Rejected(f"Invalid query: {url.query}") from None

    @property
    def _chat(self) -> OpenAI | Compatible:
        return Compatible(self.service, self.dialect) if self.dialect else OpenAI(self.service)
