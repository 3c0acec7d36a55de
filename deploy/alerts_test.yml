# Run with: promtool test rules deploy/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: only Millrace's processes count as down
    interval: 1m
    input_series:
      - series: 'up{job="millrace", instance="a"}'
        values: 1 0x10
      - series: 'up{job="node", instance="b"}'
        values: 0x11
    alert_rule_test:
      - {eval_time: 3m, alertname: MillraceProcessDown}
      - eval_time: 7m
        alertname: MillraceProcessDown
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: a}
            exp_annotations: {summary: "a does not answer. Read its last log lines."}

  - name: the last process of a pipeline vanishes
    interval: 1m
    input_series:
      - series: 'millrace_job_expected{pipeline="shop", program="capture", source="prod", instance="a"}'
        values: 1x2 stale
      - series: 'millrace_job_expected{pipeline="shop", program="capture", source="prod", instance="b"}'
        values: 1x9 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: MillracePipelineGone}
      - eval_time: 60m
        alertname: MillracePipelineGone
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: shop}
            exp_annotations: {summary: "No process of shop answers, and its sources keep their log for it. Start it, or run `millrace teardown`."}

  - name: a standby attends to loads and not to a route
    interval: 1m
    input_series:
      - series: 'millrace_job_expected{pipeline="shop", program="apply", source="prod", target="replica"}'
        values: 1x10
      - series: 'millrace_job_expected{pipeline="shop", program="capture", source="prod"}'
        values: 1x10
      - series: 'millrace_job_expected{pipeline="shop", program="snapshot", source="prod"}'
        values: 1x10
      - series: 'millrace_job_state{pipeline="shop", program="capture", source="prod", state="active"}'
        values: 1x10
      - series: 'millrace_job_state{pipeline="shop", program="snapshot", source="prod", state="standby"}'
        values: 1x10
      - series: 'millrace_job_state{pipeline="shop", program="apply", source="prod", target="replica", state="standby", instance="b"}'
        values: 1x10
      - series: 'millrace_job_state{pipeline="shop", program="apply", source="prod", target="replica", state="active", instance="a"}'
        values: 1x4 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: MillraceJobUnattended}
      - eval_time: 8m
        alertname: MillraceJobUnattended
        exp_alerts:
          - exp_labels: {severity: critical, program: apply, pipeline: shop, source: prod, target: replica}
            exp_annotations: {summary: "No apply works on prod->replica. Run `millrace status`."}

  - name: a stop shows in the process or in the target
    interval: 1m
    input_series:
      - series: 'millrace_job_state{pipeline="shop", program="capture", source="prod", state="stopped"}'
        values: 0 1
      - series: 'millrace_job_state{pipeline="shop", program="apply", source="prod", target="replica", state="stopped"}'
        values: 0 0
      - series: 'millrace_route_stopped{pipeline="shop", program="apply", source="prod", target="replica"}'
        values: 0 1
    alert_rule_test:
      - {eval_time: 0m, alertname: MillraceJobStopped}
      - eval_time: 1m
        alertname: MillraceJobStopped
        exp_alerts:
          - exp_labels: {severity: critical, program: apply, pipeline: shop, source: prod, target: replica}
            exp_annotations: {summary: "The apply of prod->replica needs a person. Its log has the way out."}
          - exp_labels: {severity: critical, program: capture, pipeline: shop, source: prod}
            exp_annotations: {summary: "The capture of prod needs a person. Its log has the way out."}

  - name: one process is cut off and keeps trying
    interval: 1m
    input_series:
      - series: 'millrace_reachable{pipeline="shop", program="apply", source="prod", target="replica", dependency="target", instance="a"}'
        values: 1 0x20
      - series: 'millrace_reachable{pipeline="shop", program="apply", source="prod", target="replica", dependency="target", instance="b"}'
        values: 1x21
      - series: 'millrace_retries_total{pipeline="shop", program="apply", source="prod", target="replica"}'
        values: 0+1x20
      - series: 'millrace_retries_total{pipeline="shop", program="capture", source="prod"}'
        values: 0 5x20
    alert_rule_test:
      - {eval_time: 3m, alertname: MillraceUnreachable}
      - eval_time: 7m
        alertname: MillraceUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, dependency: target, pipeline: shop, source: prod, target: replica}
            exp_annotations: {summary: "A process of prod->replica cannot reach its target."}
      - eval_time: 15m
        alertname: MillraceRetrying
        exp_alerts:
          - exp_labels: {severity: warning, program: apply, pipeline: shop, source: prod, target: replica}
            exp_annotations: {summary: "The apply of prod->replica keeps failing. Its log has the cause."}

  - name: two processes report one lag
    interval: 1m
    input_series:
      - series: 'millrace_route_lag_seconds{pipeline="shop", program="apply", source="prod", target="replica", instance="a"}'
        values: 0+60x20
      - series: 'millrace_route_lag_seconds{pipeline="shop", program="apply", source="prod", target="replica", instance="b"}'
        values: 0+60x20
    alert_rule_test:
      - {eval_time: 8m, alertname: MillraceRouteLagging}
      - eval_time: 12m
        alertname: MillraceRouteLagging
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop, source: prod, target: replica}
            exp_annotations: {summary: "replica is 12m 0s behind prod."}

  - name: half of the retention is used up, and an endless one never is
    interval: 1m
    input_series:
      - series: 'millrace_trail_retention_seconds{pipeline="shop", program="apply", source="prod", target="replica"}'
        values: 3600x50
      - series: 'millrace_trail_headroom_seconds{pipeline="shop", program="apply", source="prod", target="replica"}'
        values: 3600-60x50
      - series: 'millrace_trail_retention_seconds{pipeline="shop", program="apply", source="prod", target="lake"}'
        values: Inf Inf Inf Inf Inf Inf Inf Inf Inf
      - series: 'millrace_trail_headroom_seconds{pipeline="shop", program="apply", source="prod", target="lake"}'
        values: Inf Inf Inf Inf Inf Inf Inf Inf Inf
    alert_rule_test:
      - {eval_time: 8m, alertname: MillraceTrailHeadroomLow}
      - {eval_time: 30m, alertname: MillraceTrailHeadroomLow}
      - eval_time: 40m
        alertname: MillraceTrailHeadroomLow
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: shop, source: prod, target: replica}
            exp_annotations: {summary: "In 20m 0s Kafka may delete changes that replica lacks. Raise the trail's retention."}

  - name: the source's log piles up
    interval: 1m
    input_series:
      - series: 'millrace_source_log_retained_bytes{pipeline="shop", program="capture", source="prod"}'
        values: 0+1073741824x30
      - series: 'millrace_source_log_headroom_bytes{pipeline="shop", program="capture", source="prod"}'
        values: 42949672960-1073741824x30
    alert_rule_test:
      - {eval_time: 20m, alertname: MillraceSourceLogRetained}
      - eval_time: 30m
        alertname: MillraceSourceLogRetained
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop, source: prod}
            exp_annotations: {summary: "prod keeps 30GiB of log for the slot. Check its free disk."}
      - {eval_time: 20m, alertname: MillraceSlotAtRisk}
      - eval_time: 30m
        alertname: MillraceSlotAtRisk
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: shop, source: prod}
            exp_annotations: {summary: "prod gives the slot up after 10GiB more of log. Raise max_slot_wal_keep_size."}

  - name: tables and transactions are left out
    interval: 1m
    input_series:
      - series: 'millrace_source_has_unpublished_tables{pipeline="shop", program="capture", source="prod"}'
        values: 0x6 1x10
      - series: 'millrace_route_parked_transactions{pipeline="shop", program="apply", source="prod", target="replica"}'
        values: 0x6 3x10
      - series: 'millrace_table_state{pipeline="shop", program="apply", source="prod", target="replica", table="public.items", state="streaming"}'
        values: 1x6 stale
      - series: 'millrace_table_state{pipeline="shop", program="apply", source="prod", target="replica", table="public.items", state="missing"}'
        values: _x7 1x10
    alert_rule_test:
      - {eval_time: 6m, alertname: MillraceTablesUnpublished}
      - {eval_time: 6m, alertname: MillraceTransactionsParked}
      - {eval_time: 6m, alertname: MillraceTableMissing}
      - eval_time: 15m
        alertname: MillraceTablesUnpublished
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop, source: prod}
            exp_annotations: {summary: "Some tables of prod are not replicated. Run `millrace check`."}
      - eval_time: 15m
        alertname: MillraceTransactionsParked
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop, source: prod, target: replica}
            exp_annotations: {summary: "Transactions parked on replica: 3. Run `millrace errors list`."}
      - eval_time: 15m
        alertname: MillraceTableMissing
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop, source: prod, target: replica, table: public.items}
            exp_annotations: {summary: "public.items was dropped or renamed on replica. Run `millrace instantiate`."}

  - name: the first overwritten row fires, and so does a later one
    interval: 1m
    input_series:
      - series: 'millrace_apply_errors_total{pipeline="shop", program="apply", source="prod", target="replica", table="public.items", kind="missing row", outcome="overwritten"}'
        values: _x5 1x30 2x10
      - series: 'millrace_apply_errors_total{pipeline="shop", program="apply", source="prod", target="replica", table="public.items", kind="missing row", outcome="handled"}'
        values: 0+1x45
    alert_rule_test:
      - eval_time: 6m
        alertname: MillraceRowsOverwritten
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop, source: prod, target: replica, table: public.items}
            exp_annotations: {summary: "Rows of public.items had drifted on replica. Run `millrace compare`."}
      - {eval_time: 30m, alertname: MillraceRowsOverwritten}
      - eval_time: 40m
        alertname: MillraceRowsOverwritten
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop, source: prod, target: replica, table: public.items}
            exp_annotations: {summary: "Rows of public.items had drifted on replica. Run `millrace compare`."}

  - name: a table waits while another loads, until that stalls
    interval: 1m
    input_series:
      - series: 'millrace_table_state{pipeline="shop", program="apply", source="prod", target="replica", table="public.items", state="waiting"}'
        values: 1x160
      - series: 'millrace_table_loaded_rows{pipeline="shop", program="apply", source="prod", target="replica", table="public.sales"}'
        values: 0+1000x80 80000x80
    alert_rule_test:
      - {eval_time: 80m, alertname: MillraceLoadStalled}
      - eval_time: 150m
        alertname: MillraceLoadStalled
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop, source: prod, target: replica}
            exp_annotations: {summary: "A load of replica has brought no rows for an hour. Run `millrace status`."}

  - name: a table waits for the rest of its load, and then never catches up
    interval: 1m
    input_series:
      - series: 'millrace_table_state{pipeline="shop", program="apply", source="prod", target="replica", table="public.items", state="catching up"}'
        values: 1x160
      - series: 'millrace_table_state{pipeline="shop", program="apply", source="prod", target="replica", table="public.sales", state="loading"}'
        values: 1x80 stale
    alert_rule_test:
      - {eval_time: 130m, alertname: MillraceCatchUpSlow}
      - eval_time: 150m
        alertname: MillraceCatchUpSlow
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop, source: prod, target: replica}
            exp_annotations: {summary: "Tables of replica have been catching up for an hour. Run `millrace status`."}
