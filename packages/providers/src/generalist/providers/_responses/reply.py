"""Replies in the Responses format, streamed or whole."""

import json

from generalist.core import AssistantMessage, Request, Usage
from generalist.core._internal import JsonObject, StopReason, one_line
from generalist.providers._responses.output import Output
from generalist.providers._wire.draft import Draft
from generalist.providers._wire.fields import (
    Unreadable,
    field,
    find,
    find_count,
    find_text,
    objects,
)
from generalist.providers._wire.reading import ReportedError

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_STOPS: dict[str, StopReason] = {"completed": "end", "max_output_tokens": "length"}


class ResponsesReader:
    event_names = ("response.output_item.added", "response.output_item.done", *_ENDS)

    def __init__(self, request: Request) -> None:
        self.draft = Draft(request)
        self.stop_reason = ""
        self._max_tokens = request.max_tokens
        self._output = Output(self.draft)
        self._channels = {
            "output_text.delta": self._output.text,
            "reasoning_summary_text.delta": self._output.thoughts,
            "reasoning_text.delta": self._output.thoughts,
            "function_call_arguments.delta": self._output.arguments,
            "refusal.delta": self._output.refusal,
        }
        self._usage: Usage | None = None

    def is_end(self, data: str, event: object) -> bool:
        return find(event, "type") in _ENDS

    def take(self, event: JsonObject) -> None:
        output = self._output
        match field(event, "type", str).removeprefix("response."):
            case kind if kind in self._channels:
                self._channels[kind].add(field(event, "delta", str))
            case "reasoning_summary_part.added" if event.get("summary_index"):
                output.thoughts.add("\n\n")
            case "output_item.added":
                output.begin(field(event, "item", dict))
            case "output_item.done":
                output.finish(field(event, "item", dict))
            case "completed" | "incomplete" | "failed" as status:
                self._finish(field(event, "response", dict), status)
            case "error":
                raise _reported(event)
            case "" if event.get("object") == "response":
                self._finish(event, "completed")

    def reply(self) -> AssistantMessage:
        if self._output.refused or self.stop_reason == "content_filter":
            reason = self._output.refused or "The server's content filter stopped the reply."
            return AssistantMessage((), "refusal", self._usage, reason)
        stop = _STOPS.get(self.stop_reason, "other")
        detail = one_line(self.stop_reason, 100) if stop == "other" else ""
        return AssistantMessage(
            self._output.blocks(is_cut=stop != "end"), stop, self._usage, detail
        )

    def _finish(self, response: JsonObject, status: str) -> None:
        if status == "completed":
            status = field(response, "status", str) or status
        if status == "failed" or response.get("error"):
            raise _reported(response.get("error"))
        if status in ("queued", "in_progress"):
            raise Unreadable("the response is not finished")
        self._output.catch_up(objects(response, "output"))
        self._usage = _usage(response.get("usage"))
        self.stop_reason = find_text(response, "incomplete_details", "reason") or status
        # Ollama and llama.cpp call a reply complete even when the cap has cut it.
        if status == "completed" and self._usage and self._usage.output_tokens == self._max_tokens:
            self.stop_reason = "max_output_tokens"


def _reported(error: object) -> ReportedError:
    code = find_text(error, "code")
    message = error if isinstance(error, str) else find_text(error, "message")
    # These errors have no type, and one that lies in the request is not worth a retry.
    lasting = code.startswith(("invalid_", "unsupported_")) or "image" in code or "policy" in code
    fields = {"code": code, "type": "invalid_request_error" if lasting else "server_error"}
    return ReportedError(json.dumps({"error": fields | {"message": message or "the reply failed"}}))


def _usage(usage: object) -> Usage | None:
    prompt = find_count(usage, "input_tokens")
    output = find_count(usage, "output_tokens")
    if prompt is None or output is None:
        return None
    return Usage(
        prompt,
        output,
        find_count(usage, "input_tokens_details", "cached_tokens"),
        find_count(usage, "input_tokens_details", "cache_write_tokens"),
    )
