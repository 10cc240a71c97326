# Objects as version 0.1.0 left them. The tests fill in the namespace.
changed:
  apiVersion: v1
  kind: Secret
  metadata:
    name: changed
    annotations:
      reconcile.external-secrets.io/data-hash: "0"
      reloader.stakater.com/match: "true"
      secretwire.dev/wired: "true"
      secretwire.dev/rotation: '{"changedAt":"2020-01-01T00:00:00Z","bound":"2020-02-01T00:00:00Z"}'
  data: {password: Zmlyc3Q=}
bounded:
  apiVersion: v1
  kind: Secret
  metadata:
    name: bounded
    annotations:
      reconcile.external-secrets.io/data-hash: "0"
      reloader.stakater.com/match: "true"
      secretwire.dev/wired: "true"
      secretwire.dev/rotation: '{"noLaterThan":"2020-01-01T00:00:00Z","bound":"2020-02-01T00:00:00Z"}'
  data: {password: Zmlyc3Q=}
wired:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: wired
    annotations:
      reloader.stakater.com/search: "true"
      secretwire.dev/wired: "true"
  spec:
    selector: {matchLabels: {app: wired}}
    template:
      metadata:
        labels: {app: wired}
      spec:
        containers: [{name: main, image: app, envFrom: [{secretRef: {name: changed}}]}]
# CHANGE stands for the time at which the Secret changed.
lease:
  apiVersion: coordination.k8s.io/v1
  kind: Lease
  metadata:
    name: secretwire-heal
    annotations:
      secretwire.dev/attempts: '[{"namespace":"released-heal","kind":"Deployment","name":"spent","change":"CHANGE","count":3,"at":"2020-01-01T00:00:00.123456789Z","generation":1,"healthy":true},{"namespace":"released-heal","kind":"Deployment","name":"tried-twice","change":"CHANGE","count":2,"at":"2020-01-01T00:00:00.123456789Z","generation":1,"healthy":false},{"namespace":"released-heal","kind":"StatefulSet","name":"spent-set","change":"CHANGE","count":3,"at":"2020-01-01T00:00:00.123456789Z","generation":1,"healthy":false}]'
  spec:
    holderIdentity: secretwire-0
    leaseDurationSeconds: 15
    renewTime: "2020-01-01T00:00:00.123456Z"
