groups:
  - name: secretwire
    rules:
      - alert: SecretwireDown
        expr: absent(secretwire_certificate_expiry_timestamp_seconds > 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No secretwire replica is serving, so nothing is wired or validated.
      - alert: SecretwireStaleWorkloads
        expr: max by (namespace) (secretwire_stale_workloads{state="stale"}) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Pods run on old Secret data. Run secretwire audit -n {{ $labels.namespace }}."
      - alert: SecretwireWiringErrors
        expr: max by (namespace, code) (secretwire_findings{code=~"missing-search|missing-match|cannot-wire|bad-value|bad-pattern"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Namespace {{ $labels.namespace }} has {{ $labels.code }}: a rotation may restart nothing."
      - alert: SecretwireBackfillStuck
        expr: min(secretwire_backfill_pending) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Existing objects are not getting wired. Run secretwire verify, and look for WiringFailed Events.
      - alert: SecretwireWatchDown
        expr: min by (kind) (secretwire_watch_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "secretwire cannot watch {{ $labels.kind }} objects, and answers from old knowledge."
      - alert: SecretwireCertificateExpiring
        expr: min(secretwire_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week, and is not being renewed.
      - alert: SecretwireFaults
        expr: sum(increase(secretwire_admission_faults_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: secretwire had internal faults, and allowed requests unjudged.
      - alert: SecretwireSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(secretwire_admission_duration_seconds_bucket[10m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One review in a hundred takes over half a second.
