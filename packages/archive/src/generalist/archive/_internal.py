"""For the other packages of generalist. It can change in any release."""

from generalist.archive._ending import Ending, ending_of

__all__ = ["Ending", "ending_of"]
