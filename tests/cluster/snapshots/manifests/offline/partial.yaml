apiVersion: apps/v1
kind: Deployment
metadata:
  name: partial
spec:
  replicas: 3
