# Each alert has a runbook under its name in docs/operations.md. A job is one fleet: the workers that share a `name`.
groups:
  - name: stream-cluster
    rules:
      - alert: StreamClusterDown
        expr: max by (job) (up{job=~"stream-cluster.*"}) == 0 or absent(up{job=~"stream-cluster.*"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No worker answers.

      - alert: StreamClusterRestarting
        expr: changes(process_start_time_seconds{job=~"stream-cluster.*"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: A worker keeps restarting.

      - alert: StreamClusterDisconnected
        expr: stream_cluster_connected == 0 or stream_cluster_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A worker can't reach Kafka or join its group.

      - alert: StreamClusterNoModel
        expr: max by (job) (stream_cluster_model_version) == 0 and sum by (job) (stream_cluster_lag_events) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Events are waiting, and there is no model yet.

      - alert: StreamClusterStalled
        expr: |
          stream_cluster_lag_events > 0
          and stream_cluster_model_version > 0
          and rate(stream_cluster_events_total[2m])
            + rate(stream_cluster_dead_letters_total[2m])
            + rate(stream_cluster_tombstones_total[2m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A worker has events and a model, and writes nothing.

      - alert: StreamClusterBehind
        # The lag, in seconds of work at the present rate.
        expr: |
          stream_cluster_lag_events / (
            rate(stream_cluster_events_total[5m])
            + rate(stream_cluster_dead_letters_total[5m])
            + rate(stream_cluster_tombstones_total[5m]) > 0
          ) > 120
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A worker is more than two minutes behind.

      - alert: StreamClusterEventsSkipped
        # The second term catches a gap that a new worker found before its first scrape.
        expr: |
          increase(stream_cluster_skipped_events_total[30m]) > 0
          or stream_cluster_skipped_events_total > 0 and time() - process_start_time_seconds < 1800
        labels: {severity: critical}
        annotations:
          summary: Events expired before they were labelled.

      - alert: StreamClusterDeadLetters
        expr: |
          sum by (job) (rate(stream_cluster_dead_letters_total[5m]))
          / sum by (job) (rate(stream_cluster_events_total[5m]) + rate(stream_cluster_dead_letters_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of events can't be labelled.

      - alert: StreamClusterOutliers
        expr: |
          sum by (job) (rate(stream_cluster_outliers_total[10m]))
          / sum by (job) (rate(stream_cluster_events_total[10m])) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: More than 10% of events are far from every cluster.

      - alert: StreamClusterStrangeEvents
        # Ten times the share that the score promises. Only labels that have a score are counted.
        expr: |
          sum by (job) (rate(stream_cluster_strange_events_total[5m]))
          / sum by (job) (rate(stream_cluster_events_total[5m])) > 0.01
          and sum by (job) (increase(stream_cluster_strange_events_total[5m])) > 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of events have a score above 3.

      - alert: StreamClusterRefitsFailing
        expr: |
          sum by (job) (increase(stream_cluster_refit_failures_total[30m])) > 0
          unless sum by (job) (increase(stream_cluster_refits_total{result!="failed"}[30m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Every recent refit has failed.

      - alert: StreamClusterRefitsOverdue
        expr: |
          time() - max by (job) (stream_cluster_last_refit_timestamp_seconds) > 6 * 3600
          and max by (job) (stream_cluster_model_pinned) == 0
          and sum by (job) (rate(stream_cluster_events_total[15m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Events flow, and no refit has finished for hours.

      - alert: StreamClusterModelBehind
        expr: stream_cluster_model_version < on (job) group_left () max by (job) (stream_cluster_model_version offset 2m)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker labels with an older model than the others.

      - alert: StreamClusterMustUpgrade
        expr: stream_cluster_must_upgrade == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A worker can't read the newest model.

      - alert: StreamClusterConfigRejected
        expr: increase(stream_cluster_config_errors_total[30m]) > 0 or stream_cluster_config_invalid == 1
        labels: {severity: warning}
        annotations:
          summary: A worker refused an edit of its config, and would not start with it.
