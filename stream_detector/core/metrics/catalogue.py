"""Every metric. Each also has the labels `pipeline`, `stage` and `worker`.

The manual sends users here. A metric is given by its name, its labels and its meaning. Names that end in `_total` are
counters, those with buckets are histograms, and the rest are gauges.
"""

from stream_detector.core.metrics.samples import Metric

PREFIX = "stream_detector_"
METRICS: dict[str, Metric] = {}


def _metric(name: str, labels: str, meaning: str, buckets: tuple[float, ...] = (), prefix: str = PREFIX) -> Metric:
    metric = METRICS[prefix + name] = Metric(
        prefix + name,
        "histogram" if buckets else "counter" if name.endswith("_total") else "gauge",
        tuple(labels.split()),
        meaning,
        buckets,
    )
    return metric


# Every process.
READY = _metric("ready", "", "1 if the process has reached Kafka and, if a worker, is in its group and restored.")
CPU = _metric("process_cpu_seconds_total", "", "Processor time used.", prefix="")
MEMORY = _metric("process_resident_memory_bytes", "", "Memory in use, on Linux.", prefix="")
REJECTS = _metric("rejects_total", "", "Lines, messages and frames sent to the rejected topic.")
RESTARTS = _metric("restarts_total", "child", "Times that `up` has restarted a stage's worker.")

# Every worker.
TASKS = _metric("tasks", "", "Shards, or groups of a shard, that the worker owns.")
COMMITS = _metric("commits_total", "", "Tasks' shares of committed transactions.")
LATENCY = _metric(
    "latency_seconds",
    "",
    "From the oldest record of a commit entering Kafka to that commit. At the reducer this is end to end.",
    (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800),
)
LAG = _metric("lag_messages", "topic partition", "Offsets not yet consumed. One message may hold many records.")
STALL = _metric("stalled_seconds", "topic partition", "How long messages have waited while none was consumed.")
RESTORES = _metric("restores_total", "outcome", "Tasks taken on: `restored` (or new), or with their state `lost`.")
RESTORE_TIME = _metric("restore_duration_seconds", "", "How long the latest restore took, with its replay.")

# Ingest, the classifier and the trainer. Unlike other metrics of a shard, this starts from 0 with its process.
REJECTING = _metric("rejecting", "shard", "1 while the stage rejects all the records that it gets.")

# Ingest and the reducer.
UNJUDGED = _metric("unjudged_ratio", "shard cause", "Share of the latest records: rejected, evicted, warming or empty.")

# Producers and ingest.
RECORDS = _metric("records_total", "", "Records that were sent, accepted, or labelled.")
LAST_RECORD = _metric("last_record_timestamp_seconds", "feed", "When records were last sent or accepted.")
FEED_ANSWERED = _metric("feed_answered_timestamp_seconds", "service", "When a NOAA service last answered; else 0.")
FEED_OBSERVED = _metric("feed_observed_timestamp_seconds", "service", "The time of its newest observation.")
FEED_FAILING = _metric("feed_failing_requests", "service", "Stations, or lists of them, whose last poll failed.")
OVERDUE = _metric("overdue_seconds", "", "How long no record has come, once that is far longer than usual; else 0.")
MISSING = _metric("missing_values_total", "attribute", "Values that a record lacks and its entity's like records had.")
ENTITIES = _metric("entities", "shard", "Stations whose history is remembered.")
EVICTED = _metric("evicted_entities_total", "shard", "Stations forgotten to stay within --max-entities.")

