# Prometheus rules for metrics.prom.
groups:
  - name: tb-suite
    rules:
      # This also fires while a burn-in is still running.
      - alert: TbSuiteFailed
        expr: tb_suite_cases{state="fail"} > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }}: {{ $value }} cases of the suite {{ $labels.suite }} failed"
      - alert: TbSuiteCouldNotMeasure
        expr: tb_suite_verdict{verdict="error"} == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }}: the suite {{ $labels.suite }} could not measure; its GPUs may be busy"
      - alert: TbSuiteIncomplete
        expr: tb_suite_verdict{verdict="incomplete"} == 1 and ignoring (verdict) time() - tb_suite_last_attempt_time_seconds > 15 * 60
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }}: a run of the suite {{ $labels.suite }} was killed or hangs"
      # Set this to a little more than the longest time between your health checks.
      - alert: TbSuiteStale
        expr: time() - tb_suite_last_attempt_time_seconds{suite="health"} > 25 * 3600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has had no health check for over a day"
      - alert: TbSuiteCorrectedErrors
        expr: tb_suite_device_errors{counter!~".*_uncorrected"} > 100
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.counter }} of {{ $labels.device }} rose by {{ $value }} in one run"
