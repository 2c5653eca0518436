"""The resolver and the transport are stand-ins throughout, so nothing is sent anywhere."""

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from generalist.core import ToolError
from generalist.tools import FetchSettings

PUBLIC = "93.184.216.34"
PRIVATE = """
    localhost LOCALHOST. app.localhost 127.0.0.1 127.0.0.1. 127.1 2130706433 0x7f000001 0x7f.1
    017700000001 0177.1 0 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1
    168.63.129.16 192.0.0.192 224.0.0.1 255.255.255.255 [::1] [::] [::ffff:127.0.0.1]
    [::ffff:a00:1] [::127.0.0.1] [64:ff9b::a9fe:a9fe] [64:ff9b:1::1] [2002:7f00:1::] [2001::1]
    [fe80::1] [fe80::1%25eth0] [fd00::1] [fec0::1] [ff02::1] public.test@127.0.0.1
    public.test:80@10.0.0.1 127.0.0.1#@public.test inside.test mixed.test
"""


@pytest.fixture(autouse=True)
def names(dns, wire):
    dns.update({"public.test": [PUBLIC], "other.test": ["2606:4700::1"]})
    dns.update({"inside.test": ["10.1.2.3"], "mixed.test": [PUBLIC, "192.168.0.9"]})


def redirect(location, status=302):
    return httpx.Response(status, headers={"location": location})


async def test_private_hosts_are_refused_in_any_spelling_and_after_a_redirect(make_web, wire):
    web = make_web()
    for host in PRIVATE.split():
        with pytest.raises(ToolError, match=r"\[tools.http_fetch\] allow_hosts"):
            await web.http_fetch(f"http://{host}/")
        assert not wire.sent
        wire.replies.append(redirect(f"http://{host}/"))
        with pytest.raises(ToolError, match="allow_hosts"):
            await web.http_fetch("http://public.test/")
        assert wire.sent.pop().url.host == PUBLIC


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(
    st.ip_addresses(network="10.0.0.0/8") | st.ip_addresses(network="127.0.0.0/8"),
    st.lists(st.sampled_from(["{:d}", "0x{:X}", "0{:o}"]), min_size=1, max_size=4),
)
async def test_every_numeric_form_is_refused(make_web, wire, address, forms):
    split = len(forms) - 1
    numbers = [*address.packed[:split], int.from_bytes(address.packed[split:])]
    with pytest.raises(ToolError, match="Refused"):
        await make_web().http_fetch("http://" + ".".join(map(str.format, forms, numbers)))
    assert not wire.sent


@pytest.mark.parametrize(
    "url",
    [
        "file:///etc/passwd",
        "ftp://public.test",
        "http://",
        "",
        "http://public.test:99999",
        "http://１２７。０。０。１/",
        "http://127。0。0。1/",
        "http://%31%32%37.0.0.1/",
        "http://a..b/",
        "http://xn--/",
        "http://[::1",
        "http://public.test/\ud800",
    ],
)
async def test_unfit_urls_are_refused(make_web, wire, url):
    with pytest.raises(ToolError):
        await make_web().http_fetch(url)
    assert not wire.sent


@pytest.mark.parametrize("name", ["web_scrape", "web_extract", "web_crawl", "firecrawl_scrape"])
async def test_every_tool_that_takes_a_url_is_guarded(make_web, wire, name):
    with pytest.raises(ToolError, match="allow_hosts"):
        await getattr(make_web(FIRECRAWL_API_KEY="key"), name)("http://inside.test/")
    assert not wire.sent


async def test_it_connects_to_the_address_that_it_checked(make_web, wire, dns):
    dns["fickle.test"] = iter([[PUBLIC], ["127.0.0.1"]]).__next__
    result = await make_web().http_fetch("fickle.test:8443/a?b=c")
    [sent] = wire.sent
    assert str(sent.url) == f"https://{PUBLIC}:8443/a?b=c"
    assert sent.headers["host"] == "fickle.test:8443"
    assert sent.extensions["sni_hostname"] == "fickle.test"
    assert result["url"] == "https://fickle.test:8443/a?b=c"


async def test_the_next_address_is_tried_when_one_is_unreachable(make_web, wire, dns):
    dns["both.test"] = ["2606:4700::1", PUBLIC]
    wire.replies.append(httpx.ConnectError("unreachable"))
    assert (await make_web().http_fetch("http://both.test"))["text"] == "ok"
    assert [sent.url.host for sent in wire.sent] == dns["both.test"]


@pytest.mark.parametrize(
    ("entry", "passed", "refused"),
    [
        ("Inside.Test", "inside.test.", "10.1.2.3"),
        ("inside.test:81", "inside.test:81", "inside.test"),
        ("*.test", "inside.test", "localhost"),
        ("10.0.0.0/8", "inside.test", "mixed.test"),
        ("[::1]:81", "[::1]:81", "[::1]:82"),
        ("::1", "[0:0::1]", "127.0.0.1"),
    ],
)
async def test_allow_hosts_lets_through_only_what_it_names(make_web, entry, passed, refused):
    web = make_web(entry)
    assert (await web.http_fetch(f"http://{passed}"))["status"] == 200
    with pytest.raises(ToolError, match="allow_hosts"):
        await web.http_fetch(f"http://{refused}")


@pytest.mark.parametrize(
    ("start", "target", "kept"),
    [
        ("http", "/next", True),
        ("http", "https://public.test/", True),
        ("https", "http://public.test/", False),
        ("http", "http://public.test:81/", False),
        ("https", "https://other.test/", False),
    ],
)
async def test_credentials_stay_with_their_host(make_web, wire, start, target, kept):
    wire.replies.append(redirect(target))
    headers = {"Cookie": "a=b", "X-Api-Key": "k", "Accept": "text/csv"}
    await make_web().http_fetch(f"{start}://me:pw@public.test/", headers=headers)
    first, second = (sent.headers for sent in wire.sent)
    assert first["authorization"] == "Basic bWU6cHc="
    assert [name in second for name in ("authorization", "cookie", "x-api-key")] == [kept] * 3
    assert second["accept"] == "text/csv"


async def test_a_body_is_sent_again_only_to_the_same_host(make_web, wire):
    wire.replies += [redirect("/next", 307), redirect("http://other.test/", 307)]
    result = await make_web().http_fetch("http://public.test/", "POST", body="secret")
    assert result["status"] == 307
    assert [(s.url.host, s.content) for s in wire.sent] == [(PUBLIC, b"secret")] * 2


async def test_a_proxy_gets_only_checked_names_and_never_loopback(make_web, wire, monkeypatch):
    monkeypatch.setenv("http_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", "other.test")
    web = make_web("127.0.0.1", "beyond.test")
    for host in ("inside.test", "unknown.test"):
        with pytest.raises(ToolError, match="allow_hosts"):
            await web.http_fetch(f"http://{host}")
    for host in ("public.test", "beyond.test", "127.0.0.1", "other.test"):
        await web.http_fetch(f"http://{host}")
    assert wire.proxies == ["http://proxy.test:3128"] * 2 + [None] * 2
    assert wire.sent[0].url.host == "public.test"


@pytest.mark.parametrize("entry", ["", "*", "http://localhost:3000", "a b", "localhost/app"])
def test_an_entry_that_could_never_match_is_reported(entry):
    with pytest.raises(ValueError, match="is not a host"):
        FetchSettings(allow_hosts=[entry])
