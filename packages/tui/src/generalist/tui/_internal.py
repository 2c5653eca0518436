"""For the other packages of generalist. It can change in any release."""

from typing import TYPE_CHECKING

from generalist.core._internal import lazy_exports

if TYPE_CHECKING:
    from generalist.tui._early_look import DashboardLook
    from generalist.tui._run import load_dashboard, run_dashboard
else:
    __getattr__, __dir__ = lazy_exports(__name__)

__all__ = ["DashboardLook", "load_dashboard", "run_dashboard"]
