"""The hosted vendors whose differences are few."""

from .._script import Failure, Json, Request
from .._wire import Rejected, Service, require
from .dialect import Dialect
from .quirks import calls_in, reasoning_as, usage_in, whole_calls
from .strictness import assistant_messages, knows


def _check_reasoning_model(request: Request, service: Service) -> None:
    if service.thinking is None:
        return
    body = request.body
    require(
        "max_tokens" not in body,
        "Unsupported parameter: 'max_tokens' is not supported with this model. "
        "Use 'max_completion_tokens' instead.",
    )
    require(
        "tools" not in body or body.get("reasoning_effort") == "none",
        f"Function tools with reasoning_effort are not supported for {body['model']} in "
        "/v1/chat/completions. Please use /v1/responses instead.",
    )


def _check_deepseek_echo(request: Request, service: Service) -> None:
    require(
        service.thinking is None
        or all(isinstance(m.get("reasoning_content"), str) for _, m in assistant_messages(request)),
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    )


def _count_cache_hits(chunks: list[Json], request: Request) -> list[Json]:
    if usage := chunks[-1].get("usage"):
        hits = usage.pop("prompt_tokens_details")["cached_tokens"]
        misses = usage["prompt_tokens"] - hits
        usage |= {"prompt_cache_hit_tokens": hits, "prompt_cache_miss_tokens": misses}
    return chunks


def _check_kimi_echo(request: Request, service: Service) -> None:
    for index, message in assistant_messages(request):
        require(
            not (service.thinking and message.get("tool_calls"))
            or message.get("reasoning_content"),
            "thinking is enabled but reasoning_content is missing in assistant tool call message "
            f"at index {index}",
        )


def _name_kimi_calls(chunks: list[Json], request: Request) -> list[Json]:
    earlier = sum(message["role"] == "tool" for message in request.body["messages"])
    for call in calls_in(chunks):
        if "id" in call:
            call["id"] = f"functions.{call['function']['name']}:{earlier + call['index']}"
    return chunks


def _check_tool_count(request: Request, service: Service) -> None:
    require(len(request.body.get("tools", [])) <= 128, "'tools' : maximum number of items is 128")


OPENAI = Dialect(
    apis=("chat/completions", "responses"),
    rules=[
        knows(
            *("stream_options", "max_completion_tokens", "store", "prompt_cache_key", "refusal"),
            refusal=lambda name: Rejected(f"Unknown parameter: '{name}'."),
        ),
        _check_reasoning_model,
    ],
    reserves_python=True,
    quirks=[reasoning_as(None)],
    overflow=Failure(
        400,
        "This model's maximum context length is {window} tokens. However, your messages resulted "
        "in {size} tokens.",
        code="context_length_exceeded",
    ),
)
DEEPSEEK = Dialect(
    rules=[_check_deepseek_echo],
    quirks=[_count_cache_hits, usage_in(lambda chunk: chunk)],
    overflow=Failure(
        400,
        "This model's maximum context length is {window} tokens. However, you requested {size} "
        "tokens.",
    ),
    blind=Failure(
        400,
        "Failed to deserialize the JSON body into the target type: unknown variant `image_url`, "
        "expected `text`",
    ),
)
KIMI = Dialect(
    rules=[_check_kimi_echo],
    quirks=[_name_kimi_calls, usage_in(lambda chunk: chunk["choices"][0])],
    overflow=Failure(400, "Invalid request: Your request exceeded model token limit: {window}"),
)
GROQ = Dialect(
    base="/openai/v1",
    rules=[
        knows(
            *("stream_options", "max_completion_tokens", "reasoning_format", "include_reasoning"),
            "reasoning",
            refusal=lambda name: Rejected(f"property '{name}' is unsupported"),
        ),
        _check_tool_count,
    ],
    quirks=[
        reasoning_as("reasoning"),
        whole_calls,
        usage_in(lambda chunk: chunk.setdefault("x_groq", {})),
    ],
    overflow=Failure(400, "Please reduce the length of the messages or completion."),
    blind=Failure(400, "messages[1].content must be a string"),
    card=lambda name, service: {"context_window": service.window},
)
