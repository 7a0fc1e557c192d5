"""api.weather.gov's observations: a GeoJSON collection, or one feature."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, ClassVar

import msgspec
import polars as pl

from stream_detector.core.records import ELEVATION, ENTITY, QUALITY_SUFFIX, TIME, TIME_TYPE
from stream_detector.formats.base import Origin
from stream_detector.formats.noaa.documents import DocumentFormat
from stream_detector.formats.noaa.weather import CARRIED, METRES_A_SECOND_PER_KNOT, SCORED

_KEYS = {
    "air_temperature": "temperature",
    "dew_point": "dewpoint",
    "pressure": "seaLevelPressure",
    "altimeter": "barometricPressure",  # Despite its name, it is not the pressure at the station.
    "wind_speed": "windSpeed",
    "wind_direction": "windDirection",
    "wind_gust": "windGust",
    "relative_humidity": "relativeHumidity",
    "visibility": "visibility",
    "precipitation": "precipitationLastHour",
}
# The service has changed its units before. For each of ours: its codes, each with a factor and an offset.
_CONVERSIONS: dict[str, dict[str, tuple[float, float]]] = {
    "°C": {"degC": (1, 0), "Cel": (1, 0), "degF": (5 / 9, -160 / 9), "K": (1, -273.15)},
    "hPa": {"Pa": (0.01, 0), "hPa": (1, 0)},
    "m/s": {"km_h-1": (1 / 3.6, 0), "m_s-1": (1, 0), "kt": (METRES_A_SECOND_PER_KNOT, 0)},
    "°": {"degree_(angle)": (1, 0), "degrees_true": (1, 0)},
    "%": {"percent": (1, 0)},
    "m": {"m": (1, 0), "km": (1000, 0)},
    "mm": {"mm": (1, 0), "cm": (10, 0), "m": (1000, 0)},
}
_UNITS = {attribute.name: attribute.unit for attribute in SCORED + CARRIED}


class _Quantity(msgspec.Struct, rename="camel", gc=False):
    value: float | None = None
    unit_code: str = ""
    quality_control: str | None = None


_Properties: Any = msgspec.defstruct(
    "Properties",
    [
        ("timestamp", Annotated[datetime, msgspec.Meta(tz=True)]),
        ("station", Annotated[str, msgspec.Meta(pattern="[^/]$")]),  # An address that ends in the id.
        (ELEVATION, _Quantity | None, None),
        *((key, _Quantity | None, None) for key in _KEYS.values()),
    ],
    gc=False,
)


class _Point(msgspec.Struct, gc=False):
    coordinates: tuple[float | None, ...] = ()


class _Feature(msgspec.Struct, gc=False):
    properties: _Properties
    geometry: _Point | None = None


class _Collection(msgspec.Struct):
    features: list[msgspec.Raw] | None = None


class Nws(DocumentFormat):
    name = "nws"
    schema: ClassVar = {
        ENTITY: pl.String,
        TIME: TIME_TYPE,
        **dict.fromkeys(["longitude", "latitude", ELEVATION, *_KEYS], pl.Float64),
        **{name + QUALITY_SUFFIX: pl.String for name in _KEYS},
    }

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        is_geojson = origin.head.lstrip().startswith("{") and re.search(r'"type"\s*:\s*"Feature', origin.head)
        is_empty = re.search(r'"features"\s*:\s*\[\s*\]', origin.head)
        return bool(is_geojson and (is_empty or ('"unitCode"' in origin.head and '"timestamp"' in origin.head)))

    def _items(self, document: bytes) -> Iterable[msgspec.Raw]:
        features = msgspec.json.decode(document, type=_Collection).features
        return [msgspec.Raw(document)] if features is None else features

    def _row(self, item: msgspec.Raw) -> tuple[Any, ...]:
        feature = msgspec.json.decode(item, type=_Feature)
        time, station, height, *quantities = msgspec.structs.astuple(feature.properties)
        longitude, latitude, *_ = (*(feature.geometry or _Point()).coordinates, None, None)
        position = longitude, latitude, height.value if height and height.unit_code.endswith(":m") else None
        codes = [each and each.quality_control and each.quality_control.removeprefix("qc:") for each in quantities]
        return station.rpartition("/")[2], time, *position, *map(_converted, _KEYS, quantities), *codes


def _converted(name: str, quantity: _Quantity | None) -> float | None:
    if quantity is None or quantity.value is None:
        return None
    conversion = _CONVERSIONS[_UNITS[name]].get(quantity.unit_code.rpartition(":")[2])
    if conversion is None:
        raise ValueError(f"{_KEYS[name]} has the unknown unit '{quantity.unit_code}'")
    factor, offset = conversion
    return quantity.value * factor + offset
