"""Signing in to a server.

These are the two halves of the SDK's `BrowserAuth`. Apart, a refused request fails at once, so
the user is only sent to a browser on purpose, and no request's clock runs while they are there.
"""

from collections.abc import Callable
from pathlib import Path

import httpx2
from mcp.client import oauth

from generalist.tools._remote.mcp.entry import Entry
from generalist.tools._remote.mcp.errors import ServerError, ShowAddress, SignInNeeded


def authorisation(
    entry: Entry, profile: Path, new_client: Callable[[], httpx2.AsyncClient]
) -> httpx2.Auth | None:
    """Sends and refreshes stored tokens, unless the entry brings credentials of its own."""
    if "authorization" in map(str.lower, entry.headers) or httpx2.URL(entry.url).userinfo:
        return None
    settings = _settings(entry)

    async def look_up(_: oauth.AuthContext) -> oauth.ServerSettings:
        return settings

    app = oauth.OAuthApp(
        "generalist",
        store=oauth.FileOAuthStore(profile / "mcp-auth", encryption_key=None),
        server_settings=look_up,
        http_client_factory=new_client,
    )
    return app.auth(entry.url, user_id="local", account=entry.name)


def explained(error: oauth.OAuthError) -> ServerError:
    if isinstance(error, oauth.PreRegistrationRequiredError):
        return ServerError(
            f'Register an application with {error.issuer}, and give its "issuer", "clientId" and '
            '"redirectUri" under "oauth". Or send a token in an Authorization header.'
        )
    if not isinstance(error, oauth.AuthorizationRequiredError) or not (auth := error.auth):
        return ServerError(f"Signing in failed: {error}.")

    async def sign_in(show: ShowAddress) -> None:
        try:
            await oauth.authorize_in_browser(auth, error.challenge, open_url=show)
        except oauth.OAuthError as failure:
            raise explained(failure) from None

    return SignInNeeded(sign_in)


def _settings(entry: Entry) -> oauth.ServerSettings:
    given = entry.oauth.get
    client = None
    if identity := given("clientid"):
        client = oauth.RegisteredClient(
            issuer=entry.oauth["issuer"], client_id=identity, client_secret=given("clientsecret")
        )
    unattended = given("grant") == "client_credentials"
    return oauth.ServerSettings(
        client=client,
        issuer=given("issuer"),
        grant=oauth.client_credentials if unattended else None,
        scopes=given("scope", "").split() or ([] if unattended else None),
        redirect_uri=given("redirecturi"),
        allow_fixed_redirect_uri=bool(client),
    )
