"""How the workers of one PostgreSQL store know which of them are alive.

Each holds an advisory lock, which the server lets go when that worker's connection ends.
"""

import time
from hashlib import blake2b

import sqlalchemy as sa

# A machine that vanishes closes no connection. With these, the server notices in about a minute.
_KEEPALIVES = {"tcp_keepalives_idle": 30, "tcp_keepalives_interval": 10, "tcp_keepalives_count": 3}
# A live worker whose connection broke has its lock again well within this.
_GRACE_SECONDS = 10


class Presence:
    def __init__(self, engine: sa.Engine, worker: str) -> None:
        self._engine = engine
        self._worker = worker
        self._connection: sa.Connection | None = None
        self._missing_since: dict[str, float] = {}

    def renew(self) -> None:
        """Take this worker's lock, again if the connection was lost."""
        try:
            if self._connection:
                self._connection.execute(sa.select(1))
                return
            self._connection = self._engine.connect()
            self._connection.execution_options(isolation_level="AUTOCOMMIT")
            for name, value in _KEEPALIVES.items():
                self._connection.execute(sa.select(sa.func.set_config(name, str(value), False)))
            self._call("pg_advisory_lock", self._worker)
        except sa.exc.SQLAlchemyError:
            self.close()
            raise

    def dead_among(self, others: set[str]) -> set[str]:
        """Those that have been without their lock at every look for a while."""
        now = time.monotonic()
        missing = filter(self._is_missing, others)
        self._missing_since = {other: self._missing_since.get(other, now) for other in missing}
        return {
            other for other, since in self._missing_since.items() if now - since > _GRACE_SECONDS
        }

    def _is_missing(self, other: str) -> bool:
        # Shared, so that two who look at once do not take each other for the one they seek.
        if is_free := self._call("pg_try_advisory_lock_shared", other):
            self._call("pg_advisory_unlock_shared", other)
        return is_free

    def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            self._missing_since = {}
            connection.invalidate()  # Back in the pool, it would keep its lock.
            connection.close()

    def _call(self, function: str, worker: str) -> bool:
        assert self._connection
        key = int.from_bytes(blake2b(worker.encode(), digest_size=8).digest(), signed=True)
        call = getattr(sa.func, function)(sa.cast(key, sa.BigInteger))
        return bool(self._connection.scalar(sa.select(call)))
