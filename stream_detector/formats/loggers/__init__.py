"""What data loggers, time series databases and water agencies write."""

from stream_detector.formats.loggers.annotated_csv import AnnotatedCsv
from stream_detector.formats.loggers.hobo import Hobo
from stream_detector.formats.loggers.home_assistant import HomeAssistant
from stream_detector.formats.loggers.line_protocol import LineProtocol
from stream_detector.formats.loggers.rdb import Rdb
from stream_detector.formats.loggers.telegraf import Telegraf
from stream_detector.formats.loggers.toa5 import Toa5

FORMATS = (Toa5, Hobo, HomeAssistant, Rdb, AnnotatedCsv, LineProtocol, Telegraf)
