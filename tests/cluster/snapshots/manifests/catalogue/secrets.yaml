# Secrets. All but `plain` have the marker that ESO leaves.
apiVersion: v1
kind: Secret
metadata:
  name: db
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
    reloader.stakater.com/match: "true"
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: cache
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
    reloader.stakater.com/match: "true"
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: created-once
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
    reloader.stakater.com/match: "true"
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: plain
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: unmatched
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: wired
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
    reloader.stakater.com/match: "true"
    secretwire.dev/wired: "true"
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: wired-and-ignored
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
    reloader.stakater.com/match: "true"
    secretwire.dev/wired: "true"
    secretwire.dev/ignore: "true"
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: match-false
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
    reloader.stakater.com/match: "false"
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: reloader-ignores
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
    reloader.stakater.com/match: "true"
    reloader.stakater.com/ignore: "true"
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: secretwire-ignores
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
    secretwire.dev/ignore: "true"
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: match-capital
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
    reloader.stakater.com/match: "True"
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: ignore-yes
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
    reloader.stakater.com/match: "true"
    reloader.stakater.com/ignore: "yes"
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: auto-on-secret
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
    reloader.stakater.com/match: "true"
    reloader.stakater.com/auto: "true"
data: {password: Zmlyc3Q=}
---
apiVersion: v1
kind: Secret
metadata:
  name: label-on-secret
  labels:
    reloader.stakater.com/match: "true"
  annotations:
    reconcile.external-secrets.io/data-hash: "0"
data: {password: Zmlyc3Q=}
