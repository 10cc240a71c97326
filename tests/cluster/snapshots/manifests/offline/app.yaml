# What only a file can hold.
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: token
  annotations:
    reloader.stakater.com/match: true
spec:
  data: [{secretKey: password, remoteRef: {key: token}}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: unquoted
  annotations:
    reloader.stakater.com/search: true
spec:
  selector: {matchLabels: {app: unquoted}}
  template:
    metadata:
      labels: {app: unquoted}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: token}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: unquoted-yes
spec:
  selector: {matchLabels: {app: unquoted-yes}}
  template:
    metadata:
      labels: {app: unquoted-yes}
      annotations:
        reloader.stakater.com/auto: yes
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: token}}]}]
---
apiVersion: external-secrets.io/v1
kind: ClusterExternalSecret
metadata:
  name: shared
spec:
  namespaces: [shop]
  externalSecretSpec:
    data: [{secretKey: password, remoteRef: {key: shared}}]
---
apiVersion: external-secrets.io/v1
kind: ClusterExternalSecret
metadata:
  name: shared-template
spec:
  namespaces: [shop]
  externalSecretSpec:
    data: [{secretKey: password, remoteRef: {key: shared-template}}]
    target:
      template:
        type: Opaque
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shares
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: shares}}
  template:
    metadata:
      labels: {app: shares}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: shared}}, {secretRef: {name: shared-template}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ambiguous
spec:
  selector: {matchLabels: {app: ambiguous}}
  template:
    metadata:
      labels: {app: ambiguous}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: twice}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: system
  namespace: kube-system
spec:
  selector: {matchLabels: {app: system}}
  template:
    metadata:
      labels: {app: system}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: token}}]}]
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: borrower
spec:
  workloadRef: {apiVersion: apps/v1, kind: Deployment, name: shares}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: anchored
  annotations: &common
    team: shop
spec:
  selector: {matchLabels: {app: anchored}}
  template:
    metadata:
      labels: {app: anchored}
      annotations: *common
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: token}}]}]
