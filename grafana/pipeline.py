"""Is the pipeline itself well?"""

from grafana import parts
from grafana.parts import increase, lines, number, quantile, rate, series
from stream_detector.core.metrics import catalogue

_INGEST, _REDUCER, _PRODUCER = (f'stage="{stage}"' for stage in ("ingest", "reducer", "producer"))
_STEADY = 'stage!~"trainer|producer|up"'
_SEEN = f"0 * max by (stage) (max_over_time({series(catalogue.READY, _STEADY)}[1d]))"
_READY = f"max by (stage) ({series(catalogue.READY, _STEADY)}) or {_SEEN}"
_LAG, _STALL = series(catalogue.LAG), series(catalogue.STALL, 'stage!="trainer"')

PIPELINE = parts.board(
    "Pipeline",
    __doc__,
    [parts.variable("pipeline", catalogue.READY.name)],
    {
        "Now": [
            number("Stages down", "Stages with no ready worker.", f"sum(1 - ({_READY}))", alarm=(1, "red")),
            number("Records a second", "Accepted by ingest.", rate(catalogue.RECORDS, "pipeline", _INGEST)),
            number(
                "Latency",
                "The 95th percentile, from entering Kafka to the committed label.",
                quantile(0.95, catalogue.LATENCY, "pipeline", _REDUCER),
                "s",
                (60, "red"),
            ).no_value("idle"),
            number(
                "Longest stall", "How long a partition's messages have waited.", f"max({_STALL})", "s", (120, "red")
            ),
            number("Rejects", "In this time range.", increase(catalogue.REJECTS, "pipeline"), alarm=(1, "orange")),
            number("Shards warming", "Not scoring yet.", f"sum({series(catalogue.WARMING)})", alarm=(1, "blue")),
        ],
        "In: producers and ingest": [
            lines(
                "Rate",
                "Records a second: sent, accepted and labelled.",
                {"{{stage}}": rate(catalogue.RECORDS, "stage")},
            ),
            lines(
                "Rejects",
                "A second. `stream-detector tail rejected` shows each with its cause.",
                {"{{stage}}": rate(catalogue.REJECTS, "stage") + " > 0"},
            ).no_value("none"),
            lines(
                "Freshness",
                "Time since the last record came, and since each NOAA service answered.",
                {
                    "last record": f"time() - max({series(catalogue.LAST_RECORD, _INGEST)})",
                    "{{service}}": f"time() - max by (service) ({series(catalogue.FEED_ANSWERED, _PRODUCER)} > 0)",
                },
                "s",
            ),
        ],
        "Through: the stages": [
            lines(
                "Lag",
                "Kafka offsets waiting. A message may hold many records.",
                {"{{stage}}": f"sum by (stage) ({_LAG})"},
            ),
            lines(
                "Latency by stage",
                "The 95th percentile, from entering Kafka to each stage's commit.",
                {"{{stage}}": quantile(0.95, catalogue.LATENCY, "stage", _STEADY)},
                "s",
            ),
            lines(
                "Stalls",
                "How long messages have waited while none was consumed.",
                {"{{topic}}[{{partition}}]": f"topk(10, max by (topic, partition) ({_STALL}))"},
                "s",
            ),
        ],
        "Out: labels": [
            lines("Labels", "Records a second.", {"{{label}}": rate(catalogue.LABELS, "label")}),
            lines(
                "Scores",
                "Higher is worse.",
                {
                    name: quantile(share, catalogue.SCORES, "pipeline")
                    for name, share in (("median", 0.5), ("99%", 0.99))
                },
            ),
            lines(
                "Entities",
                "Stations remembered, and those forgotten each hour to stay within --max-entities.",
                {
                    "remembered": f"sum({series(catalogue.ENTITIES)})",
                    "evicted": rate(catalogue.EVICTED, "pipeline") + " * 3600",
                },
            ),
        ],
        "Workers": [
            parts.timeline(
                "Ready",
                "Whether the stage has a ready worker.",
                {"{{stage}}": _READY},
                {0: ("no", "red"), 1: ("yes", "green")},
            ),
            lines(
                "Restores",
                "Tasks taken on since each worker started. `lost` means that a new warm-up began.",
                {"{{stage}} {{outcome}}": f"sum by (stage, outcome) ({series(catalogue.RESTORES)}) > 0"},
            ),
            lines(
                "Restore time",
                "Of the latest restore, with its replay.",
                {"{{stage}}": f"max by (stage) ({series(catalogue.RESTORE_TIME)})"},
                "s",
            ),
            lines("Processor", "Share of one core.", {"{{stage}}": rate(catalogue.CPU, "stage")}, "percentunit", 12),
            lines("Memory", "Resident.", {"{{stage}}": f"sum by (stage) ({series(catalogue.MEMORY)})"}, "bytes", 12),
        ],
    },
)
