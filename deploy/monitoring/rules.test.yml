# promtool test rules deploy/monitoring/rules.test.yml
# In each case the job `good` may not alert, and the others not too early.
rule_files: [rules.yml]

tests:
  - name: the last worker goes, not one of two
    interval: 1m
    input_series:
      - { series: 'ringfence_stalled{job="bad"}', values: 0x10 stale }
      - { series: 'ringfence_stalled{job="good",instance="a"}', values: 0x10 stale }
      - { series: 'ringfence_stalled{job="good",instance="b"}', values: 0x60 }
    alert_rule_test:
      - { alertname: RingfenceNoWorkers, eval_time: 14m }
      - alertname: RingfenceNoWorkers
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: bad, severity: critical }
            exp_annotations:
              summary: No worker is running. The last one's log gives the cause.

  - name: a stall that lasts
    interval: 1m
    input_series:
      - { series: 'ringfence_stalled{job="bad"}', values: 0x9 1x20 }
      - { series: 'ringfence_stalled{job="good"}', values: 0x11 1 0x20 }
    alert_rule_test:
      - { alertname: RingfenceStalled, eval_time: 10m }
      - alertname: RingfenceStalled
        eval_time: 12m
        exp_alerts:
          - exp_labels: { job: bad, severity: critical }
            exp_annotations:
              summary: A worker stands still. Its /livez says where.

  - name: reconnects that go on, not a single one
    interval: 1m
    input_series:
      - { series: 'ringfence_reconnects_total{job="bad"}', values: 0+5x20 }
      - { series: 'ringfence_reconnects_total{job="good"}', values: 0x8 1x20 }
    alert_rule_test:
      - { alertname: RingfenceKafkaFailing, eval_time: 4m }
      - alertname: RingfenceKafkaFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: bad, severity: critical }
            exp_annotations:
              summary: Workers keep losing Kafka. Their logs give the cause.

  - name: the same lag is late for a slow stream and not for a fast one
    interval: 1m
    input_series:
      - { series: 'ringfence_lag_records{job="bad",partition="0"}', values: 3000x30 }
      - { series: 'ringfence_lag_records{job="bad",partition="1"}', values: 3000x30 }
      - { series: 'ringfence_records_total{job="bad"}', values: 0+4000x30 }
      - { series: 'ringfence_lag_records{job="good",partition="0"}', values: 6000x30 }
      - { series: 'ringfence_records_total{job="good"}', values: 0+100000x30 }
    alert_rule_test:
      - { alertname: RingfenceLagging, eval_time: 9m }
      - alertname: RingfenceLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations:
              summary: Workers are over a minute behind. Add workers, up to one a partition.

  - name: a recent loss, also before the first scrape, and not an old one
    interval: 1m
    input_series:
      - { series: 'ringfence_lost_records_total{job="bad"}', values: 0x69 7x20 }
      - { series: 'ringfence_lost_records_total{job="new"}', values: _x70 7x20 }
      - { series: 'ringfence_lost_records_total{job="restarted"}', values: 7x90 }
      - { series: 'ringfence_lost_records_created{job="restarted"}', values: 1x69 4200x20 }
      - { series: 'ringfence_lost_records_total{job="good"}', values: 7x90 }
    alert_rule_test:
      - { alertname: RingfenceRecordsLost, eval_time: 69m }
      - alertname: RingfenceRecordsLost
        eval_time: 71m
        exp_alerts:
          - exp_labels: { job: bad, severity: critical }
            exp_annotations: &lost
              summary: Retention deleted records before they were scored. The log has their offsets.
          - { exp_labels: { job: new, severity: critical }, exp_annotations: *lost }
          - { exp_labels: { job: restarted, severity: critical }, exp_annotations: *lost }

  - name: a worker that goes on waiting for a model
    interval: 1m
    input_series:
      - { series: 'ringfence_model_created_timestamp_seconds{job="bad"}', values: 0x30 }
      - { series: 'ringfence_model_created_timestamp_seconds{job="good"}', values: 0x5 300x25 }
    alert_rule_test:
      - { alertname: RingfenceNoModel, eval_time: 14m }
      - alertname: RingfenceNoModel
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: bad, severity: critical }
            exp_annotations:
              summary: A worker has no model and scores nothing. Run `ringfence train`.

  - name: a long outage of the store, not a short one
    interval: 1m
    input_series:
      - { series: 'ringfence_model_load_failing{job="bad"}', values: 1x30 }
      - { series: 'ringfence_model_load_failing{job="good"}', values: 0x10 1x10 0x10 }
    alert_rule_test:
      - { alertname: RingfenceModelNotLoading, eval_time: 14m }
      - alertname: RingfenceModelNotLoading
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations:
              summary: The store is unreachable or its current model is damaged.

  - name: an old model, not a refitted one or none
    interval: 1m
    input_series:
      - { series: 'ringfence_model_created_timestamp_seconds{job="bad"}', values: 60x4800 }
      - { series: 'ringfence_model_created_timestamp_seconds{job="good"}', values: 60x1440 86400x3360 }
      - { series: 'ringfence_model_created_timestamp_seconds{job="waiting"}', values: 0x4800 }
    alert_rule_test:
      - { alertname: RingfenceModelStale, eval_time: 71h }
      - alertname: RingfenceModelStale
        eval_time: 74h
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations:
              summary: The model is over three days old. Check that the trainer runs.

  - name: a refused refit, not a promoted one
    interval: 1m
    input_series:
      - { series: 'ringfence_last_refit_timestamp_seconds{job="bad",outcome="refused"}', values: 60x30 }
      - { series: 'ringfence_last_refit_timestamp_seconds{job="good",outcome="promoted"}', values: 60x30 }
    alert_rule_test:
      - { alertname: RingfenceRefitNotPromoted, eval_time: 14m }
      - alertname: RingfenceRefitNotPromoted
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning, outcome: refused }
            exp_annotations:
              summary: The last refit was refused or failed. The trainer's log says why.

  - name: 2% floods a budget of 0.1%, not one of 1% or a tiny stream
    interval: 1m
    input_series:
      - { series: 'ringfence_alerts_total{job="bad"}', values: 0+200x30 }
      - { series: 'ringfence_events_total{job="bad"}', values: 0+10000x30 }
      - { series: 'ringfence_alert_rate{job="bad"}', values: 0.001x30 }
      - { series: 'ringfence_alerts_total{job="good"}', values: 0+200x30 }
      - { series: 'ringfence_events_total{job="good"}', values: 0+10000x30 }
      - { series: 'ringfence_alert_rate{job="good"}', values: 0.01x30 }
      - { series: 'ringfence_alerts_total{job="tiny"}', values: 0+1x30 }
      - { series: 'ringfence_events_total{job="tiny"}', values: 0+10x30 }
      - { series: 'ringfence_alert_rate{job="tiny"}', values: 0.001x30 }
    alert_rule_test:
      - { alertname: RingfenceAlertFlood, eval_time: 4m }
      - alertname: RingfenceAlertFlood
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: bad, severity: critical }
            exp_annotations:
              summary: Alerts are ten times over budget. Check for drift before acting on them.

  - name: causes add up to a flood, a trickle does not
    interval: 1m
    input_series:
      - { series: 'ringfence_dead_letters_total{job="bad",cause="empty"}', values: 0+70x30 }
      - { series: 'ringfence_dead_letters_total{job="bad",cause="wrong_width"}', values: 0+70x30 }
      - { series: 'ringfence_events_total{job="bad"}', values: 0+10000x30 }
      - { series: 'ringfence_dead_letters_total{job="good",cause="empty"}', values: 0+70x30 }
      - { series: 'ringfence_events_total{job="good"}', values: 0+10000x30 }
    alert_rule_test:
      - { alertname: RingfenceDeadLetterFlood, eval_time: 4m }
      - alertname: RingfenceDeadLetterFlood
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations:
              summary: Over 1% of the input is refused. The dead letters' headers give the cause.

  - name: drift that lasts
    interval: 1m
    input_series:
      - { series: 'ringfence_drift{job="bad"}', values: 2x40 }
      - { series: 'ringfence_drift{job="good"}', values: 0x20 2x20 }
    alert_rule_test:
      - { alertname: RingfenceDrift, eval_time: 29m }
      - alertname: RingfenceDrift
        eval_time: 31m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations:
              summary: The population has moved. The log names the features; mend the producer or refit.

  - name: verdicts failing for long, not briefly
    interval: 1m
    input_series:
      - { series: 'ringfence_verdicts_failing{job="bad"}', values: 1x60 }
      - { series: 'ringfence_verdicts_failing{job="good"}', values: 1x5 0x55 }
    alert_rule_test:
      - { alertname: RingfenceVerdictsNotRead, eval_time: 14m }
      - alertname: RingfenceVerdictsNotRead
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations:
              summary: A worker cannot read verdicts, so cleared entities may go on alerting.

  - name: cases faults for long, not briefly
    interval: 1m
    input_series:
      - { series: 'ringfence_cases_faults{job="bad"}', values: 2x60 }
      - { series: 'ringfence_cases_faults{job="good"}', values: 1x5 0x55 }
    alert_rule_test:
      - { alertname: RingfenceCasesFailing, eval_time: 9m }
      - alertname: RingfenceCasesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations:
              summary: The cases are not kept up to date. The console and its log give the cause.

  - name: console outbox for long, not briefly
    interval: 1m
    input_series:
      - { series: 'ringfence_console_outbox{job="bad"}', values: 3x60 }
      - { series: 'ringfence_console_outbox{job="good"}', values: 9x5 0 9x9 0 9x9 0x30 }
    alert_rule_test:
      - { alertname: RingfenceWebhooksStuck, eval_time: 14m }
      - alertname: RingfenceWebhooksStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations:
              summary: Bans are not reaching the game. The page Deliveries gives the cause.
