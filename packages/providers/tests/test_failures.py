import json
import time
from email.utils import formatdate

import pytest

from generalist.conformance import Failure, Raw, Reply, ScriptedServer
from generalist.core import (
    AuthFailed,
    ContextOverflow,
    ImageRejected,
    ModelNotFound,
    OutOfCredit,
    ProviderError,
    RateLimited,
    StreamStalled,
    ToolsUnsupported,
)

KEY = "sk-secret-0123456789"


@pytest.fixture
def fail(server, provider, ask):
    async def fail(step):
        server.play(step)
        with pytest.raises(ProviderError) as caught:
            await ask(provider)
        message = str(caught.value)
        assert message.isprintable()
        assert len(message) < 800
        assert KEY[:9] not in message
        return caught.value

    return fail


@pytest.mark.parametrize(
    ("failure", "words", "retryable"),
    [
        *((Failure(status), f"HTTP {status}", True) for status in (408, 409, 429, 500, 529)),
        (Failure(400, "Bad\nfield \x1b]0;x\x07"), "Bad field", False),
        (Failure(401, f"Wrong key {KEY}"), ".generalist.env", False),
        (Failure(400, "x" * 380 + KEY), "rejected the request", False),
        (Failure(400, "Your credit balance is too low"), "Add credit", False),
        (Failure(429, "You reached your spend limit"), "Add credit", False),
        (Failure(429, type="insufficient_quota"), "Add credit", False),
        (Failure(429, type="project_spend_limit_exceeded"), "Add credit", False),
        (Failure(429, "Rate limit: reduce the length of the messages"), "limiting", True),
        (Failure(413), "too large", False),
        (Failure(400, "library/smol does not support tools"), "--tool-format fenced", False),
        (Failure(404, "No endpoints found that support tool use"), "--tool-format fenced", False),
        (Failure(500, "tools param requires --jinja flag"), "--tool-format fenced", False),
        (Failure(400, "Function tools with reasoning_effort are not supported"), "router", False),
        (Failure(404, "model 'x' not found"), "ollama pull test-model", False),
        (Failure(400, "x is not a valid model ID"), "has no model", False),
        (Failure(400, "'max_tokens' is too large. maximum context length is 9"), "Lower", False),
        (Failure(500, headers={"x-should-retry": "false"}), "HTTP 500", False),
        (Failure(400, headers={"x-should-retry": "true"}), "HTTP 400", True),
        (Reply("Part", error=Failure(529, f"Overloaded {KEY}")), "Overloaded", True),
        (Reply("Part", error=Failure(400, "Invalid")), "Invalid", False),
        (Raw(b"<html>Sign in</html>", content_type="text/html"), "HTML page instead", False),
        (Raw(b"<html>Bad gateway</html>", 502, "text/html"), "an HTML page", True),
        (Raw(b""), "ended before the reply was complete", True),
        (Raw(b'data: {"choi'), "ended before the reply was complete", True),
        (Raw(b'data: {"caf\xc3'), "ended before the reply was complete", True),
        (Raw(b"event: error\ndata: Out of memory\n\n"), "Out of memory", True),
        (Raw(b"not gzip", headers={"content-encoding": "gzip"}), "ended before", True),
        (Raw(b"x" * 5_000_000, 500), "xxx", True),
        (Raw(b"", 400), "(HTTP 400)", False),
    ],
)
async def test_cause_remedy_and_retry(fail, failure, words, retryable):
    error = await fail(failure)
    assert words in str(error)
    assert error.retryable is retryable
    assert not isinstance(error, ContextOverflow | ImageRejected)


