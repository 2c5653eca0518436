"""Opening a model, with the prompt and limits that suit it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from generalist.cli._setup.profile import Environment
from generalist.cli._setup.prompt import system_prompt
from generalist.core import AgentSettings, FencedProvider, Model, Redactor
from generalist.providers import PROVIDER_NAMES, open_provider, suggested_models

# Ollama's usual allocation for this model, with headroom for its long reasoning.
_LOCAL_QWEN = {
    "context_window": 32_768,
    "context_soft_cap_tokens": 24_000,
    "context_keep_tokens": 8_000,
}


class Models:
    """The `ModelSource` of a session."""

    def __init__(
        self,
        settings: AgentSettings,
        environment: Environment,
        cwd: Path,
        notes: Mapping[Path, str],
        warn: Callable[[str], None],
    ) -> None:
        self._settings, self._environment = settings, environment
        self._cwd, self._notes, self._warn = cwd, notes, warn

    def providers(self) -> Sequence[str]:
        return PROVIDER_NAMES

    def suggestions(self) -> Sequence[tuple[str, str]]:
        return suggested_models(self._environment.merged)

    def open(self, provider: str | None, model: str | None, *, fenced: bool = False) -> Model:
        opened = open_provider(provider, model, self._environment.merged)
        settings = self._settings
        if opened.name == "local" and opened.model.lower().startswith("qwen3.8"):
            unset = _LOCAL_QWEN.keys() - settings.model_fields_set
            settings = settings.model_copy(update={name: _LOCAL_QWEN[name] for name in unset})
        if fenced:
            settings = settings.model_copy(update={"tool_format": "fenced"})
        if settings.tool_format == "fenced":
            opened = FencedProvider(opened)
        system = system_prompt(settings, self._cwd, self._notes, self._warn)
        return Model(opened, Redactor(self._environment.secrets).mask(system), settings.context)
