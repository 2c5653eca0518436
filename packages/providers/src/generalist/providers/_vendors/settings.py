"""One `[providers.NAME]` table of the configuration."""

from pydantic import Field, PositiveFloat, PositiveInt

from generalist.core._internal import Settings
from generalist.providers._vendors.records import Format


class ProviderSettings(Settings):
    """A provider of the user's own, or changes to the built-in one of the same name."""

    base_url: str | None = Field(default=None, description="The API's address, often ending /v1.")
    api_key_env: str | None = Field(
        default=None, description="The name of the variable that holds the key."
    )
    headers: dict[str, str] | None = Field(
        default=None, repr=False, description="Further HTTP headers. A value may hold ${VARIABLE}."
    )
    format: Format | None = Field(default=None, description="The API that the server speaks.")
    context_window: PositiveInt | None = Field(
        default=None, description="The window in tokens, unless the server reports a smaller one."
    )
    model: str | None = Field(default=None, description="The model to use when none is named.")
    requests_per_minute: PositiveFloat | None = Field(
        default=None, allow_inf_nan=False, description="Wait rather than send more requests."
    )
    tokens_per_minute: PositiveInt | None = Field(
        default=None, description="Wait rather than use more input and output tokens."
    )
    silence_timeout: PositiveFloat | None = Field(
        default=None,
        allow_inf_nan=False,
        description="Seconds that the server may send nothing, or only keep-alives.",
    )
