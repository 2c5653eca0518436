"""Searches a scope. The database is imported only here, and only when it is used."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from generalist.archive import _disk
from generalist.archive._folder import ScopeFolder, StoredFile
from generalist.archive._search import text
from generalist.archive._summary import summarise
from generalist.core import StorageError, sanitise
from generalist.core._internal import Match
from generalist.host.locks import locked

if TYPE_CHECKING:
    from generalist.archive._search.index import SearchIndex

_MOST_MATCHES = 50
_LONGEST_QUERY = 10_000


class ConversationSearch:
    """Finds the conversations of a scope that hold all the words of a query.

    Every method blocks. Processes take turns at the index under a lock, so whichever has it may
    delete a damaged index and build it again.
    """

    def __init__(self, folder: ScopeFolder) -> None:
        self._folder = folder
        self._path = folder.path / "index.sqlite"
        self._lock = folder.path / "index.lock"

    def find(self, query: str, warn: Callable[[str], None]) -> list[Match]:
        if len(query) > _LONGEST_QUERY:
            raise StorageError(f"A search can be {_LONGEST_QUERY:,} characters at most.")
        wanted = text.words(sanitise(query))
        with _disk.explained("search", self._folder.path):
            if not wanted or not self._folder.path.exists():
                return []
            with locked(self._lock):
                found, problems = self._index.find(text.expression(wanted), _MOST_MATCHES)
        for problem in problems:
            warn(f"Not searched: {problem}")
        scope = self._folder.scope
        return [Match(summarise(item, scope), text.snippet(said, wanted)) for item, said in found]

    def forget(self, item: StoredFile) -> None:
        if self._path.exists():
            with locked(self._lock):
                self._index.forget(item)

    @cached_property
    def _index(self) -> "SearchIndex":
        from generalist.archive._search.index import SearchIndex

        return SearchIndex(self._path, self._folder)
