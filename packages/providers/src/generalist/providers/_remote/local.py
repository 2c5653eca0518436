"""Finding model servers on the user's own machine."""

import asyncio
from collections.abc import Mapping

from generalist.core import GeneralistError
from generalist.providers._http.address import Address
from generalist.providers._http.endpoint import Endpoint
from generalist.providers._http.failures import FailureExplainer
from generalist.providers._vendors import VENDORS, Vendor
from generalist.providers._wire.fields import find, find_text

_ANSWER_SECONDS = 1.5


async def find_local_models(environment: Mapping[str, str]) -> list[tuple[str, str]]:
    """A base URL and a model, for each model that a local server reports. No key is sent.

    It asks `OLLAMA_HOST` if that is set, and otherwise the usual ports on loopback.
    """
    urls = _urls_to_ask(environment)
    found = await asyncio.gather(*map(_models_at, urls))
    return [(url, model) for url, models in zip(urls, found, strict=True) for model in models]


def url_of_host(host: str, vendor: Vendor) -> str:
    """The base URL that a value of the vendor's `host_variable` means, such as `0.0.0.0:8000`."""
    host = host.rstrip("/").replace("0.0.0.0", "127.0.0.1")
    usual = Address.parse(vendor.base_url).parts
    if "://" in host:
        return host + usual.path
    name, _, port = host.rpartition(":")
    if port.isdigit():
        return f"http://{name or 'localhost'}:{port}{usual.path}"
    return f"http://{host}:{usual.port}{usual.path}"


def _urls_to_ask(environment: Mapping[str, str]) -> list[str]:
    local = [vendor for vendor in VENDORS.values() if vendor.is_local]
    for vendor in local:
        if host := environment.get(vendor.host_variable, "").strip().rstrip("/"):
            return [url_of_host(host, vendor)]
    return list(dict.fromkeys(vendor.base_url for vendor in local))


async def _models_at(url: str) -> list[str]:
    try:
        failures = FailureExplainer(Address.parse(url), model="", key_source="", key="")
        endpoint = Endpoint(failures, {}, _ANSWER_SECONDS)
        try:
            listed = find(await endpoint.get("/models"), "data")
        finally:
            await endpoint.aclose()
    except GeneralistError:
        return []
    names = (find_text(item, "id") for item in listed) if isinstance(listed, list) else ()
    return [name for name in names if name and "embed" not in name.lower()]
