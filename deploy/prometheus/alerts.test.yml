# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one of two workers goes, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="stream-cluster", instance="a"}', values: 1 0x30}
      - {series: 'up{job="stream-cluster", instance="b"}', values: 1x10 0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamClusterDown, exp_alerts: []}
      - {eval_time: 13m, alertname: StreamClusterDown, exp_alerts: []}
      - eval_time: 15m
        alertname: StreamClusterDown
        exp_alerts:
          - exp_labels: {job: stream-cluster, severity: critical}
            exp_annotations:
              summary: No worker answers.

  - name: the workers are no longer listed
    interval: 1m
    input_series:
      - {series: 'up{job="stream-cluster", instance="a"}', values: 1x5 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: StreamClusterDown, exp_alerts: []}
      - eval_time: 15m
        alertname: StreamClusterDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker answers.

  - name: one restart, then two more
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="stream-cluster", instance="a"}', values: 0 60x10 720 780x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamClusterRestarting, exp_alerts: []}
      - eval_time: 15m
        alertname: StreamClusterRestarting
        exp_alerts:
          - exp_labels: {job: stream-cluster, instance: a, severity: warning}
            exp_annotations:
              summary: A worker keeps restarting.

  - name: a short outage, then a long one
    interval: 1m
    input_series:
      - {series: 'stream_cluster_connected{job="stream-cluster", instance="a"}', values: 1 0 0 1x5 0x20}
      - {series: 'stream_cluster_ready{job="stream-cluster", instance="a"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 8m, alertname: StreamClusterDisconnected, exp_alerts: []}
      - eval_time: 15m
        alertname: StreamClusterDisconnected
        exp_alerts:
          - exp_labels: {job: stream-cluster, instance: a, severity: critical}
            exp_annotations:
              summary: A worker can't reach Kafka or join its group.

  - name: Kafka answers, but the worker is not in its group
    interval: 1m
    input_series:
      - {series: 'stream_cluster_connected{job="stream-cluster", instance="a"}', values: 1x30}
      - {series: 'stream_cluster_ready{job="stream-cluster", instance="a"}', values: 0x30}
    alert_rule_test:
      - eval_time: 6m
        alertname: StreamClusterDisconnected
        exp_alerts:
          - exp_labels: {job: stream-cluster, instance: a, severity: critical}
            exp_annotations:
              summary: A worker can't reach Kafka or join its group.

  - name: an empty topic, then waiting events, then a model
    interval: 1m
    input_series:
      - {series: 'stream_cluster_model_version{job="stream-cluster", instance="a"}', values: 0x45 1x10}
      - {series: 'stream_cluster_lag_events{job="stream-cluster", instance="a"}', values: 0x20 10x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: StreamClusterNoModel, exp_alerts: []}
      - eval_time: 40m
        alertname: StreamClusterNoModel
        exp_alerts:
          - exp_labels: {job: stream-cluster, severity: warning}
            exp_annotations:
              summary: Events are waiting, and there is no model yet.
      - {eval_time: 50m, alertname: StreamClusterNoModel, exp_alerts: []}

  - name: idle, then stuck
    interval: 1m
    input_series:
      - {series: 'stream_cluster_model_version{job="stream-cluster", instance="a"}', values: 1x60}
      - {series: 'stream_cluster_events_total{job="stream-cluster", instance="a"}', values: 100x60}
      - {series: 'stream_cluster_lag_events{job="stream-cluster", instance="a"}', values: 0x20 500x40}
      - {series: 'stream_cluster_dead_letters_total{job="stream-cluster", instance="a"}', values: 0x60}
      - {series: 'stream_cluster_tombstones_total{job="stream-cluster", instance="a"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 20m, alertname: StreamClusterStalled, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamClusterStalled
        exp_alerts:
          - exp_labels: {job: stream-cluster, instance: a, severity: critical}
            exp_annotations:
              summary: A worker has events and a model, and writes nothing.

  - name: only tombstones arrive
    interval: 1m
    input_series:
      - {series: 'stream_cluster_model_version{job="stream-cluster", instance="a"}', values: 1x60}
      - {series: 'stream_cluster_events_total{job="stream-cluster", instance="a"}', values: 100x60}
      - {series: 'stream_cluster_lag_events{job="stream-cluster", instance="a"}', values: 500x60}
      - {series: 'stream_cluster_dead_letters_total{job="stream-cluster", instance="a"}', values: 0x60}
      - {series: 'stream_cluster_tombstones_total{job="stream-cluster", instance="a"}', values: 0+60x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: StreamClusterStalled, exp_alerts: []}

  - name: at 100 events a second, 50 s behind and then 500 s
    interval: 1m
    input_series:
      - {series: 'stream_cluster_events_total{job="stream-cluster", instance="a"}', values: 0+6000x60}
      - {series: 'stream_cluster_lag_events{job="stream-cluster", instance="a"}', values: 5000x30 50000x30}
      - {series: 'stream_cluster_dead_letters_total{job="stream-cluster", instance="a"}', values: 0x60}
      - {series: 'stream_cluster_tombstones_total{job="stream-cluster", instance="a"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: StreamClusterBehind, exp_alerts: []}
      - eval_time: 50m
        alertname: StreamClusterBehind
        exp_alerts:
          - exp_labels: {job: stream-cluster, instance: a, severity: warning}
            exp_annotations:
              summary: A worker is more than two minutes behind.

  - name: a gap under a running worker
    interval: 1m
    input_series:
      - {series: 'stream_cluster_skipped_events_total{job="stream-cluster", instance="a"}', values: 0x40 700x60}
      - {series: 'process_start_time_seconds{job="stream-cluster", instance="a"}', values: 0x100}
    alert_rule_test:
      - {eval_time: 40m, alertname: StreamClusterEventsSkipped, exp_alerts: []}
      - eval_time: 42m
        alertname: StreamClusterEventsSkipped
        exp_alerts:
          - exp_labels: {job: stream-cluster, instance: a, severity: critical}
            exp_annotations:
              summary: Events expired before they were labelled.
      - {eval_time: 90m, alertname: StreamClusterEventsSkipped, exp_alerts: []}

  - name: a gap at the start
    interval: 1m
    input_series:
      - {series: 'stream_cluster_skipped_events_total{job="stream-cluster", instance="a"}', values: 700x60}
      - {series: 'process_start_time_seconds{job="stream-cluster", instance="a"}', values: 0x60}
    alert_rule_test:
      - eval_time: 2m
        alertname: StreamClusterEventsSkipped
        exp_alerts:
          - exp_labels: {job: stream-cluster, instance: a, severity: critical}
            exp_annotations:
              summary: Events expired before they were labelled.
      - {eval_time: 40m, alertname: StreamClusterEventsSkipped, exp_alerts: []}

  - name: 0.1% and then 10%
    interval: 1m
    input_series:
      - {series: 'stream_cluster_events_total{job="stream-cluster", instance="a"}', values: 0+1000x60}
      - {series: 'stream_cluster_dead_letters_total{job="stream-cluster", instance="a"}', values: 0+1x30 130+100x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: StreamClusterDeadLetters, exp_alerts: []}
      - eval_time: 50m
        alertname: StreamClusterDeadLetters
        exp_alerts:
          - exp_labels: {job: stream-cluster, severity: warning}
            exp_annotations:
              summary: More than 1% of events can't be labelled.

  - name: 1% and then 30%
    interval: 1m
    input_series:
      - {series: 'stream_cluster_events_total{job="stream-cluster", instance="a"}', values: 0+1000x120}
      - {series: 'stream_cluster_outliers_total{job="stream-cluster", instance="a"}', values: 0+10x60 900+300x60}
    alert_rule_test:
      - {eval_time: 60m, alertname: StreamClusterOutliers, exp_alerts: []}
      - eval_time: 110m
        alertname: StreamClusterOutliers
        exp_alerts:
          - exp_labels: {job: stream-cluster, severity: warning}
            exp_annotations:
              summary: More than 10% of events are far from every cluster.

  - name: the promised share of strange events, and then an incident
    interval: 1m
    input_series:
      - {series: 'stream_cluster_events_total{job="stream-cluster", instance="a"}', values: 0+1000x90}
      - {series: 'stream_cluster_strange_events_total{job="stream-cluster", instance="a"}', values: 0+2x60 150+30x30}
    alert_rule_test:
      - {eval_time: 60m, alertname: StreamClusterStrangeEvents, exp_alerts: []}
      - eval_time: 70m
        alertname: StreamClusterStrangeEvents
        exp_alerts:
          - exp_labels: {job: stream-cluster, severity: warning}
            exp_annotations:
              summary: More than 1% of events have a score above 3.

  - name: some refits fail, and then all
    interval: 1m
    input_series:
      - {series: 'stream_cluster_refit_failures_total{job="stream-cluster", instance="a"}', values: 0+1x90}
      - {series: 'stream_cluster_refits_total{job="stream-cluster", instance="a", result="failed"}', values: 0+1x90}
      - {series: 'stream_cluster_refits_total{job="stream-cluster", instance="a", result="kept"}', values: 0+1x30 30x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: StreamClusterRefitsFailing, exp_alerts: []}
      - eval_time: 80m
        alertname: StreamClusterRefitsFailing
        exp_alerts:
          - exp_labels: {job: stream-cluster, severity: warning}
            exp_annotations:
              summary: Every recent refit has failed.

  - name: no refit for hours, until the model is pinned
    interval: 1m
    input_series:
      - {series: 'stream_cluster_last_refit_timestamp_seconds{job="stream-cluster", instance="a"}', values: 60x600}
      - {series: 'stream_cluster_model_pinned{job="stream-cluster", instance="a"}', values: 0x500 1x100}
      - {series: 'stream_cluster_events_total{job="stream-cluster", instance="a"}', values: 0+1000x600}
    alert_rule_test:
      - {eval_time: 6h, alertname: StreamClusterRefitsOverdue, exp_alerts: []}
      - eval_time: 8h
        alertname: StreamClusterRefitsOverdue
        exp_alerts:
          - exp_labels: {job: stream-cluster, severity: warning}
            exp_annotations:
              summary: Events flow, and no refit has finished for hours.
      - {eval_time: 9h, alertname: StreamClusterRefitsOverdue, exp_alerts: []}

  - name: a worker trails by one scrape, and then stops following
    interval: 1m
    input_series:
      - {series: 'stream_cluster_model_version{job="stream-cluster", instance="a"}', values: 1+1x20 21x20}
      - {series: 'stream_cluster_model_version{job="stream-cluster", instance="b"}', values: 2+1x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: StreamClusterModelBehind, exp_alerts: []}
      - eval_time: 35m
        alertname: StreamClusterModelBehind
        exp_alerts:
          - exp_labels: {job: stream-cluster, instance: a, severity: warning}
            exp_annotations:
              summary: A worker labels with an older model than the others.

  - name: a later release publishes a model
    interval: 1m
    input_series:
      - {series: 'stream_cluster_must_upgrade{job="stream-cluster", instance="a"}', values: 0x10 1x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: StreamClusterMustUpgrade, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamClusterMustUpgrade
        exp_alerts:
          - exp_labels: {job: stream-cluster, instance: a, severity: warning}
            exp_annotations:
              summary: A worker can't read the newest model.

  - name: one bad edit
    interval: 1m
    input_series:
      - {series: 'stream_cluster_config_errors_total{job="stream-cluster", instance="a"}', values: 0x10 1x60}
      - {series: 'stream_cluster_config_invalid{job="stream-cluster", instance="a"}', values: 0x10 1x44 0x15}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamClusterConfigRejected, exp_alerts: []}
      - eval_time: 12m
        alertname: StreamClusterConfigRejected
        exp_alerts:
          - exp_labels: {job: stream-cluster, instance: a, severity: warning}
            exp_annotations:
              summary: A worker refused an edit of its config, and would not start with it.
      - eval_time: 50m
        alertname: StreamClusterConfigRejected
        exp_alerts:
          - exp_labels: {job: stream-cluster, instance: a, severity: warning}
            exp_annotations:
              summary: A worker refused an edit of its config, and would not start with it.
      - {eval_time: 60m, alertname: StreamClusterConfigRejected, exp_alerts: []}
