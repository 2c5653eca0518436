"""The `[jobs]` section."""

from pydantic import Field

from generalist.core._internal import Settings

DEFAULT_TIMEOUT = 3600.0


class JobSettings(Settings):
    """The `[jobs]` section."""

    url: str | None = Field(
        default=None,
        description="A PostgreSQL database that workers share, in place of SQLite in the profile.",
    )
    concurrency: int = Field(
        default=4, gt=0, le=64, description="How many jobs a worker runs at once."
    )
    timeout: float = Field(
        default=DEFAULT_TIMEOUT,
        gt=0,
        lt=1e9,
        description="The seconds after which a job is stopped, unless `--timeout` is given.",
    )
