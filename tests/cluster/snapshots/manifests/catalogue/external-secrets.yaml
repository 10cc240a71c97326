# ExternalSecrets, each named after what is right or wrong with it.
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: db
  annotations:
    reloader.stakater.com/match: "true"
spec:
  data: [{secretKey: password, remoteRef: {key: db}}]
  refreshInterval: 1h0m0s
status: {refreshTime: "2020-01-01T00:00:00Z"}
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: cache
  annotations:
    reloader.stakater.com/match: "true"
spec:
  data: [{secretKey: password, remoteRef: {key: cache}}]
  refreshPolicy: OnChange
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: created-once
  annotations:
    reloader.stakater.com/match: "true"
spec:
  data: [{secretKey: password, remoteRef: {key: created-once}}]
  refreshPolicy: CreatedOnce
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: no-match
spec:
  data: [{secretKey: password, remoteRef: {key: no-match}}]
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: no-match-in-template
spec:
  data: [{secretKey: password, remoteRef: {key: no-match-in-template}}]
  target:
    template:
      type: Opaque
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: match-outside-template
  annotations:
    reloader.stakater.com/match: "true"
spec:
  data: [{secretKey: password, remoteRef: {key: match-outside-template}}]
  target:
    template:
      type: Opaque
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: rendered-match
spec:
  data: [{secretKey: password, remoteRef: {key: rendered-match}}]
  target: {template: {metadata: {annotations: {reloader.stakater.com/match: "{{ .match }}"}}}}
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: match-yes
  annotations:
    reloader.stakater.com/match: "yes"
spec:
  data: [{secretKey: password, remoteRef: {key: match-yes}}]
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: search-on-writer
  annotations:
    reloader.stakater.com/match: "true"
    reloader.stakater.com/search: "true"
spec:
  data: [{secretKey: password, remoteRef: {key: search-on-writer}}]
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: match-as-label
  labels:
    reloader.stakater.com/match: "true"
spec:
  data: [{secretKey: password, remoteRef: {key: match-as-label}}]
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: failing
  annotations:
    reloader.stakater.com/match: "true"
spec:
  data: [{secretKey: password, remoteRef: {key: failing}}]
status: {conditions: [{type: Ready, status: "False", reason: SecretSyncedError}]}
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: generated
  annotations:
    reloader.stakater.com/match: "true"
spec:
  dataFrom: [{sourceRef: {generatorRef: {name: password}}}]
  refreshInterval: 15m
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: hashed
spec:
  data: [{secretKey: password, remoteRef: {key: hashed}}]
  target:
    template:
      data: {hash: "{{ bcrypt .password }}"}
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: shared-password
spec:
  data: [{secretKey: password, remoteRef: {key: shared}}]
  target: {name: shared, creationPolicy: Orphan}
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: shared-user
spec:
  data: [{secretKey: user, remoteRef: {key: shared}}]
  target: {name: shared, creationPolicy: Orphan}
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: immutable
  annotations:
    reloader.stakater.com/match: "true"
spec:
  target: {immutable: true}
  data: [{secretKey: password, remoteRef: {key: immutable}}]
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: synced-once
  annotations:
    reloader.stakater.com/match: "true"
spec:
  refreshInterval: "0"
  secretStoreRef: {name: vault}
  data: [{secretKey: password, remoteRef: {key: prod/once}}]
