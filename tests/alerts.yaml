# For `promtool test rules`.
rule_files: [../manifests/chart/files/alerts.yaml]
tests:
  - name: two replicas raise one alert, and only for errors
    interval: 1m
    input_series:
      - {series: 'secretwire_findings{pod="a", namespace="shop", code="cannot-wire"}', values: 1x60}
      - {series: 'secretwire_findings{pod="b", namespace="shop", code="cannot-wire"}', values: 1x60}
      - {series: 'secretwire_findings{pod="a", namespace="shop", code="shadowed"}', values: 1x60}
      - {series: 'secretwire_certificate_expiry_timestamp_seconds{pod="a"}', values: 9000000x40}
    alert_rule_test:
      - alertname: SecretwireWiringErrors
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, code: cannot-wire}
            exp_annotations: {summary: "Namespace shop has cannot-wire: a rotation may restart nothing."}
      - {alertname: SecretwireDown, eval_time: 31m, exp_alerts: []}
      - alertname: SecretwireDown
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No secretwire replica is serving, so nothing is wired or validated."}
  - name: only proven staleness raises an alert
    interval: 1m
    input_series:
      - {series: 'secretwire_stale_workloads{namespace="shop", state="stale"}', values: 1x20}
      - {series: 'secretwire_stale_workloads{namespace="blog", state="possibly-stale"}', values: 1x20}
    alert_rule_test:
      - alertname: SecretwireStaleWorkloads
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop}
            exp_annotations: {summary: Pods run on old Secret data. Run secretwire audit -n shop.}
