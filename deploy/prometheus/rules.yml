groups:
  - name: stream-detector-findings
    rules:
      # The second half covers an incident whose station has no series, because of the limit on series.
      # Weather never pages. The cause is no label of the alert, which would page again when it became known.
      - alert: SensorIncident
        expr: |
          max by (pipeline, station, attribute, kind) (stream_detector_incident_severity{cause!="weather"}) == 3
          or on (pipeline)
          sum by (pipeline) (stream_detector_open_incidents{severity="critical", cause!="weather"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A station has a critical incident.
          description: >-
            {{ if $labels.station }}{{ $labels.station }}: {{ $labels.kind }} in {{ $labels.attribute }}{{ else
            }}{{ $value }} unlisted stations{{ end }}, in pipeline {{ $labels.pipeline }}.
            {{- $of := printf "{pipeline=%q, station=%q, attribute=%q, kind=%q}"
            $labels.pipeline $labels.station $labels.attribute $labels.kind }}
            {{- with print "stream_detector_incident_value" $of | query }} Worst value {{ . | first | value }}.{{ end }}
            {{- with $low := print "stream_detector_incident_usual_low" $of | query }}
            {{- with print "stream_detector_incident_usual_high" $of | query }} Usually
            {{ $low | first | value | printf "%.5g" }} to {{ . | first | value | printf "%.5g" }}.{{ end }}{{ end }}
            {{- with print "stream_detector_incident_info" $of | query }} Cause: {{ . | first | label "cause" }}.
            Id {{ . | first | label "id" }}.{{ end }}
          runbook: docs/runbook.md#sensorincident

      - alert: Attack
        expr: |
          time() - max by (pipeline, class, source)
            (max_over_time(stream_detector_ids_source_alert_timestamp_seconds{severity="high"}[5m])) < 300
          or on (pipeline, class)
          time() - max by (pipeline, class)
            (max_over_time(stream_detector_ids_last_alert_timestamp_seconds{severity="high"}[5m])) < 300
        labels: {severity: critical}
        annotations:
          summary: Flows were named as an attack.
          description: >-
            {{ $labels.class }} from {{ or $labels.source "an unlisted source" }}, in pipeline {{ $labels.pipeline }}.
            {{- $of := printf "{pipeline=%q, class=%q, source=%q}" $labels.pipeline $labels.class $labels.source }}
            {{- with print "stream_detector_ids_source_flows" $of | query }} {{ . | first | value }} flows.{{ end }}
            {{- with print "stream_detector_ids_alert_info" $of | query }} Id {{ . | first | label "id" }}.{{ end }}
          runbook: docs/runbook.md#attack

  - name: stream-detector-pipeline
    rules:
      # Stations report hourly. The long range remembers the last record across a restart.
      - alert: FeedSilent
        expr: |
          time() - max by (pipeline, feed)
            (max_over_time(stream_detector_last_record_timestamp_seconds{stage="ingest", feed="flows"}[2d])) > 600
          or
          time() - max by (pipeline, feed)
            (max_over_time(stream_detector_last_record_timestamp_seconds{stage="ingest", feed!="flows"}[2d])) > 7200
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No records are coming in.
          description: Pipeline {{ $labels.pipeline }} has had no record for {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#feedsilent

      - alert: FeedUnreachable
        expr: time() - max by (pipeline, service) (stream_detector_feed_answered_timestamp_seconds) > 1800
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A NOAA service is not answering.
          description: Pipeline {{ $labels.pipeline }} gets no answer from {{ $labels.service }}.
          runbook: docs/runbook.md#feedunreachable

      # Both late and not catching up. A message may hold one record or thousands, so no count is a good limit.
      - alert: Lagging
        expr: |
          sum by (pipeline, stage) (rate(stream_detector_latency_seconds_sum{stage!="trainer"}[5m]))
            / sum by (pipeline, stage) (rate(stream_detector_latency_seconds_count[5m])) > 60
          and
          sum by (pipeline, stage) (deriv(stream_detector_lag_messages[10m])) >= 0
          and
          sum by (pipeline, stage) (stream_detector_lag_messages) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A stage cannot keep up.
          description: >-
            The {{ $labels.stage }} of pipeline {{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind,
            and is not catching up.
          runbook: docs/runbook.md#lagging

      # The trainer reads nothing while it trains, which takes minutes.
      - alert: PartitionStalled
        expr: |
          max by (pipeline, stage, topic, partition) (stream_detector_stalled_seconds{stage!="trainer"}) > 120
          or
          max by (pipeline, stage, topic, partition) (stream_detector_stalled_seconds) > 900
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Messages are waiting, and none is being consumed.
          description: >-
            The {{ $labels.stage }} has taken nothing from {{ $labels.topic }}[{{ $labels.partition }}] for
            {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#partitionstalled

      - alert: ManyRejects
        expr: |
          sum by (pipeline, stage) (increase(stream_detector_rejects_total[15m])) >= 10
          unless on (pipeline)
          sum by (pipeline) (increase(stream_detector_rejects_total[15m]))
            < 0.01 * sum by (pipeline) (increase(stream_detector_records_total{stage="ingest"}[15m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the input is being rejected.
          description: >-
            The {{ $labels.stage }} of pipeline {{ $labels.pipeline }} rejected {{ $value | printf "%.0f" }}
            messages in 15 minutes.
          runbook: docs/runbook.md#manyrejects

      - alert: AllRejected
        expr: max by (pipeline, stage) (stream_detector_rejecting{stage!="trainer"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A stage rejects all that it gets.
          description: The {{ $labels.stage }} of pipeline {{ $labels.pipeline }} is judging nothing in some shard.
          runbook: docs/runbook.md#allrejected

      - alert: StateLost
        expr: |
          sum by (pipeline, stage) (increase(stream_detector_restores_total{outcome="lost"}[30m])) > 0
          or
          sum by (pipeline, stage) (
            stream_detector_restores_total{outcome="lost"} > 0
            unless stream_detector_restores_total{outcome="lost"} offset 30m
          )
        labels: {severity: warning}
        annotations:
          summary: A stage could not restore its state, and has begun a new warm-up.
          description: The {{ $labels.stage }} of pipeline {{ $labels.pipeline }} has lost its state.
          runbook: docs/runbook.md#statelost

      - alert: ModelStale
        expr: time() - max by (pipeline) (stream_detector_model_published_timestamp_seconds) > 30 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The classifier's model is over 30 days old.
          description: The model of pipeline {{ $labels.pipeline }} was published {{ $value | humanizeDuration }} ago.
          runbook: docs/runbook.md#modelstale

      # A stage that was seen in the last day now has no ready worker. Trainers and producers may come and go.
      - alert: StageDown
        expr: |
          group by (pipeline, stage) (max_over_time(stream_detector_ready{stage!~"trainer|producer|up"}[1d]))
          unless
          group by (pipeline, stage) (stream_detector_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A stage has no working process.
          description: No {{ $labels.stage }} of pipeline {{ $labels.pipeline }} is ready.
          runbook: docs/runbook.md#stagedown

      - alert: TargetDown
        expr: up{job="stream-detector"} == 0 or absent(up{job="stream-detector"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Prometheus cannot get metrics.
          description: Nothing answers at {{ or $labels.instance "any address" }}.
          runbook: docs/runbook.md#targetdown
