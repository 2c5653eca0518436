"""Recognising the three clouds, which serve other vendors' APIs with differences of their own."""

from generalist.core._internal import lazy_regex
from generalist.providers._http.address import Address

_VERTEX_PATH = lazy_regex(r"/projects/[^/]+/locations/[^/]+/(endpoints/openapi|publishers/)")


def is_azure(address: Address) -> bool:
    services = ("openai", "services.ai", "cognitiveservices")
    domains = (f"{service}.azure.{ending}" for service in services for ending in ("com", "us"))
    return any(map(address.is_at, domains))


def is_bedrock(address: Address) -> bool:
    return "bedrock" in address.host and any(map(address.is_at, ("amazonaws.com", "api.aws")))


def is_vertex(address: Address) -> bool:
    """Its paths tell it apart at any host, including a private endpoint's."""
    return bool(_VERTEX_PATH.search(address.parts.path))


def is_cloud(address: Address) -> bool:
    return is_azure(address) or is_bedrock(address) or is_vertex(address)
