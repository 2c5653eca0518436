"""The `weather` tool."""

from typing import Annotated, Any, Literal

from generalist.core import ToolError
from generalist.core._internal import Limits, lazy_regex
from generalist.tools._remote.web.client import JsonService
from generalist.tools._remote.web.labels import labelled_data, quoted
from generalist.tools._remote.web.searching import Query

_COORDINATES = lazy_regex(r"(-?\d+(?:\.\d+)?) *, *(-?\d+(?:\.\d+)?)")
_REGIONS = ("admin2", "admin1", "country", "country_code")
_ALIASES = {"uk": "gb", "usa": "us"}
_CURRENT = {
    "temperature_2m": "temperature",
    "apparent_temperature": "feels_like",
    "relative_humidity_2m": "humidity",
    "precipitation": "precipitation",
    "wind_speed_10m": "wind",
}
_DAILY = {
    "temperature_2m_min": "low",
    "temperature_2m_max": "high",
    "precipitation_sum": "precipitation",
    "precipitation_probability_max": "precipitation_chance",
}
_IMPERIAL = {
    "temperature_unit": "fahrenheit",
    "wind_speed_unit": "mph",
    "precipitation_unit": "inch",
}
_WMO_CODES = {
    0: "clear", 1: "mainly clear", 2: "partly cloudy", 3: "overcast", 45: "fog",
    48: "freezing fog", 51: "light drizzle", 53: "drizzle", 55: "dense drizzle",
    56: "light freezing drizzle", 57: "freezing drizzle", 61: "light rain", 63: "rain",
    65: "heavy rain", 66: "light freezing rain", 67: "freezing rain", 71: "light snow",
    73: "snow", 75: "heavy snow", 77: "snow grains", 80: "light showers", 81: "showers",
    82: "violent showers", 85: "snow showers", 86: "heavy snow showers", 95: "thunderstorm",
    96: "thunderstorm with hail", 99: "thunderstorm with heavy hail",
}  # fmt: skip


class Weather:
    """The `weather` tool, on Open-Meteo. `forecasts` and `places` replace its two addresses."""

    def __init__(self, forecasts: str | None, places: str | None) -> None:
        self._forecasts = JsonService("Open-Meteo", forecasts or "https://api.open-meteo.com")
        self._places = JsonService("Open-Meteo", places or "https://geocoding-api.open-meteo.com")

    async def weather(
        self,
        place: Query,
        days: Annotated[int, Limits(ge=1, le=16)] = 3,
        units: Literal["metric", "imperial"] = "metric",
    ) -> dict[str, Any]:
        """Get the weather now, and the forecast. Returns {place, units, current, daily, credit}.

        `place` is like "Paris", "Paris, Texas" or "48.85, 2.35". Times are local to it.
        """
        with self._forecasts.reading():
            name, latitude, longitude = await self._locate(place.strip())
            reply = await self._forecasts.get(
                "/v1/forecast",
                latitude=latitude,
                longitude=longitude,
                current=",".join([*_CURRENT, "weather_code"]),
                daily=",".join([*_DAILY, "weather_code"]),
                forecast_days=days,
                timezone="auto",
                **(_IMPERIAL if units == "imperial" else {}),
            )
            columns = reply["daily"]
            by_day = zip(*columns.values(), strict=True)
            rows = [dict(zip(columns, values, strict=True)) for values in by_day]
            symbols = reply.get("current_units", {}) | reply.get("daily_units", {})
            return labelled_data(
                place=name,
                units={ours: symbols.get(theirs) for theirs, ours in (_CURRENT | _DAILY).items()},
                current=_conditions(reply["current"], _CURRENT),
                daily=[_conditions(row, _DAILY) for row in rows],
                credit="Weather data by Open-Meteo.com (CC BY 4.0)",
            )

    async def _locate(self, place: str) -> tuple[str, float, float]:
        if pair := _COORDINATES.fullmatch(place):
            return place, float(pair[1]), float(pair[2])
        name, *parts = (part.strip() for part in place.split(","))
        regions = [part for part in parts if part]
        # The service takes one region and no county, so the regions are first matched here.
        found = await self._search(name)
        best = _first_in(found, regions)
        if best is None and regions:
            # It knows short forms such as "OR", and finds places too small for the first search.
            best = _first_in(await self._search(f"{name}, {regions[0]}"), regions[1:])
        if best:
            # A coordinate of zero, such as Greenwich's longitude, is left out of the reply.
            return _full_name(best), best.get("latitude", 0), best.get("longitude", 0)
        message = (
            f"No place matches {place!r}. Spell out its region, or give 'latitude, longitude'."
        )
        if found:
            nearest = "; ".join(map(_full_name, found[:5]))
            message += f" There are: {quoted(nearest)}."
        raise ToolError(message)

    async def _search(self, name: str) -> list[dict[str, Any]]:
        reply = await self._places.get("/v1/search", name=name, count=100)
        return list(reply.get("results", []))


def _first_in(places: list[dict[str, Any]], regions: list[str]) -> dict[str, Any] | None:
    return next((place for place in places if all(_is_in(place, each) for each in regions)), None)


def _is_in(place: dict[str, Any], region: str) -> bool:
    wanted = _ALIASES.get(region.casefold(), region.casefold())
    return any(str(place.get(key, "")).casefold() == wanted for key in _REGIONS)


def _full_name(place: dict[str, Any]) -> str:
    return ", ".join(place[key] for key in ("name", "admin1", "country") if place.get(key))


def _conditions(values: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    conditions = _WMO_CODES.get(values["weather_code"], "unknown")
    measured = {ours: values.get(theirs) for theirs, ours in names.items()}
    return {"time": values["time"], "conditions": conditions, **measured}
