# For `promtool test rules`.
rule_files: [../manifests/chart/files/alerts.yaml]
tests:
  - name: two replicas raise one alert that names a stale workload, and it ends with the series
    interval: 1m
    input_series:
      - {series: 'secretwire_stale_since_timestamp_seconds{pod="a", namespace="shop", kind="Deployment", name="api", secret="db", state="stale"}', values: 60x20 stale}
      - {series: 'secretwire_stale_since_timestamp_seconds{pod="b", namespace="shop", kind="Deployment", name="api", secret="db", state="stale"}', values: 120x20 stale}
      - {series: 'secretwire_stale_since_timestamp_seconds{pod="a", namespace="shop", kind="Deployment", name="web", secret="db", state="possibly-stale"}', values: 60x30}
    alert_rule_test:
      - {alertname: SecretwireStaleWorkloads, eval_time: 14m, exp_alerts: []}
      - alertname: SecretwireStaleWorkloads
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, kind: Deployment, name: api, secret: db}
            exp_annotations:
              summary: "Deployment shop/api runs on old data of Secret db."
              description: "The data changed at 1970-01-01 00:01:00 +0000 UTC. Run: secretwire explain secret/db -n shop"
      - {alertname: SecretwireStaleWorkloads, eval_time: 22m, exp_alerts: []}
  - name: a new Secret, a seen change and a missed write alert, and an edit of metadata does not
    interval: 1m
    input_series:
      - {series: 'secretwire_possibly_stale_cause{pod="a", namespace="shop", kind="Deployment", name="remade", secret="db", cause="recreated"}', values: 1x20}
      - {series: 'secretwire_possibly_stale_cause{pod="a", namespace="shop", kind="Deployment", name="missed", secret="db", cause="missed-write"}', values: 1x20}
      - {series: 'secretwire_possibly_stale_cause{pod="a", namespace="shop", kind="Deployment", name="seen", secret="db", cause="changed"}', values: 1x20}
      - {series: 'secretwire_possibly_stale_cause{pod="b", namespace="shop", kind="Deployment", name="seen", secret="db", cause="unknown"}', values: 1x20}
      - {series: 'secretwire_possibly_stale_cause{pod="a", namespace="shop", kind="Deployment", name="labelled", secret="db", cause="metadata"}', values: 1x20}
      - {series: 'secretwire_possibly_stale_cause{pod="b", namespace="shop", kind="Deployment", name="labelled", secret="db", cause="unknown"}', values: 1x20}
      - {series: 'secretwire_possibly_stale_cause{pod="a", namespace="shop", kind="Deployment", name="older", secret="db", cause="unknown"}', values: 1x20}
    alert_rule_test:
      - alertname: SecretwirePossiblyStale
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, kind: Deployment, name: missed, secret: db}
            exp_annotations:
              summary: "Deployment shop/missed probably runs on old data of Secret db."
              description: "The Secret was created again, or changed without a record of which keys changed. Run: secretwire explain secret/db -n shop"
          - exp_labels: {severity: warning, namespace: shop, kind: Deployment, name: remade, secret: db}
            exp_annotations:
              summary: "Deployment shop/remade probably runs on old data of Secret db."
              description: "The Secret was created again, or changed without a record of which keys changed. Run: secretwire explain secret/db -n shop"
          - exp_labels: {severity: warning, namespace: shop, kind: Deployment, name: seen, secret: db}
            exp_annotations:
              summary: "Deployment shop/seen probably runs on old data of Secret db."
              description: "The Secret was created again, or changed without a record of which keys changed. Run: secretwire explain secret/db -n shop"
      - alertname: SecretwireUnexplainedWrite
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: info, namespace: shop, kind: Deployment, name: older, secret: db}
            exp_annotations:
              summary: "Secret db was written after Deployment shop/older started."
              description: "No replica saw whether its data changed. Run: secretwire explain secret/db -n shop"
  - name: pods that cannot be judged are named
    interval: 1m
    input_series:
      - {series: 'secretwire_unchecked_subject{pod="a", namespace="shop", kind="Deployment", name="api", secret="db", reason="secret-missing"}', values: 1x20}
      - {series: 'secretwire_unchecked_subject{pod="b", namespace="shop", kind="Deployment", name="api", secret="db", reason="secret-missing"}', values: 1x20}
    alert_rule_test:
      - alertname: SecretwireUnchecked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, kind: Deployment, name: api, secret: db, reason: secret-missing}
            exp_annotations:
              summary: "Deployment shop/api may run on old data of Secret db."
              description: "secretwire cannot tell which data its pods have (secret-missing). Run: secretwire audit -n shop"
  - name: wiring errors and failing syncs are named
    interval: 1m
    input_series:
      - {series: 'secretwire_finding_subject{pod="a", namespace="shop", kind="Deployment", name="api", secret="db", code="cannot-wire"}', values: 1x40}
      - {series: 'secretwire_finding_subject{pod="b", namespace="shop", kind="Deployment", name="api", secret="db", code="cannot-wire"}', values: 1x40}
      - {series: 'secretwire_finding_subject{namespace="shop", kind="Deployment", name="web", code="bad-pattern"}', values: 1x40}
      - {series: 'secretwire_finding_subject{namespace="shop", kind="ExternalSecret", name="vault", secret="db", code="sync-failing"}', values: 1x40}
    alert_rule_test:
      - alertname: SecretwireWiringErrors
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, kind: Deployment, name: api, secret: db, code: cannot-wire}
            exp_annotations:
              summary: "Deployment shop/api has cannot-wire for Secret db."
              description: "A rotation may restart nothing. Run: secretwire audit -n shop"
          - exp_labels: {severity: warning, namespace: shop, kind: Deployment, name: web, code: bad-pattern}
            exp_annotations:
              summary: "Deployment shop/web has bad-pattern."
              description: "A rotation may restart nothing. Run: secretwire audit -n shop"
      - alertname: SecretwireSyncFailing
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, kind: ExternalSecret, name: vault, secret: db}
            exp_annotations:
              summary: "ExternalSecret shop/vault cannot sync Secret db."
              description: "A rotation will not reach it. Run: secretwire explain externalsecret/vault -n shop"
  - name: a silent ESO and a bad value each raise their own alert, although a crashing pod looks well at times
    interval: 30s
    input_series:
      - {series: 'secretwire_finding_subject{namespace="shop", kind="ExternalSecret", name="db", secret="db", code="sync-overdue"}', values: 1x70}
      - {series: 'secretwire_finding_subject{namespace="shop", kind="Deployment", name="api", secret="db", code="failing-after-rotation"}', values: 1 1 stale 1x66}
    alert_rule_test:
      - {alertname: SecretwireWiringErrors, eval_time: 31m, exp_alerts: []}
      - alertname: SecretwireSyncOverdue
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, kind: ExternalSecret, name: db, secret: db}
            exp_annotations:
              summary: "ESO has stopped syncing ExternalSecret shop/db."
              description: "A rotation will not reach Secret db. Check that ESO is running."
      - alertname: SecretwireFailingAfterRotation
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, kind: Deployment, name: api, secret: db}
            exp_annotations:
              summary: "Deployment shop/api fails on the new data of Secret db."
              description: "Do not restart healthy workloads, and do not revoke the old value. Run: secretwire explain secret/db -n shop"
  - name: a lagging Secret with failing consumers pages once within minutes, although a crashing pod looks well at times
    interval: 30s
    input_series:
      - {series: 'secretwire_lagging_secret{pod="a", namespace="shop", kind="ExternalSecret", name="db", secret="db", severity="error"}', values: 1 stale 1x8 stale}
      - {series: 'secretwire_lagging_secret{pod="b", namespace="shop", kind="ExternalSecret", name="db", secret="db", severity="error"}', values: 1 stale 1x8 stale}
      - {series: 'secretwire_lagging_secret{pod="a", namespace="shop", kind="ExternalSecret", name="db", secret="db", severity="warning"}', values: _ 1 stale}
      - {series: 'secretwire_lagging_secret{pod="a", namespace="billing", kind="ExternalSecret", name="db", secret="db", severity="warning"}', values: 1x20}
    alert_rule_test:
      - {alertname: SecretwireLaggingSecretOutage, eval_time: 30s, exp_alerts: []}
      - alertname: SecretwireLaggingSecretOutage
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, kind: ExternalSecret, name: db, secret: db}
            exp_annotations:
              summary: "Secret shop/db lacks the newest value, and its consumers are failing."
              description: "The old value has probably stopped working. For the command that syncs the Secret, run: secretwire audit -A"
      - {alertname: SecretwireLaggingSecretOutage, eval_time: 8m, exp_alerts: []}
  - name: a lagging Secret with healthy consumers warns only if an hourly refresh does not end the lag
    interval: 1m
    input_series:
      - {series: 'secretwire_lagging_secret{pod="a", namespace="shop", kind="ExternalSecret", name="db", secret="db", severity="warning"}', values: 1x60 stale}
      - {series: 'secretwire_lagging_secret{pod="a", namespace="billing", kind="ExternalSecret", name="db", secret="db", severity="warning"}', values: 1x100}
    alert_rule_test:
      - {alertname: SecretwireLaggingSecret, eval_time: 60m, exp_alerts: []}
      - {alertname: SecretwireLaggingSecretOutage, eval_time: 91m, exp_alerts: []}
      - alertname: SecretwireLaggingSecret
        eval_time: 91m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: billing, kind: ExternalSecret, name: db, secret: db}
            exp_annotations:
              summary: "Secret billing/db lacks the newest value, which another Secret has."
              description: "Do not revoke the old value yet. For the command that syncs the Secret, run: secretwire audit -A"
  - name: a Reloader that no namespace needs may be down, and a watch that lags alerts
    interval: 1m
    input_series:
      - {series: secretwire_reloader_up, values: 0x20}
      - {series: 'secretwire_namespaces{restarts="reloader"}', values: 0x20}
      - {series: 'secretwire_watch_lag_seconds{kind="Pod"}', values: 30x20}
    alert_rule_test:
      - {alertname: SecretwireReloaderDown, eval_time: 15m, exp_alerts: []}
      - alertname: SecretwireWatchLagging
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Pod}
            exp_annotations: {summary: "Changes to Pod objects reach secretwire late."}
  - name: a certificate that is ending alerts, and an old Secret does not unless a limit is set
    interval: 1m
    input_series:
      - {series: 'secretwire_finding_subject{namespace="shop", kind="Deployment", name="api", secret="tls", code="expiring"}', values: 1x130}
      - {series: 'secretwire_secret_changed_timestamp_seconds{namespace="shop", secret="db"}', values: -99999999+0x130}
    alert_rule_test:
      - {alertname: SecretwireSecretTooOld, eval_time: 2h, exp_alerts: []}
      - {alertname: SecretwireWiringErrors, eval_time: 2h, exp_alerts: []}
      - alertname: SecretwireExpiring
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, kind: Deployment, name: api, secret: tls}
            exp_annotations:
              summary: "Deployment shop/api may hold a certificate of Secret tls that will expire soon."
              description: "For the date, run: secretwire explain secret/tls -n shop"
  - name: what the caps leave out alerts only if it would have
    interval: 1m
    input_series:
      - {series: 'secretwire_series_left_out{about="stale"}', values: 4000x20}
      - {series: 'secretwire_series_left_out{about="metadata"}', values: 9x20}
    alert_rule_test:
      - alertname: SecretwireTooManyToName
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, about: stale}
            exp_annotations:
              summary: "4000 more objects have stale, and get no alert of their own."
              description: "Run: secretwire audit -A"
  - name: Reloader is down when no replica sees it, and healing is held up when any says so
    interval: 1m
    input_series:
      - {series: 'secretwire_reloader_up{pod="a"}', values: 0x40}
      - {series: 'secretwire_reloader_up{pod="b"}', values: 1x19 0x20}
      - {series: 'secretwire_heal_held_up{pod="a"}', values: 0x40}
      - {series: 'secretwire_heal_held_up{pod="b"}', values: 0x19 1x20}
    alert_rule_test:
      - {alertname: SecretwireReloaderDown, eval_time: 25m, exp_alerts: []}
      - {alertname: SecretwireHealingHeldUp, eval_time: 25m, exp_alerts: []}
      - alertname: SecretwireReloaderDown
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No Reloader has a ready pod, so a rotation restarts nothing."
              description: "Run: secretwire audit -A"
      - alertname: SecretwireHealingHeldUp
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Some stale workloads are not being restarted. A new value is failing, or they have waited too long for their turn."
              description: "Their HealHalted or HealWaiting Events say why. Run: secretwire audit -A"
  - name: secretwire's own troubles
    interval: 1m
    input_series:
      - {series: 'secretwire_certificate_expiry_timestamp_seconds{pod="a"}', values: 500000x70}
      - {series: 'secretwire_backfill_pending{pod="a"}', values: 3x70}
      - {series: 'secretwire_watch_up{kind="Pod"}', values: 0x70}
      - {series: 'secretwire_watch_up{kind="Secret"}', values: 1x70}
      - {series: 'secretwire_admission_faults_total{pod="a"}', values: 0x10 1x60}
      - {series: 'secretwire_admission_duration_seconds_bucket{le="0.5"}', values: 0+1x70}
      - {series: 'secretwire_admission_duration_seconds_bucket{le="1.0"}', values: 0+10x70}
      - {series: 'secretwire_admission_duration_seconds_bucket{le="+Inf"}', values: 0+10x70}
    alert_rule_test:
      - {alertname: SecretwireDown, eval_time: 61m, exp_alerts: []}
      - {alertname: SecretwireFaults, eval_time: 40m, exp_alerts: []}
      - alertname: SecretwireDown
        eval_time: 85m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No secretwire replica is serving, so nothing is wired or validated."
      - alertname: SecretwireBackfillStuck
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Existing objects are not getting wired. Run secretwire verify, and look for WiringFailed Events."
      - alertname: SecretwireWatchDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Pod}
            exp_annotations:
              summary: "secretwire cannot watch Pod objects, so its answers may be out of date."
      - alertname: SecretwireCertificateExpiring
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The webhook's certificate expires within a week, and is not being renewed."
      - alertname: SecretwireFaults
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "secretwire had internal faults, and allowed requests without checking them."
      - alertname: SecretwireSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "One admission request in a hundred takes over half a second."
