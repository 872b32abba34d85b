groups:
  - name: tracecar
    rules:
      - alert: TracecarDown
        expr: up{job="tracecar"} == 0
        for: 2m
        annotations: {summary: "{{ $labels.instance }} cannot be scraped."}
      - alert: TracecarEngineDown
        expr: tracecar_engine_state{state="down"} == 1
        for: 1m
        annotations: {summary: "The engine behind {{ $labels.instance }} is down."}
      - alert: TracecarEngineHung
        expr: tracecar_engine_state{state="hung"} == 1
        for: 30s
        annotations: {summary: "The engine behind {{ $labels.instance }} is hung while requests wait."}
      # Nothing shows that a silent engine is hung, so this waits longer.
      - alert: TracecarEngineSilent
        expr: tracecar_engine_state{state="silent"} == 1
        for: 1m
        annotations:
          summary: The engine behind {{ $labels.instance }} has given no output for far longer than usual.
      - alert: TracecarRequestsFailing
        expr: >-
          sum by (instance) (rate(tracecar_requests_total{outcome="error"}[5m]))
          / sum by (instance) (rate(tracecar_requests_total[5m])) > 0.05
        for: 10m
        annotations: {summary: "Over 5% of requests through {{ $labels.instance }} fail."}
      # With --slo, for a target of 99% of requests. At these rates, a month's allowance of misses
      # lasts two days, or five. The short window ends the alert soon after the trouble has ended.
      - alert: TracecarSloBurningFast
        expr: >-
          sum by (instance) (rate(tracecar_slo_requests_total{result="missed"}[1h]))
          / sum by (instance) (rate(tracecar_slo_requests_total{result!="unknown"}[1h])) > 14.4 * 0.01
          and sum by (instance) (rate(tracecar_slo_requests_total{result="missed"}[5m]))
          / sum by (instance) (rate(tracecar_slo_requests_total{result!="unknown"}[5m])) > 14.4 * 0.01
        for: 2m
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of requests through {{ $labels.instance }} missed the
            SLO in the last hour.
      - alert: TracecarSloBurningSlowly
        expr: >-
          sum by (instance) (rate(tracecar_slo_requests_total{result="missed"}[6h]))
          / sum by (instance) (rate(tracecar_slo_requests_total{result!="unknown"}[6h])) > 6 * 0.01
          and sum by (instance) (rate(tracecar_slo_requests_total{result="missed"}[30m]))
          / sum by (instance) (rate(tracecar_slo_requests_total{result!="unknown"}[30m])) > 6 * 0.01
        for: 15m
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of requests through {{ $labels.instance }} missed the
            SLO in the last six hours.
      - alert: TracecarExportFailing
        expr: tracecar_export_failing == 1
        for: 5m
        annotations: {summary: "The collector is not taking spans from {{ $labels.instance }}."}
      - alert: TracecarDroppingSpans
        expr: increase(tracecar_spans_dropped_total{reason!="deleted"}[10m]) > 0
        annotations: {summary: "{{ $labels.instance }} dropped spans: {{ $labels.reason }}."}
      - alert: TracecarSpoolFailing
        expr: tracecar_spool_failing == 1
        for: 2m
        annotations: {summary: "The spool of {{ $labels.instance }} is full, or cannot be written."}
      - alert: TracecarLosingHistory
        expr: increase(tracecar_history_lost_requests_total[10m]) > 0
        annotations: {summary: "The data directory of {{ $labels.instance }} is losing requests."}
      - alert: TracecarLosingLogLines
        expr: increase(tracecar_request_log_lost_lines_total[10m]) > 0
        annotations: {summary: "The request log of {{ $labels.instance }} is losing lines."}
