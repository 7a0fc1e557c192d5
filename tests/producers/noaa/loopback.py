"""A loopback server that plays NOAA's three services, and a producer that needs no broker."""

import gzip
import json
import threading
import zlib
from collections import defaultdict
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from producers.noaa import live_sources
from stream_detector.core import codec
from stream_detector.core.records import Pause, Records, Reject
from stream_detector.settings.live import LiveSettings

NOW = 1_780_002_000  # On the hour.
HOUR = 3600
HTML = b"<!DOCTYPE html>\n<html><body><h1>Down for maintenance</h1></body></html>"


class FakeClock:
    def __init__(self):
        self.time = float(NOW)

    def now(self):
        return self.time

    def sleep_until(self, moment):
        self.time = max(self.time, moment)


class Reply(NamedTuple):
    status: int = 200
    body: bytes = b""
    headers: tuple = ()


class Request(NamedTuple):
    time: float
    path: str
    query: dict
    headers: dict
    status: int

    @property
    def subject(self):
        return self.path + self.query.get("ids", "")


class Loopback(ThreadingHTTPServer):
    """Serves `readings`. A request that `trouble` answers gets that answer instead."""

    addresses: ClassVar[set] = set()

    def __init__(self, clock):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.clock = clock
        self.readings = defaultdict(dict)  # Station, then time: air temperature and dew point.
        self.requests = []
        self.trouble = lambda path, query: None
        self.headers = ()
        self.page_size = 500
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = self.link_url = f"http://{self.address}"

    def __enter__(self):
        self.addresses.add(self.address)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.addresses.discard(self.address)
        self.shutdown()
        self.server_close()

    def observe(self, station, *hours, air=10.0, dew=5.0):
        self.readings[station] |= {NOW + round(hour * HOUR): (air, dew) for hour in hours}

    def fail(self, word, reply):
        """Give the reply to every request whose path or stations hold the word."""
        self.trouble = lambda path, query: reply if word in path + query.get("ids", "") else None

    def answer(self, path, query):
        match path.strip("/").split("/"):
            case ["data", "latest_obs", "latest_obs.txt"]:
                return self._ndbc_latest()
            case ["data", "realtime2", name] if name.removesuffix(".txt") in self.readings:
                return self._ndbc_station(name.removesuffix(".txt"))
            case ["stations", station, "observations"] if station in self.readings:
                return self._nws(station, query)
            case ["api", "data", "metar"]:
                return self._metar(query)
            case ["data", "cache", "metars.cache.csv.gz"]:
                return self._metar_cache()
        return Reply(404, HTML)

    def _newest_first(self, *stations):
        rows = [(station, time, *pair) for station in stations for time, pair in self.readings.get(station, {}).items()]
        return sorted(rows, key=lambda row: -row[1])

    def _latest(self):
        return [self._newest_first(station)[0] for station, readings in self.readings.items() if readings]

    def _ndbc_station(self, station):
        lines = [_ndbc_line(*row[1:]) for row in self._newest_first(station)]
        return Reply(body="\n".join(["#YY  MM DD hh mm WSPD ATMP DEWP PTDY TIDE", *lines]).encode())

    def _ndbc_latest(self):
        lines = [f"{station} 31.76 -74.94 {_ndbc_line(*rest)}" for station, *rest in self._latest()]
        return Reply(body="\n".join(["#STN LAT LON YYYY MM DD hh mm WSPD ATMP DEWP PTDY TIDE", *lines]).encode())

    def _nws(self, station, query):
        start, cursor = _seconds(query.get("start"), 0), float(query.get("cursor", "inf"))
        rows = [row for row in self._newest_first(station) if start <= row[1] < cursor][: self.page_size]
        features = [
            {
                "type": "Feature",
                "geometry": {"coordinates": [-74.94, 31.76]},
                "properties": {
                    "station": f"{self.url}/stations/{station}",
                    "timestamp": _text(time),
                    "temperature": {"unitCode": "wmoUnit:degC", "value": air},
                    "dewpoint": {"unitCode": "wmoUnit:degC", "value": dew},
                },
            }
            for _, time, air, dew in rows
        ]
        link = f"{self.link_url}/stations/{station}/observations?cursor={rows[-1][1] if rows else 0}"
        page = {"type": "FeatureCollection", "features": features, "pagination": {"next": link}}
        return Reply(body=json.dumps(page).encode())

    def _metar(self, query):
        end = _seconds(query.get("date"), float("inf"))
        start = min(end, self.clock.now()) - float(query["hours"]) * HOUR
        reports = [
            {"icaoId": station, "obsTime": time, "temp": air, "dewp": dew, "lat": 31.76, "lon": -74.94}
            for station, time, air, dew in self._newest_first(*query["ids"].split(","))
            if start <= time <= end
        ]
        return Reply(body=json.dumps(reports[:400]).encode()) if reports else Reply(204)

    def _metar_cache(self):
        header = "station_id,observation_time,latitude,longitude,temp_c,dewpoint_c,wind_speed_kt"
        lines = [f"{id},{_text(time)},31.76,-74.94,{air or ''},{dew or ''}," for id, time, air, dew in self._latest()]
        return Reply(body=gzip.compress("\n".join([header, *lines]).encode(), mtime=0))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        reply = server.trouble(url.path, query)
        if reply is None:
            reply = server.answer(url.path, query)
            tag = f'"{zlib.crc32(reply.body)}"'
            unchanged = reply.status == 200 and self.headers["If-None-Match"] == tag
            reply = Reply(304) if unchanged else reply._replace(headers=(("ETag", tag), *server.headers))
        server.requests.append(Request(server.clock.now(), url.path, query, dict(self.headers), reply.status))
        if reply.status:  # Or else hang up.
            self.send_response(reply.status)
            for name, value in ({"Content-Length": len(reply.body)} | dict(reply.headers)).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *arguments):
        pass


class Producer:
    """Runs a source round by round, and keeps its position as the bus does."""

    def __init__(self, server, clock):
        self._server, self._clock, self._steps = server, clock, None
        self.position, self.steps = None, []

    def start(self, *arguments, ignore=(), **settings):
        self.stop()
        urls = dict.fromkeys(["ndbc_url", "nws_url", "metar_url"], self._server.url)
        (self.source,) = live_sources(arguments, LiveSettings(**urls, **settings), ignore, self._clock)
        self._steps = self.source.steps(self.position and codec.decode(self.position, self.source.position_type))
        return self

    def stop(self):
        if self._steps:
            self._steps.close()

    def step(self):
        step = next(self._steps)
        self.position = codec.encode(step.position)
        self.steps.append(step.items)
        return step.items

    def poll(self):
        """The readings sent up to the next pause: station, hour, air temperature and dew point."""
        items = []
        while not (items and isinstance(items[-1], Pause)):
            items += self.step()
        return readings_of(items)

    @property
    def rejects(self):
        return [item for items in self.steps for item in items if isinstance(item, Reject)]


def readings_of(items):
    return [
        (station, (time.timestamp() - NOW) / HOUR, air, dew)
        for item in items
        if isinstance(item, Records)
        for station, time, air, dew in item.table["entity", "time", "air_temperature", "dew_point"].iter_rows()
    ]


def _ndbc_line(time, air, dew):
    return f"{datetime.fromtimestamp(time, UTC):%Y %m %d %H %M} MM {air or 'MM'} {dew or 'MM'} MM MM"


def _text(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


def _seconds(text, default):
    return datetime.fromisoformat(text).timestamp() if text else default
