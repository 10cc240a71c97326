apiVersion: apps/v1
kind: Deployment
metadata:
  name: shape
spec:
  paused: sometimes
  selector: {matchLabels: {app: shape}}
  template:
    metadata:
      labels: {app: shape}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
