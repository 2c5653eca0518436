"""The `[providers.NAME]` sections of the configuration."""

from typing import Annotated

from generalist.core._internal import Before, Limits, PositiveFloat, PositiveInt, Settings, setting
from generalist.providers._vendors import Format

_Dollars = Annotated[float, Limits(ge=0, allow_inf_nan=False)]


class Price(Settings):
    """US dollars for a million tokens. Cached ones cost what `input` does unless they are given."""

    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None


def _require_a_table(value: object) -> object:
    if not isinstance(value, dict | Price):
        raise ValueError('give each model a table, as in "MODEL" = { input = 3, output = 15 }')
    return value


class ProviderSettings(Settings):
    """A provider of the user's own, or changes to the built-in one of the same name."""

    base_url: str | None = setting(default=None, description="The API's address, often ending /v1.")
    api_key_env: str | None = setting(
        default=None, description="The name of the variable that holds the key."
    )
    api_key_command: str | None = setting(
        default=None,
        is_secret=True,
        description="A shell command that prints the key. It is run again if the key is refused.",
    )
    headers: dict[str, str] | None = setting(
        default=None,
        is_secret=True,
        description="Further HTTP headers. A value may hold ${VARIABLE}.",
    )
    format: Format | None = setting(default=None, description="The API that the server speaks.")
    context_window: PositiveInt | None = setting(
        default=None, description="The window in tokens, unless the server reports a smaller one."
    )
    model: str | None = setting(default=None, description="The model to use when none is named.")
    prices: dict[str, Annotated[Price, Before(_require_a_table)]] | None = setting(
        default=None,
        description="For each model, the US dollars for a million `input` and `output` tokens.",
    )
    requests_per_minute: PositiveFloat | None = setting(
        default=None, allow_inf_nan=False, description="Wait rather than send more requests."
    )
    tokens_per_minute: PositiveInt | None = setting(
        default=None, description="Wait rather than use more input and output tokens."
    )
    silence_timeout: PositiveFloat | None = setting(
        default=None,
        allow_inf_nan=False,
        description="Seconds that the server may send nothing, or only keep-alives.",
    )
