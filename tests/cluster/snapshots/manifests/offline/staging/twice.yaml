apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: twice
spec:
  data: [{secretKey: password, remoteRef: {key: twice}}]
