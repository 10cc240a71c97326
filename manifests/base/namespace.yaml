apiVersion: v1
kind: Namespace
metadata:
  name: secretwire
  labels:
    pod-security.kubernetes.io/enforce: restricted
