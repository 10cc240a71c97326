apiVersion: v1
kind: Secret
metadata:
  name: encrypted
sops:
  version: 3.9.0
