apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: twice
  annotations:
    reloader.stakater.com/match: "true"
spec:
  data: [{secretKey: password, remoteRef: {key: twice}}]
