# For `promtool test rules`.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - name: a replica that misses half of its SLO is named, until it has recovered
    interval: 1m
    input_series:
      - {series: 'tracecar_slo_requests_total{instance="good",result="met"}', values: 0+995x60}
      - {series: 'tracecar_slo_requests_total{instance="good",result="missed"}', values: 0+5x60}
      - {series: 'tracecar_slo_requests_total{instance="bad",result="met"}', values: 0+50x60}
      - {series: 'tracecar_slo_requests_total{instance="bad",result="missed"}', values: 0+50x20 1000x39}
      - {series: 'tracecar_slo_requests_total{instance="bad",result="unknown"}', values: 0+9000x60}
    alert_rule_test:
      - {alertname: TracecarSloBurningFast, eval_time: 2m, exp_alerts: []}
      - alertname: TracecarSloBurningFast
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: bad}
            exp_annotations: {summary: 50% of requests through bad missed the SLO in the last hour.}
      - {alertname: TracecarSloBurningFast, eval_time: 27m, exp_alerts: []}

  - name: a steady tenth is a slow burn only
    interval: 1m
    input_series:
      - {series: 'tracecar_slo_requests_total{instance="a",result="met"}', values: 0+90x60}
      - {series: 'tracecar_slo_requests_total{instance="a",result="missed"}', values: 0+10x60}
    alert_rule_test:
      - {alertname: TracecarSloBurningFast, eval_time: 1h, exp_alerts: []}
      - alertname: TracecarSloBurningSlowly
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: a}
            exp_annotations: {summary: 10% of requests through a missed the SLO in the last six hours.}

  - name: three bad minutes in a good hour, and an idle replica, wake nobody
    interval: 1m
    input_series:
      - {series: 'tracecar_slo_requests_total{instance="a",result="met"}', values: 0+100x60 6000x2}
      - {series: 'tracecar_slo_requests_total{instance="a",result="missed"}', values: 0x60 100+100x2}
      - {series: 'tracecar_slo_requests_total{instance="idle",result="met"}', values: 0x63}
      - {series: 'tracecar_slo_requests_total{instance="idle",result="missed"}', values: 7x63}
    alert_rule_test:
      - {alertname: TracecarSloBurningFast, eval_time: 63m, exp_alerts: []}
      - {alertname: TracecarSloBurningSlowly, eval_time: 63m, exp_alerts: []}

  - name: an engine in trouble is named by its state, until it has recovered
    interval: 15s
    input_series:
      - {series: 'tracecar_engine_state{instance="killed",state="serving"}', values: 1x3 0x7 1x8}
      - {series: 'tracecar_engine_state{instance="killed",state="down"}', values: 0x3 1x7 0x8}
      - {series: 'tracecar_engine_state{instance="frozen",state="serving"}', values: 1x3 0x7 1x8}
      - {series: 'tracecar_engine_state{instance="frozen",state="hung"}', values: 0x3 1x7 0x8}
      - {series: 'tracecar_engine_state{instance="quiet",state="serving"}', values: 1x3 0x7 1x8}
      - {series: 'tracecar_engine_state{instance="quiet",state="silent"}', values: 0x3 1x7 0x8}
    alert_rule_test:
      - alertname: TracecarEngineHung
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: frozen, state: hung}
            exp_annotations: {summary: The engine behind frozen is hung while requests wait.}
      - alertname: TracecarEngineDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: killed, state: down}
            exp_annotations: {summary: The engine behind killed is down.}
      - alertname: TracecarEngineSilent
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: quiet, state: silent}
            exp_annotations:
              summary: The engine behind quiet has given no output for far longer than usual.
    promql_expr_test:
      - {expr: ALERTS, eval_time: 3m, exp_samples: []}

  - name: a long start, a quick restart and a short pause wake nobody
    interval: 15s
    input_series:
      - {series: 'tracecar_engine_state{instance="loading",state="starting"}', values: 1x80}
      - {series: 'tracecar_engine_state{instance="loading",state="down"}', values: 0x80}
      - {series: 'tracecar_engine_state{instance="restarted",state="down"}', values: 0x3 1x2 0x73}
      - {series: 'tracecar_engine_state{instance="paused",state="hung"}', values: 0x3 1 0x75}
      - {series: 'tracecar_engine_state{instance="paused",state="silent"}', values: 0x7 1x2 0x69}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: []}

  - name: each other rule names the replica in trouble
    interval: 1m
    input_series:
      - {series: 'up{job="tracecar",instance="a"}', values: 0x20}
      - {series: 'up{job="tracecar",instance="b"}', values: 1x20}
      - {series: 'tracecar_requests_total{instance="a",outcome="ok"}', values: 0+90x20}
      - {series: 'tracecar_requests_total{instance="a",outcome="error"}', values: 0+10x20}
      - {series: 'tracecar_requests_total{instance="b",outcome="ok"}', values: 0+99x20}
      - {series: 'tracecar_requests_total{instance="b",outcome="error"}', values: 0+1x20}
      - {series: 'tracecar_export_failing{instance="a"}', values: 1x20}
      - {series: 'tracecar_export_failing{instance="b"}', values: 0x17 1x2}
      - {series: 'tracecar_spans_dropped_total{instance="a",reason="rejected"}', values: 0x15 4x4}
      - {series: 'tracecar_spans_dropped_total{instance="b",reason="rejected"}', values: 4x20}
      - {series: 'tracecar_request_log_lost_lines_total{instance="a"}', values: 0x15 1x4}
      - {series: 'tracecar_spans_dropped_total{instance="b",reason="deleted"}', values: 0+1x20}
      - {series: 'tracecar_spool_failing{instance="a"}', values: 1x20}
      - {series: 'tracecar_spool_failing{instance="b"}', values: 0x19 1}
      - {series: 'tracecar_history_lost_requests_total{instance="a"}', values: 0x15 1x4}
      - {series: 'tracecar_history_lost_requests_total{instance="b"}', values: 3x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TracecarDown",instance="a"}', value: 1}
          - {labels: '{alertname="TracecarRequestsFailing",instance="a"}', value: 1}
          - {labels: '{alertname="TracecarExportFailing",instance="a"}', value: 1}
          - {labels: '{alertname="TracecarDroppingSpans",instance="a"}', value: 1}
          - {labels: '{alertname="TracecarLosingLogLines",instance="a"}', value: 1}
          - {labels: '{alertname="TracecarSpoolFailing",instance="a"}', value: 1}
          - {labels: '{alertname="TracecarLosingHistory",instance="a"}', value: 1}