# The reducer. An incident's cause is weather, sensor or unknown.
LABELS = _metric("labels_total", "label", "Records by label: warming, normal, boundary or outlier.")
SCORES = _metric("score", "", "Records' scores.", (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 12))
WARMING = _metric("warming", "shard", "1 while the shard's records get no score for lack of history.")
INCIDENTS = _metric("incidents_total", "type", "Incidents opened.")
OPEN_INCIDENTS = _metric("open_incidents", "shard type severity cause", "Incidents open now.")
_INCIDENT = "station attribute kind cause"
INCIDENT_SEVERITY = _metric("incident_severity", _INCIDENT, "0 closed, 1 info, 2 warning, 3 critical.")
INCIDENT_START = _metric("incident_start_timestamp_seconds", _INCIDENT, "Its first record's own time.")
INCIDENT_VALUE = _metric("incident_value", _INCIDENT, "Its worst value.")
INCIDENT_LOW = _metric("incident_usual_low", _INCIDENT, "The least value that was usual then.")
INCIDENT_HIGH = _metric("incident_usual_high", _INCIDENT, "The greatest value that was usual then.")
INCIDENT_INFO = _metric("incident_info", f"{_INCIDENT} id", "1 while it is critical, with its id.")
STATION_STATE = _metric("station_state", "station", "-1 warming, 0 well, 1 info, 2 warning, 3 critical, 4 silent.")
STATION_SCORE = _metric("station_score", "station", "The score of its latest record.")
STATION_LATITUDE = _metric("station_latitude_degrees", "station", "Where it last was, if its records tell.")
STATION_LONGITUDE = _metric("station_longitude_degrees", "station", "Where it last was, if its records tell.")
READING = _metric("station_reading", "station attribute", "Its latest value, in the attribute's unit.")
READING_LOW = _metric("station_usual_low", "station attribute", "The least value that was usual for that reading.")
READING_HIGH = _metric("station_usual_high", "station attribute", "The greatest value that was usual for it.")
UNLISTED = _metric("unlisted_stations", "", "Stations that have no series, because of the limit on series.")

# The rest of the reducer's and ingest's are only for `status`, and so not among METRICS.
CRITICAL = Metric("critical", "gauge", ("id", "station", "type", "reason"), "When an open critical incident began.")
# Unlike OVERDUE, these two come from the reducer's state, and so outlive a restart.
SILENT_SINCE = Metric("silent_since", "gauge", ("shard",), "When a shard's live feed fell silent; 0 while it goes on.")
INTERVAL = Metric("interval", "gauge", ("shard",), "The usual seconds between a live entity's records.")
GAPS_KNOWN = Metric("gaps_known", "gauge", (), "1 once ingest has learned the gaps that OVERDUE goes by.")
WEATHER = Metric("weather", "gauge", ("shard", "attribute"), "When the first open incident of weather in it began.")
NOTE = Metric("note", "gauge", ("text",), "When a stage last gave that note.")

# The reducer and the classifier. The severities high, medium and low are an alert's 73, 47 and 21.
ALERTS = _metric("ids_alerts_total", "class severity", "IDS alerts. A flood is one, however often it is updated.")
ALERTED_FLOWS = _metric("ids_flows_total", "class severity", "Flows that those alerts stand for.")
LAST_ALERT = _metric("ids_last_alert_timestamp_seconds", "class severity", "When one was last raised or updated.")
_FLOOD = "source destination class severity reason"
FLOOD_FLOWS = _metric("ids_source_flows", _FLOOD, "Flows in a source's latest alert of a class.")
FLOOD_TIME = _metric("ids_source_alert_timestamp_seconds", _FLOOD, "When that alert was last raised or updated.")
FLOOD_INFO = _metric("ids_alert_info", "source class id", "1 for each of those alerts that is high, with its id.")
HOST_RISK = _metric(
    "ids_host_risk", "host class", "An inside host's points for its worst alert of a class. They halve in a day."
)

# The classifier.
VERDICTS = _metric("verdicts_total", "shard verdict", "Flows classified: benign, suspicious or attack.")
UNFAMILIAR = _metric("model_unfamiliar_share", "shard", "The share of recent flows that is unlike those of training.")
MODEL = _metric("model_info", "version", "1 for the model in force.")
MODEL_TIME = _metric("model_published_timestamp_seconds", "", "When it was published.")
MODEL_F = _metric("model_f_measure", "", "Its mean F-measure over the classes, on held-out flows.")
MODEL_CLASS_F = _metric("model_class_f_measure", "class", "Each class's F-measure, on held-out flows.")
MODEL_MASK = _metric("model_mask", "feature", "1 for a feature that the search kept, and 0 for one that it dropped.")

# The notifier.
NOTIFICATIONS = _metric("notifications_total", "destination", "Messages that a destination took.")
NOTIFY_FAILURES = _metric("notification_failures", "destination", "Tries in a row that it did not take.")

# The trainer.
TRAINED = _metric("trained_timestamp_seconds", "", "When a model was last trained, whether or not it won.")
NEW_LABELS = _metric("new_labels", "", "Labelled flows and corrections that have come since.")
DRIFT = _metric("model_drifted", "", "1 if the model's errors on labelled flows have risen.")
