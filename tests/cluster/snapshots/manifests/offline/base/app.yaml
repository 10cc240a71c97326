apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: invoices
spec:
  data: [{secretKey: password, remoteRef: {key: invoices}}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: invoices
spec:
  selector: {matchLabels: {app: invoices}}
  template:
    metadata:
      labels: {app: invoices}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: invoices}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: patched
spec:
  selector: {matchLabels: {app: patched}}
  template:
    metadata:
      labels: {app: patched}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: invoices}}]}]
