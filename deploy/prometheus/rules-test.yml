# promtool test rules deploy/prometheus/rules-test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: A critical incident pages with its station, and a lesser one does not
    interval: 1m
    input_series:
      - series: 'stream_detector_incident_severity{pipeline="p", station="KBFI", attribute="pressure", kind="stuck"}'
        values: 2x4 3x4 0x4
      - series: 'stream_detector_incident_value{pipeline="p", station="KBFI", attribute="pressure", kind="stuck"}'
        values: 1013.2x12
      - series: 'stream_detector_incident_usual_low{pipeline="p", station="KBFI", attribute="pressure", kind="stuck"}'
        values: 1001.25001x12
      - series: 'stream_detector_incident_usual_high{pipeline="p", station="KBFI", attribute="pressure", kind="stuck"}'
        values: 1009x12
      - series: 'stream_detector_incident_info{pipeline="p", station="KBFI", attribute="pressure", kind="stuck", cause="sensor", id="3fa2"}'
        values: 1x12
      - series: 'stream_detector_open_incidents{pipeline="p", severity="critical"}'
        values: 0x4 1x4 0x4
    alert_rule_test:
      - {alertname: SensorIncident, eval_time: 4m, exp_alerts: []}
      - alertname: SensorIncident
        eval_time: 6m
        exp_alerts:
          - exp_labels: {pipeline: "p", station: "KBFI", attribute: "pressure", kind: "stuck", severity: "critical"}
            exp_annotations:
              summary: A station has a critical incident.
              description: "KBFI: stuck in pressure, in pipeline p. Worst value 1013.2. Usually 1001.3 to 1009. Cause: sensor. Id 3fa2."
              runbook: docs/runbook.md#sensorincident
      - {alertname: SensorIncident, eval_time: 11m, exp_alerts: []}

  - name: Weather never pages
    interval: 1m
    input_series:
      - series: 'stream_detector_incident_severity{pipeline="p", station="KBFI", attribute="wind_speed", kind="jump", cause="weather"}'
        values: 3x4
      - series: 'stream_detector_open_incidents{pipeline="p", severity="critical", cause="weather"}'
        values: 200x4
    alert_rule_test:
      - {alertname: SensorIncident, eval_time: 2m, exp_alerts: []}

  - name: A station without series still pages
    interval: 1m
    input_series:
      - series: 'stream_detector_open_incidents{pipeline="p", severity="critical"}'
        values: 2x4
    alert_rule_test:
      - alertname: SensorIncident
        eval_time: 1m
        exp_alerts:
          - exp_labels: {pipeline: "p", severity: "critical"}
            exp_annotations:
              summary: A station has a critical incident.
              description: "2 unlisted stations, in pipeline p."
              runbook: docs/runbook.md#sensorincident

  - name: An attack pages with its source for five minutes, and an outlier does not
    interval: 1m
    input_series:
      - series: 'stream_detector_ids_source_alert_timestamp_seconds{pipeline="p", class="scan", source="192.0.2.7", severity="high"}'
        values: _ 60x10
      - series: 'stream_detector_ids_source_flows{pipeline="p", class="scan", source="192.0.2.7", severity="high"}'
        values: _ 118x10
      - series: 'stream_detector_ids_alert_info{pipeline="p", class="scan", source="192.0.2.7", id="9c01"}'
        values: _ 1x10
      - series: 'stream_detector_ids_last_alert_timestamp_seconds{pipeline="p", class="scan", severity="high"}'
        values: _ 60x10
      - series: 'stream_detector_ids_last_alert_timestamp_seconds{pipeline="p", class="outlier", severity="medium"}'
        values: 0+60x10
    alert_rule_test:
      - alertname: Attack
        eval_time: 2m
        exp_alerts:
          - exp_labels: {pipeline: "p", class: "scan", source: "192.0.2.7", severity: "critical"}
            exp_annotations:
              summary: Flows were named as an attack.
              description: "scan from 192.0.2.7, in pipeline p. 118 flows. Id 9c01."
              runbook: docs/runbook.md#attack
      - {alertname: Attack, eval_time: 7m, exp_alerts: []}

  - name: A source without series still pages
    interval: 1m
    input_series:
      - series: 'stream_detector_ids_last_alert_timestamp_seconds{pipeline="p", class="scan", severity="high"}'
        values: 0x4
    alert_rule_test:
      - alertname: Attack
        eval_time: 1m
        exp_alerts:
          - exp_labels: {pipeline: "p", class: "scan", severity: "critical"}
            exp_annotations:
              summary: Flows were named as an attack.
              description: "scan from an unlisted source, in pipeline p."
              runbook: docs/runbook.md#attack

  - name: Flows may pause for ten minutes and sensors for two hours, and a restart hides nothing
    interval: 1m
    input_series:
      - series: 'stream_detector_last_record_timestamp_seconds{pipeline="p", stage="ingest", feed="flows"}'
        values: 0x2
      - series: 'stream_detector_last_record_timestamp_seconds{pipeline="q", stage="ingest", feed="sensors"}'
        values: 0x30
    alert_rule_test:
      - {alertname: FeedSilent, eval_time: 9m, exp_alerts: []}
      - alertname: FeedSilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: "p", feed: "flows", severity: "critical"}
            exp_annotations:
              summary: No records are coming in.
              description: "Pipeline p has had no record for 20m 0s."
              runbook: docs/runbook.md#feedsilent

  - name: Sensors that are silent for hours
    interval: 1m
    input_series:
      - series: 'stream_detector_last_record_timestamp_seconds{pipeline="p", stage="ingest", feed="sensors"}'
        values: 0x30
    alert_rule_test:
      - alertname: FeedSilent
        eval_time: 3h
        exp_alerts:
          - exp_labels: {pipeline: "p", feed: "sensors", severity: "critical"}
            exp_annotations:
              summary: No records are coming in.
              description: "Pipeline p has had no record for 3h 0m 0s."
              runbook: docs/runbook.md#feedsilent

  - name: One service stops answering
    interval: 1m
    input_series:
      - series: 'stream_detector_feed_answered_timestamp_seconds{pipeline="p", service="ndbc"}'
        values: 0x60
      - series: 'stream_detector_feed_answered_timestamp_seconds{pipeline="p", service="nws"}'
        values: 0+60x60
    alert_rule_test:
      - {alertname: FeedUnreachable, eval_time: 30m, exp_alerts: []}
      - alertname: FeedUnreachable
        eval_time: 50m
        exp_alerts:
          - exp_labels: {pipeline: "p", service: "ndbc", severity: "warning"}
            exp_annotations:
              summary: A NOAA service is not answering.
              description: "Pipeline p gets no answer from ndbc."
              runbook: docs/runbook.md#feedunreachable

  - name: A late stage that falls behind, beside one that is catching up
    interval: 1m
    input_series:
      - series: 'stream_detector_latency_seconds_sum{pipeline="p", stage="mapper"}'
        values: 0+7680x30
      - series: 'stream_detector_latency_seconds_count{pipeline="p", stage="mapper"}'
        values: 0+60x30
      - series: 'stream_detector_lag_messages{pipeline="p", stage="mapper"}'
        values: 10+10x30
      - series: 'stream_detector_latency_seconds_sum{pipeline="p", stage="ingest"}'
        values: 0+7680x30
      - series: 'stream_detector_latency_seconds_count{pipeline="p", stage="ingest"}'
        values: 0+60x30
      - series: 'stream_detector_lag_messages{pipeline="p", stage="ingest"}'
        values: 900-10x30
    alert_rule_test:
      - {alertname: Lagging, eval_time: 5m, exp_alerts: []}
      - alertname: Lagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: "p", stage: "mapper", severity: "warning"}
            exp_annotations:
              summary: A stage cannot keep up.
              description: "The mapper of pipeline p is 2m 8s behind, and is not catching up."
              runbook: docs/runbook.md#lagging

  - name: A stalled reducer, beside a trainer at work
    interval: 1m
    input_series:
      - series: 'stream_detector_stalled_seconds{pipeline="p", stage="reducer", topic="p.context", partition="0"}'
        values: 0+60x10
      - series: 'stream_detector_stalled_seconds{pipeline="p", stage="trainer", topic="p.labelled", partition="0"}'
        values: 0+60x10
    alert_rule_test:
      - {alertname: PartitionStalled, eval_time: 2m, exp_alerts: []}
      - alertname: PartitionStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {pipeline: "p", stage: "reducer", topic: "p.context", partition: "0", severity: "critical"}
            exp_annotations:
              summary: Messages are waiting, and none is being consumed.
              description: "The reducer has taken nothing from p.context[0] for 5m 0s."
              runbook: docs/runbook.md#partitionstalled

  - name: Rejects count against the input's size
    interval: 1m
    input_series:
      - series: 'stream_detector_rejects_total{pipeline="p", stage="ingest"}'
        values: 0+10x30
      - series: 'stream_detector_records_total{pipeline="p", stage="ingest"}'
        values: 0+100x30
      - series: 'stream_detector_rejects_total{pipeline="q", stage="ingest"}'
        values: 0+10x30
      - series: 'stream_detector_records_total{pipeline="q", stage="ingest"}'
        values: 0+10000x30
    alert_rule_test:
      - {alertname: ManyRejects, eval_time: 3m, exp_alerts: []}
      - alertname: ManyRejects
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: "p", stage: "ingest", severity: "warning"}
            exp_annotations:
              summary: Over 1% of the input is being rejected.
              description: "The ingest of pipeline p rejected 150 messages in 15 minutes."
              runbook: docs/runbook.md#manyrejects

  - name: A classifier that refuses every batch shows, although batches are few beside the records
    interval: 1m
    input_series:
      - series: 'stream_detector_rejecting{pipeline="p", stage="classifier", shard="0"}'
        values: 0 0 1 1 1 1 0
    alert_rule_test:
      - {alertname: AllRejected, eval_time: 3m, exp_alerts: []}
      - alertname: AllRejected
        eval_time: 5m
        exp_alerts:
          - exp_labels: {pipeline: "p", stage: "classifier", severity: "critical"}
            exp_annotations:
              summary: A stage rejects all that it gets.
              description: The classifier of pipeline p is judging nothing in some shard.
              runbook: docs/runbook.md#allrejected
      - {alertname: AllRejected, eval_time: 6m, exp_alerts: []}

  - name: A loss at a worker's start shows, although its counter never rose
    interval: 1m
    input_series:
      - series: 'stream_detector_restores_total{pipeline="p", stage="mapper", outcome="lost"}'
        values: 1x60
      - series: 'stream_detector_restores_total{pipeline="p", stage="ingest", outcome="lost"}'
        values: 0x40 1x19
    alert_rule_test:
      - alertname: StateLost
        eval_time: 5m
        exp_alerts:
          - exp_labels: {pipeline: "p", stage: "mapper", severity: "warning"}
            exp_annotations:
              summary: A stage could not restore its state, and has begun a new warm-up.
              description: "The mapper of pipeline p has lost its state."
              runbook: docs/runbook.md#statelost
      - {alertname: StateLost, eval_time: 35m, exp_alerts: []}
      - alertname: StateLost
        eval_time: 45m
        exp_alerts:
          - exp_labels: {pipeline: "p", stage: "ingest", severity: "warning"}
            exp_annotations:
              summary: A stage could not restore its state, and has begun a new warm-up.
              description: "The ingest of pipeline p has lost its state."
              runbook: docs/runbook.md#statelost

  - name: An old model, until a new one is published
    interval: 1m
    input_series:
      - series: 'stream_detector_model_published_timestamp_seconds{pipeline="p"}'
        values: -3454800x24 1500x10
    alert_rule_test:
      - alertname: ModelStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: "p", severity: "warning"}
            exp_annotations:
              summary: The classifier's model is over 30 days old.
              description: "The model of pipeline p was published 40d 0h 0m 0s ago."
              runbook: docs/runbook.md#modelstale
      - {alertname: ModelStale, eval_time: 30m, exp_alerts: []}

  - name: A stage vanishes; one mapper of two and the trainer may
    interval: 1m
    input_series:
      - series: 'stream_detector_ready{pipeline="p", stage="reducer", worker="a"}'
        values: 1x4 stale
      - series: 'stream_detector_ready{pipeline="p", stage="mapper", worker="a"}'
        values: 1x4 0x20
      - series: 'stream_detector_ready{pipeline="p", stage="mapper", worker="b"}'
        values: 1x25
      - series: 'stream_detector_ready{pipeline="p", stage="trainer", worker="a"}'
        values: 1x4 stale
    alert_rule_test:
      - {alertname: StageDown, eval_time: 4m, exp_alerts: []}
      - alertname: StageDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pipeline: "p", stage: "reducer", severity: "critical"}
            exp_annotations:
              summary: A stage has no working process.
              description: "No reducer of pipeline p is ready."
              runbook: docs/runbook.md#stagedown

  - name: An address stops answering
    interval: 1m
    input_series:
      - series: 'up{job="stream-detector", instance="a:9464"}'
        values: 1x4 0x20
    alert_rule_test:
      - {alertname: TargetDown, eval_time: 6m, exp_alerts: []}
      - alertname: TargetDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: "stream-detector", instance: "a:9464", severity: "warning"}
            exp_annotations:
              summary: Prometheus cannot get metrics.
              description: "Nothing answers at a:9464."
              runbook: docs/runbook.md#targetdown

  - name: There is no address at all
    interval: 1m
    input_series:
      - series: 'up{job="other"}'
        values: 1x10
    alert_rule_test:
      - alertname: TargetDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: "stream-detector", severity: "warning"}
            exp_annotations:
              summary: Prometheus cannot get metrics.
              description: "Nothing answers at any address."
              runbook: docs/runbook.md#targetdown
