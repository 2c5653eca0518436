"""From a request to a reply, on the inference thread. Importing this imports MLX."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from generalist.core import AssistantMessage, ContextOverflow, Progress, Request, Usage
from generalist.core._internal import StreamItem
from generalist.inference_mlx._chat.format import ChatFormat
from generalist.inference_mlx._contracts import Decoded, LoadedModel, Prefilled
from generalist.inference_mlx._decoding.decoder import TokenDecoder
from generalist.inference_mlx._settings import EngineSettings


class Engine:
    """A loaded model that answers requests.

    It renders the request with the model's chat template, generates tokens, and reads them back
    into deltas and a reply. `store` is the folder for checkpoints of system prompts.
    """

    def __init__(
        self,
        target: LoadedModel,
        draft: LoadedModel | None,
        settings: EngineSettings,
        store: Path | None,
    ) -> None:
        self._format = ChatFormat(target)
        self._decoder = TokenDecoder(target, draft, settings, store)
        self._stop_ids = target.stop_ids
        self.window = target.window
        self.has_tools = self._format.has_tools

    def reply(self, request: Request, send: Callable[[StreamItem], None]) -> None:
        prompt = self._format.render(request, request.effort)
        length = len(prompt.tokens)
        if length >= self.window:
            raise ContextOverflow(
                f"The prompt has {length:,} tokens, and the model's window is {self.window:,}."
            )
        room = min(self.window - length, request.max_tokens or self.window)
        reader = self._format.reader(request, prompt)
        usage = Usage(length, 0)
        stopped = False
        with closing(self._decoder.generate(prompt, room)) as steps:
            for step in steps:
                if isinstance(step, Prefilled):
                    usage = replace(usage, cache_read_tokens=step.reused)
                    done = step.done - step.reused
                    total = length - step.reused
                    send(Progress("Reading the prompt", done, total, "tokens"))
                    continue
                usage = _counting(usage, step)
                send(usage)
                stopped = step.tokens[-1] in self._stop_ids
                for delta in reader.feed(step.tokens):
                    send(delta)
        last_deltas, content = reader.finish()
        for delta in last_deltas:
            send(delta)
        send(AssistantMessage(content, "end" if stopped else "length", usage))


def _counting(usage: Usage, step: Decoded) -> Usage:
    return replace(
        usage,
        output_tokens=usage.output_tokens + len(step.tokens),
        drafted_tokens=(usage.drafted_tokens or 0) + step.drafted,
        accepted_tokens=(usage.accepted_tokens or 0) + step.accepted,
    )
