"""The `[tools.browser]` section."""

from pydantic import Field

from generalist.core._internal import Settings


class BrowserSettings(Settings):
    """The `[tools.browser]` section."""

    executable: str | None = Field(
        default=None,
        description="Chromium or Chrome, by name or path. Unset, it is looked for.",
    )
    cdp_url: str | None = Field(
        default=None,
        description="Attach to the browser that is running here, such as `http://127.0.0.1:9222`.",
    )
    headless: bool = Field(default=True, description="Whether the browser has no window.")
    timeout: float = Field(
        default=30, gt=0, allow_inf_nan=False, description="Seconds that a page gets to load."
    )
