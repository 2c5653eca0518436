"""When a schedule is due. DBOS also uses croniter to wake a worker, so the two agree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterBadDateError, croniter

from generalist.core import ConfigError
from generalist.core._internal import one_line

_LONGEST = 400
_FIELD_SPANS = (60, 24, 31, 12, 7)  # minute, hour, day, month, weekday
_NAMED = ("@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually")
# croniter draws R afresh at each reading, so no two processes would agree on the time.
_RANDOM = re.compile(r"(?<![a-z])r(?![a-z])")
_FORM = (
    'Give five fields (minute, hour, day, month, weekday), as in "30 9 * * mon-fri", '
    "or @hourly, @daily, @weekly, @monthly or @yearly."
)


@dataclass(frozen=True, slots=True)
class Timetable:
    """A cron expression, and the IANA time zone whose clocks it goes by."""

    expression: str
    zone: str

    @classmethod
    def read(cls, expression: str, zone: str | None = None) -> "Timetable":
        """With no `zone`, this machine's. Raises `ConfigError`."""
        plain = " ".join(expression.lower().split())
        shown = repr(one_line(expression, 60))
        if not _is_valid(plain):
            raise ConfigError(f"{shown} is not a schedule. {_FORM}")
        made = cls(plain, _machine_zone() if zone is None else _known_zone(zone))
        if next(made.after(datetime.now(UTC)), None) is None:
            raise ConfigError(f"The schedule {shown} would never run: there is no such date.")
        return made

    def after(self, moment: datetime) -> Iterator[datetime]:
        """Each time that it is due after `moment`.

        They are in UTC, because Python compares two times of one zone by their wall clocks, which
        is wrong in the hour that repeats.
        """
        ticks = croniter(self.expression, moment.astimezone(ZoneInfo(self.zone)))
        is_hourly = ticks.expanded[1] == ["*"]
        while True:
            try:
                tick = ticks.get_next(datetime).astimezone(UTC)
            except CroniterBadDateError:
                return
            # When clocks go back, croniter gives 02:30 twice. `fold` marks the second.
            if is_hourly or not tick.astimezone(ZoneInfo(self.zone)).fold:
                yield tick

    def latest(self, since: datetime, now: datetime) -> datetime | None:
        """The last time that it was due after `since`, up to and with `now`."""
        reach = timedelta(minutes=1)
        while True:  # Looking back in growing steps keeps a year of missed minutes cheap.
            start = max(since, now - reach)
            found = None
            for tick in self.after(start):
                if tick > now:
                    break
                found = tick
            if found or start == since:
                return found
            reach *= 4


def _is_valid(expression: str) -> bool:
    if len(expression) > _LONGEST or not expression.isascii() or _RANDOM.search(expression):
        return False
    fields = expression.split()
    if len(fields) != len(_FIELD_SPANS):
        return expression in _NAMED
    for field, span in zip(fields, _FIELD_SPANS, strict=True):
        # `*/90` looks like every 90 minutes, and would run every 60.
        if any(int(step) > span for step in re.findall(r"/(\d+)", field)):
            return False
    return bool(croniter.is_valid(expression))


def _known_zone(name: str) -> str:
    zones = {zone.lower(): zone for zone in available_timezones() - {"localtime", "Factory"}}
    wanted = "_".join(name.lower().split())[:60]
    if wanted in zones:
        return zones[wanted]
    near = [key for key in sorted(zones) if key.endswith(f"/{wanted}")]
    near += get_close_matches(wanted, zones, 1, 0.8)
    remedy = f"Did you mean {zones[near[0]]}?" if near else "Give a name such as Europe/Paris."
    raise ConfigError(f"There is no time zone {one_line(name, 60)!r}. {remedy}")


def _machine_zone() -> str:
    from tzlocal import get_localzone_name

    try:
        return _known_zone(get_localzone_name() or "UTC")
    except (LookupError, ValueError, OSError, ConfigError):
        raise ConfigError(
            "This machine's time zone has no IANA name. Give a timezone, such as Europe/Paris."
        ) from None
