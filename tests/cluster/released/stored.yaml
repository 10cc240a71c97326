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
# The rest is as commit facc524 left it. This is format 3 of the stamp, with every field.
by-key:
  apiVersion: v1
  kind: Secret
  metadata:
    name: by-key
    annotations:
      reconcile.external-secrets.io/data-hash: "0"
      reloader.stakater.com/match: "true"
      secretwire.dev/wired: "true"
      secretwire.dev/rotation: '{"changedAt":"2020-01-01T00:00:00Z","bound":"2020-02-01T00:00:00Z","keys":{"password":"2020-01-01T00:00:00Z"},"otherKeys":{"noLaterThan":"2019-12-01T00:00:00Z"},"missed":true,"kubeletCache":"clear","certificate":"unreadable","replaced":[{"at":"2019-12-01T00:00:00Z","from":"2019-10-01T00:00:00Z","until":"2099-01-01T00:00:00Z"}]}'
  immutable: true
  data: {password: Zmlyc3Q=, tls.crt: Zmlyc3Q=}
# Format 2 of the attempts, and format 1 of the delivery periods. UNTIL stands for the time at which delivery was switched off.
delivering-lease:
  apiVersion: coordination.k8s.io/v1
  kind: Lease
  metadata:
    name: secretwire-heal
    annotations:
      secretwire.dev/attempts: '[{"namespace":"released-delivery","kind":"Deployment","name":"spent","change":"CHANGE","count":3,"at":"2020-01-01T00:00:00.123456789Z","generation":1,"healthy":true,"ended":true}]'
      secretwire.dev/delivery: '{"released-delivery":{"since":"2020-01-01T00:00:00Z","until":"UNTIL"}}'
  spec:
    holderIdentity: secretwire-0
    leaseDurationSeconds: 15
    renewTime: "2020-01-01T00:00:00.123456Z"
