"""Names that the other packages of this workspace use. They are no promise to library users."""

from typing import TYPE_CHECKING

from generalist.core._internal import lazy_exports

if TYPE_CHECKING:
    from generalist.providers._http.endpoint import load_http_client
    from generalist.providers._http.plan_failures import USAGE_PAGE
    from generalist.providers._prices import may_have_cost
    from generalist.providers._remote.target import command_key
    from generalist.providers._sign_in.chatgpt import CHATGPT_ISSUER, ChatGptSignIn
    from generalist.providers._sign_in.openrouter import sign_in_to_openrouter
    from generalist.providers._sign_in.record import Account
    from generalist.providers._sign_in.redirect import SignInCancelled, SignInFailed
    from generalist.providers._vendors import LOCAL_URL, VENDORS, base_url_variables
else:
    __getattr__, __dir__ = lazy_exports(__name__)

__all__ = [
    "CHATGPT_ISSUER",
    "LOCAL_URL",
    "USAGE_PAGE",
    "VENDORS",
    "Account",
    "ChatGptSignIn",
    "SignInCancelled",
    "SignInFailed",
    "base_url_variables",
    "command_key",
    "load_http_client",
    "may_have_cost",
    "sign_in_to_openrouter",
]
