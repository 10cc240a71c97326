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
        expr: min by (namespace, kind, name, secret) (secretwire_stale_since_timestamp_seconds{state="stale"})
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} runs on old data of Secret {{ $labels.secret }}."
          description: "The data changed at {{ $value | humanizeTimestamp }}. Run: secretwire explain secret/{{ $labels.secret }} -n {{ $labels.namespace }}"
      - alert: SecretwirePossiblyStale
        expr: max by (namespace, kind, name, secret) (secretwire_possibly_stale_cause{cause=~"recreated|changed|missed-write"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} probably runs on old data of Secret {{ $labels.secret }}."
          description: "The Secret was created again, or changed without a record of which keys changed. Run: secretwire explain secret/{{ $labels.secret }} -n {{ $labels.namespace }}"
      - alert: SecretwireUnchecked
        expr: max by (namespace, kind, name, secret, reason) (secretwire_unchecked_subject)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} may run on old data of Secret {{ $labels.secret }}."
          description: "secretwire cannot tell which data its pods have ({{ $labels.reason }}). Run: secretwire audit -n {{ $labels.namespace }}"
      - alert: SecretwireUnexplainedWrite
        # Only one replica gets each call, and its word counts for all.
        expr: >-
          max by (namespace, kind, name, secret) (secretwire_possibly_stale_cause{cause="unknown"})
          unless on (namespace, kind, name, secret) secretwire_possibly_stale_cause{cause!="unknown"}
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Secret {{ $labels.secret }} was written after {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} started."
          description: "No replica saw whether its data changed. Run: secretwire explain secret/{{ $labels.secret }} -n {{ $labels.namespace }}"
      - alert: SecretwireWiringErrors
        expr: max by (namespace, kind, name, secret, code) (secretwire_finding_subject{code!~"sync-failing|sync-overdue|failing-after-rotation|expiring"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has {{ $labels.code }}{{ with $labels.secret }} for Secret {{ . }}{{ end }}."
          description: "A rotation may restart nothing. Run: secretwire audit -n {{ $labels.namespace }}"
      - alert: SecretwireSyncFailing
        expr: max by (namespace, kind, name, secret) (secretwire_finding_subject{code="sync-failing"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} cannot sync Secret {{ $labels.secret }}."
          description: "A rotation will not reach it. Run: secretwire explain externalsecret/{{ $labels.name }} -n {{ $labels.namespace }}"
      - alert: SecretwireSyncOverdue
        expr: max by (namespace, kind, name, secret) (secretwire_finding_subject{code="sync-overdue"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "ESO has stopped syncing {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}."
          description: "A rotation will not reach Secret {{ $labels.secret }}. Check that ESO is running."
      - alert: SecretwireLaggingSecretOutage
        # A container that keeps exiting looks well for a moment after each start.
        expr: max by (namespace, kind, name, secret) (max_over_time(secretwire_lagging_secret{severity="error"}[1m]))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Secret {{ $labels.namespace }}/{{ $labels.secret }} lacks the newest value, and its consumers are failing."
          description: "The old value has probably stopped working. For the command that syncs the Secret, run: secretwire audit -A"
      - alert: SecretwireLaggingSecret
        expr: max by (namespace, kind, name, secret) (secretwire_lagging_secret{severity="warning"})
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: "Secret {{ $labels.namespace }}/{{ $labels.secret }} lacks the newest value, which another Secret has."
          description: "Do not revoke the old value yet. For the command that syncs the Secret, run: secretwire audit -A"
      - alert: SecretwireFailingAfterRotation
        # A container that keeps exiting looks well for a moment after each start.
        expr: max by (namespace, kind, name, secret) (max_over_time(secretwire_finding_subject{code="failing-after-rotation"}[1m]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} fails on the new data of Secret {{ $labels.secret }}."
          description: "Do not restart healthy workloads, and do not revoke the old value. Run: secretwire explain secret/{{ $labels.secret }} -n {{ $labels.namespace }}"
      - alert: SecretwireExpiring
        expr: max by (namespace, kind, name, secret) (secretwire_finding_subject{code="expiring"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} may hold a certificate of Secret {{ $labels.secret }} that will expire soon."
          description: "For the date, run: secretwire explain secret/{{ $labels.secret }} -n {{ $labels.namespace }}"
      - alert: SecretwireSecretTooOld
        # The first number is the limit in days, and 0 turns the alert off.
        expr: (vector(0) > 0) < on () group_right () (time() - max by (namespace, secret) (secretwire_secret_changed_timestamp_seconds)) / 86400
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Secret {{ $labels.namespace }}/{{ $labels.secret }} has not changed for longer than the limit."
          description: "Run: secretwire inventory -n {{ $labels.namespace }}"
      - alert: SecretwireTooManyToName
        expr: max by (about) (secretwire_series_left_out{about!~"possibly-stale|unknown|other-keys|metadata"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} more objects have {{ $labels.about }}, and get no alert of their own."
          description: "Run: secretwire audit -A"
      - alert: SecretwireReloaderDown
        expr: max(secretwire_reloader_up) == 0 unless on () max(secretwire_namespaces{restarts="reloader"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No Reloader has a ready pod, so a rotation restarts nothing.
          description: "Run: secretwire audit -A"
      - alert: SecretwireHealingHeldUp
        expr: max(secretwire_heal_held_up) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some stale workloads are not being restarted. A new value is failing, or they have waited too long for their turn.
          description: "Their HealHalted or HealWaiting Events say why. Run: secretwire audit -A"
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
          summary: "secretwire cannot watch {{ $labels.kind }} objects, so its answers may be out of date."
      - alert: SecretwireWatchLagging
        expr: max by (kind) (secretwire_watch_lag_seconds) > 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Changes to {{ $labels.kind }} objects reach secretwire late."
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
          summary: secretwire had internal faults, and allowed requests without checking them.
      - alert: SecretwireSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(secretwire_admission_duration_seconds_bucket[10m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One admission request in a hundred takes over half a second.
