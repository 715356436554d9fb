# Each stream is one Prometheus job.
groups:
  - name: ringfence
    rules:
      - alert: RingfenceNoWorkers
        # Service discovery forgets a dead worker, so `up` cannot tell.
        expr: |
          count by (job) (last_over_time(ringfence_stalled[1d]))
          unless count by (job) (ringfence_stalled)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker is running. The last one's log gives the cause.

      - alert: RingfenceStalled
        expr: ringfence_stalled == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A worker stands still. Its /livez says where.

      - alert: RingfenceKafkaFailing
        expr: sum by (job) (increase(ringfence_reconnects_total[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Workers keep losing Kafka. Their logs give the cause.

      - alert: RingfenceLagging
        # Over a minute's work at the present pace, whatever the stream's size.
        expr: |
          sum by (job) (max by (job, partition) (ringfence_lag_records))
          > 100 + 60 * sum by (job) (rate(ringfence_records_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Workers are over a minute behind. Add workers, up to one a partition.

      - alert: RingfenceRecordsLost
        # A worker usually counts a loss as it starts, so no scrape sees its counter at zero. The
        # second case is a new worker, and the third is one that restarted at the same address.
        expr: |
          count by (job) (
            increase(ringfence_lost_records_total[1h]) > 0
            or (ringfence_lost_records_total > 0
              unless last_over_time(ringfence_lost_records_total[1d] offset 1h))
            or (ringfence_lost_records_total > 0 and changes(ringfence_lost_records_created[1h]) > 0)
          )
        labels: { severity: critical }
        annotations:
          summary: Retention deleted records before they were scored. The log has their offsets.

      - alert: RingfenceNoModel
        expr: min by (job) (ringfence_model_created_timestamp_seconds) == 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: A worker has no model and scores nothing. Run `ringfence train`.

      - alert: RingfenceModelNotLoading
        expr: max by (job) (ringfence_model_load_failing) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The store is unreachable or its current model is damaged.

      - alert: RingfenceModelStale
        expr: time() - min by (job) (ringfence_model_created_timestamp_seconds > 0) > 3 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The model is over three days old. Check that the trainer runs.

      - alert: RingfenceRefitNotPromoted
        expr: max by (job, outcome) (ringfence_last_refit_timestamp_seconds{outcome!="promoted"})
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The last refit was refused or failed. The trainer's log says why.

      - alert: RingfenceAlertFlood
        # Ten times the budget, and enough alerts that it is not chance.
        expr: |
          sum by (job) (increase(ringfence_alerts_total[10m]))
          > 20 + 10 * sum by (job) (increase(ringfence_events_total[10m]) * ringfence_alert_rate)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Alerts are ten times over budget. Check for drift before acting on them.

      - alert: RingfenceDeadLetterFlood
        expr: |
          sum by (job) (increase(ringfence_dead_letters_total[10m]))
          > 20 + 0.01 * sum by (job) (increase(ringfence_events_total[10m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of the input is refused. The dead letters' headers give the cause.

      - alert: RingfenceDrift
        expr: max by (job) (ringfence_drift) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The population has moved. The log names the features; mend the producer or refit.

      - alert: RingfenceVerdictsNotRead
        expr: max by (job) (ringfence_verdicts_failing) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A worker cannot read verdicts, so cleared entities may go on alerting.

      - alert: RingfenceCasesFailing
        expr: max by (job) (ringfence_cases_faults) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The cases are not kept up to date. The console and its log give the cause.

      - alert: RingfenceWebhooksStuck
        expr: max by (job) (min_over_time(ringfence_console_outbox[15m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Bans are not reaching the game. The page Deliveries gives the cause.
