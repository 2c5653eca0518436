"""The `[compression]` section of the configuration."""

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationInfo, field_validator

from generalist.core._internal import Settings

METHODS = {
    "search": {"group": True},
    "data": {"table": True, "compact": True},
    "html": {"text": True},
    "diff": {"headers": True, "context": False},
    "tests": {"passes": True},
    "log": {"ansi": True, "progress": True, "dedup": True},
    "source": {"comments": False},
}
"""Each family's methods, and whether they run unless switched. Those that are off would change
text that a model may have to quote exactly."""


class FamilySettings(Settings):
    """A table such as `[compression.data]`."""

    enabled: bool | None = Field(default=None, description="Outranks `[compression] enabled`.")
    methods: dict[str, bool] = Field(default={}, description="Methods switched on or off.")

    @field_validator("methods", mode="before")
    @classmethod
    def _list_is_off(cls, methods: object) -> object:
        is_names = isinstance(methods, list) and all(isinstance(name, str) for name in methods)
        return dict.fromkeys(methods, False) if isinstance(methods, list) and is_names else methods


class CompressionSettings(Settings):
    """The `[compression]` section."""

    enabled: bool = Field(default=False, description="Shorten tool results by their shape.")
    min_size: NonNegativeInt = Field(
        default=512, description="A result of fewer bytes than this is left alone."
    )
    store_megabytes: PositiveInt = Field(
        default=64, description="How much of the originals is kept for `evidence_recall`."
    )
    search: FamilySettings | None = Field(default=None, description="Switches for grep lines.")
    data: FamilySettings | None = Field(default=None, description="Switches for JSON.")
    html: FamilySettings | None = Field(default=None, description="Switches for fetched HTML.")
    diff: FamilySettings | None = Field(default=None, description="Switches for git diffs.")
    tests: FamilySettings | None = Field(default=None, description="Switches for test runs.")
    log: FamilySettings | None = Field(default=None, description="Switches for logs.")
    source: FamilySettings | None = Field(default=None, description="Switches for source code.")

    @field_validator(*METHODS)
    @classmethod
    def _knows(cls, family: FamilySettings | None, info: ValidationInfo) -> FamilySettings | None:
        known = METHODS[str(info.field_name)]
        if family and (unknown := family.methods.keys() - known):
            raise ValueError(f"there is no method {min(unknown)}; use {', '.join(known)}")
        return family


def methods_on(settings: CompressionSettings) -> dict[str, list[str]]:
    """For each family, the methods that run."""
    chosen = {}
    for name, defaults in METHODS.items():
        # The constructor would build a validator, which start-up would wait for.
        family = getattr(settings, name) or FamilySettings.model_construct()
        enabled = settings.enabled if family.enabled is None else family.enabled
        chosen[name] = [m for m, on in (defaults | family.methods).items() if on and enabled]
    return chosen
