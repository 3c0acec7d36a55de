# Prometheus alert rules for Millrace. docs/monitoring.md says what to do about each.
# Several processes report one route, so the rules aggregate over instances.
groups:
  - name: millrace
    rules:
      - alert: MillraceProcessDown
        expr: up{job=~".*millrace.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Read its last log lines."

      # Service discovery forgets a container that has exited, so not even `up` is left of it.
      - alert: MillracePipelineGone
        expr: group by (pipeline) (last_over_time(millrace_job_expected[1d])) unless on (pipeline) millrace_job_expected
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No process of {{ $labels.pipeline }} answers, and its sources keep their log for it. Start it, or run `millrace teardown`."

      # Any surviving process says what the pipeline needs. A snapshot stands by until a load is asked for.
      - alert: MillraceJobUnattended
        expr: |
          max by (pipeline, program, source, target) (millrace_job_expected)
          unless on (pipeline, program, source, target)
          (millrace_job_state{state="active"} == 1 or millrace_job_state{program="snapshot", state="standby"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.program }} works on {{ $labels.source }}{{ with $labels.target }}->{{ . }}{{ end }}. Run `millrace status`."

      - alert: MillraceJobStopped
        expr: max by (pipeline, program, source, target) (millrace_job_state{state="stopped"} or millrace_route_stopped) == 1
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.program }} of {{ $labels.source }}{{ with $labels.target }}->{{ . }}{{ end }} needs a person. Its log has the way out."

      - alert: MillraceUnreachable
        expr: min by (pipeline, source, target, dependency) (millrace_reachable) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A process of {{ $labels.source }}{{ with $labels.target }}->{{ . }}{{ end }} cannot reach its {{ $labels.dependency }}."

      # An attempt that ends in a timeout takes long, so a few are enough.
      - alert: MillraceRetrying
        expr: sum by (pipeline, program, source, target) (increase(millrace_retries_total[5m])) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.program }} of {{ $labels.source }}{{ with $labels.target }}->{{ . }}{{ end }} keeps failing. Its log has the cause."

      - alert: MillraceRouteLagging
        expr: max by (pipeline, source, target) (millrace_route_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} is {{ $value | humanizeDuration }} behind {{ $labels.source }}."

      - alert: MillraceTrailHeadroomLow
        expr: min by (pipeline, source, target) (millrace_trail_headroom_seconds < millrace_trail_retention_seconds / 2)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "In {{ $value | humanizeDuration }} Kafka may delete changes that {{ $labels.target }} lacks. Raise the trail's retention."

      - alert: MillraceSourceLogRetained
        expr: max by (pipeline, source) (millrace_source_log_retained_bytes) > 10 * 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} keeps {{ $value | humanize1024 }}B of log for the slot. Check its free disk."

      - alert: MillraceSlotAtRisk
        expr: min by (pipeline, source) (millrace_source_log_headroom_bytes < millrace_source_log_retained_bytes)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} gives the slot up after {{ $value | humanize1024 }}B more of log. Raise max_slot_wal_keep_size."

      - alert: MillraceTablesUnpublished
        expr: max by (pipeline, source) (millrace_source_has_unpublished_tables) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Some tables of {{ $labels.source }} are not replicated. Run `millrace check`."

      - alert: MillraceTransactionsParked
        expr: max by (pipeline, source, target) (millrace_route_parked_transactions) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Transactions parked on {{ $labels.target }}: {{ $value }}. Run `millrace errors list`."

      # A table's first error makes a new series, in which increase() sees nothing.
      - alert: MillraceRowsOverwritten
        expr: |
          count by (pipeline, source, target, table) (
            increase(millrace_apply_errors_total{outcome="overwritten"}[15m]) > 0
            or millrace_apply_errors_total{outcome="overwritten"} unless millrace_apply_errors_total offset 15m
          )
        labels: {severity: warning}
        annotations:
          summary: "Rows of {{ $labels.table }} had drifted on {{ $labels.target }}. Run `millrace compare`."

      # A table waits its turn in a long load, so this asks that no table of the route has moved.
      - alert: MillraceLoadStalled
        expr: |
          count by (pipeline, source, target) (millrace_table_state{state=~"waiting|loading"})
          unless on (pipeline, source, target) changes(millrace_table_loaded_rows[5m]) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A load of {{ $labels.target }} has brought no rows for an hour. Run `millrace status`."

      # The route's lag is that of its streaming tables alone. Catching up starts once the last table is loaded.
      - alert: MillraceCatchUpSlow
        expr: |
          group by (pipeline, source, target) (millrace_table_state{state="catching up"})
          unless on (pipeline, source, target) millrace_table_state{state=~"waiting|loading"}
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Tables of {{ $labels.target }} have been catching up for an hour. Run `millrace status`."

      - alert: MillraceTableMissing
        expr: max by (pipeline, source, target, table) (millrace_table_state{state="missing"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} was dropped or renamed on {{ $labels.target }}. Run `millrace instantiate`."
