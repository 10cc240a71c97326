# .ci/run renders these rules from the chart, with prometheusRule.maxSecretAgeDays=90.
rule_files: [../target/max-age-rules.yaml]
tests:
  - name: only a Secret that is older than the limit alerts
    interval: 1m
    input_series:
      # 91 and 89 days before the test begins.
      - {series: 'secretwire_secret_changed_timestamp_seconds{namespace="shop", secret="db"}', values: -7862400+0x130}
      - {series: 'secretwire_secret_changed_timestamp_seconds{namespace="shop", secret="mail"}', values: -7689600+0x130}
    alert_rule_test:
      - alertname: SecretwireSecretTooOld
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: info, namespace: shop, secret: db}
            exp_annotations:
              summary: "Secret shop/db has not changed for longer than the limit."
              description: "Run: secretwire inventory -n shop"