@pytest.mark.parametrize(
    ("failure", "kind", "words"),
    [
        (Failure(401), AuthFailed, "rejected the API key"),
        (Failure(401, headers={"x-should-retry": "true"}), AuthFailed, "rejected the API key"),
        (Failure(400, "API key not valid. Please pass a valid API key."), AuthFailed, "Set the"),
        (Failure(403), AuthFailed, "forbade"),
        (Failure(403, "Your input was flagged by moderation"), ProviderError, "Reword"),
        (Failure(402, "Requires more credits, or fewer max_tokens"), OutOfCredit, "--max-tokens"),
        (Failure(429, type="credit_balance_exhausted"), OutOfCredit, "Add credit"),
        (Failure(429, type="billing_not_active"), OutOfCredit, "Add credit"),
        (Failure(413, "Request too large on tokens per minute"), RateLimited, "--max-tokens"),
        (Failure(404, "model 'llama3.2-vision' not found"), ModelNotFound, "no model"),
        (Failure(400, "image exceeds 5 MB maximum"), ImageRejected, "refused an image"),
        (Failure(400, "unknown variant `image_url`"), ImageRejected, "refused an image"),
        (Failure(404, "No endpoints found that support image input"), ImageRejected, "image"),
        (Failure(500, "image input is not supported, provide the mmproj"), ImageRejected, "image"),
        (Failure(400, "m is not a multimodal model"), ImageRejected, "image"),
        (Failure(400, "Unrecognized argument: reasoning_effort"), ProviderError, "/effort"),
        (Failure(400, '"smol" does not support thinking'), ProviderError, "/effort"),
        (Failure(400, '"auto" requires --enable-auto-tool-choice'), ToolsUnsupported, "fenced"),
    ],
)
async def test_lasting_failures_are_typed_and_never_retried(fail, failure, kind, words):
    error = await fail(failure)
    assert (type(error), error.retryable) == (kind, False)
    assert words in str(error)


async def test_a_rate_limit_is_typed_and_retried(fail):
    error = await fail(Failure(429, code="rate_limit_exceeded"))
    assert (type(error), error.retryable) == (RateLimited, True)


async def test_silence_is_typed_and_retried(server, connect, ask):
    server.play(Reply("Part", stall_after=1))
    with pytest.raises(StreamStalled) as caught:
        await ask(connect(silence_timeout=0.2))
    assert caught.value.retryable


@pytest.mark.parametrize(
    "body",
    [
        [{"error": {"message": "The cause"}}],
        {"error": "The cause"},
        {"message": {"detail": "The cause"}},
        {"detail": [{"msg": "The cause"}]},
        {"error": {"message": "Oh", "metadata": {"raw": '{"error": {"message": "The cause"}}'}}},
        {"unheard_of": "The cause"},
    ],
)
async def test_error_bodies_of_every_shape(fail, body):
    assert "The cause" in str(await fail(Raw(json.dumps(body).encode(), 422)))


@pytest.mark.parametrize(
    "wording",
    [
        "prompt is too long: 9 tokens > 8 maximum",
        "This endpoint's MAXIMUM context length is 8 tokens",
        "Your input exceeds the context window",
        "The input token count (9) exceeds the maximum",
        "Your request exceeded model token limit",
        "too large for model with 8 maximum context length",
        "Please reduce the length of the messages",
        "the input is longer than the context length",
        "prompt too long",
        "greater than the context length",
    ],
)
async def test_overflow_wordings(fail, wording):
    assert isinstance(await fail(Failure(400, wording)), ContextOverflow)


@pytest.mark.parametrize("label", ["context_length_exceeded", "exceed_context_size_error"])
async def test_overflow_in_a_stream(fail, label):
    error = await fail(Reply("Part", error=Failure(500, type=label)))
    assert (type(error), error.retryable) == (ContextOverflow, False)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        *(({"retry-after": value}, None) for value in ("soon", "nan", "-1")),
    ],
)
async def test_retry_after(fail, headers, seconds):
    assert (await fail(Failure(429, headers=headers))).retry_after == seconds


async def test_retry_after_as_a_date(fail):
    date = formatdate(time.time() + 3600, usegmt=True)
    assert 3000 < (await fail(Failure(429, headers={"retry-after": date}))).retry_after <= 3600


async def test_a_redirect_is_not_followed(fail):
    with ScriptedServer("Leaked.") as other:
        error = await fail(Raw(b"", 307, headers={"location": f"{other.openai_url}/messages"}))
        assert other.connections == 0
    assert other.openai_url in str(error)


async def test_an_unknown_model(connect, ask):
    with ScriptedServer(models=["real"]) as server, pytest.raises(ProviderError, match="no model"):
        await ask(connect(base_url=server.openai_url))
