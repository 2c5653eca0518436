"""Names that the other packages of this workspace use. They are no promise to library users."""

from generalist.providers._vendors.records import LOCAL_URL, VENDOR_KEY_VARIABLES

__all__ = ["LOCAL_URL", "VENDOR_KEY_VARIABLES"]
