"""Call ids that a vendor takes, whichever model made them."""

import hashlib
import re
from itertools import count


class CallIds:
    """The same id always gets the same stand-in, and two ids never get one."""

    def __init__(self, allowed: str) -> None:
        self.allowed = allowed
        self._given: dict[str, str] = {}
        self._taken: set[str] = set()

    def fit(self, call_id: str) -> str:
        if call_id not in self._given:
            fitted = call_id
            attempts = count()
            while fitted in self._taken or not re.fullmatch(self.allowed, fitted):
                seed = f"{next(attempts)} {call_id}".encode(errors="surrogatepass")
                # Nine letters or digits is Mistral's rule, and passes every other.
                fitted = hashlib.sha256(seed).hexdigest()[:9]
            self._given[call_id] = fitted
            self._taken.add(fitted)
        return self._given[call_id]
