# Workloads, each named after its fault.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: no-search
  labels:
    tier: "web"
spec:
  selector: {matchLabels: {app: no-search}}
  template:
    metadata:
      labels: {app: no-search}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: no-search-for-two
spec:
  selector: {matchLabels: {app: no-search-for-two}}
  template:
    metadata:
      labels: {app: no-search-for-two}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}, {secretRef: {name: cache}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: no-search-for-three
spec:
  selector: {matchLabels: {app: no-search-for-three}}
  template:
    metadata:
      labels: {app: no-search-for-three}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}, {secretRef: {name: cache}}, {secretRef: {name: created-once}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: neither
spec:
  selector: {matchLabels: {app: neither}}
  template:
    metadata:
      labels: {app: neither}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: unmatched}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: needs-match
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: needs-match}}
  template:
    metadata:
      labels: {app: needs-match}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: unmatched}}, {secretRef: {name: no-match}}, {secretRef: {name: no-match-in-template}}, {secretRef: {name: match-outside-template}}, {secretRef: {name: rendered-match}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-would-hide
spec:
  selector: {matchLabels: {app: search-would-hide}}
  template:
    metadata:
      labels: {app: search-would-hide}
      annotations:
        configmap.reloader.stakater.com/reload: "settings"
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-would-hide-list
spec:
  selector: {matchLabels: {app: search-would-hide-list}}
  template:
    metadata:
      labels: {app: search-would-hide-list}
      annotations:
        secret.reloader.stakater.com/reload: "other"
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-would-override
  annotations:
    configmap.reloader.stakater.com/auto: "false"
spec:
  selector: {matchLabels: {app: search-would-override}}
  template:
    metadata:
      labels: {app: search-would-override}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-would-hide-for-two
spec:
  selector: {matchLabels: {app: search-would-hide-for-two}}
  template:
    metadata:
      labels: {app: search-would-hide-for-two}
      annotations:
        configmap.reloader.stakater.com/reload: "settings"
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}, {secretRef: {name: cache}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-capital
  annotations:
    reloader.stakater.com/search: "True"
spec:
  selector: {matchLabels: {app: search-capital}}
  template:
    metadata:
      labels: {app: search-capital}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: auto-yes
  annotations:
    reloader.stakater.com/auto: "yes"
spec:
  selector: {matchLabels: {app: auto-yes}}
  template:
    metadata:
      labels: {app: auto-yes}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: configmap-auto-yes
  annotations:
    configmap.reloader.stakater.com/auto: "yes"
spec:
  selector: {matchLabels: {app: configmap-auto-yes}}
  template:
    metadata:
      labels: {app: configmap-auto-yes}
    spec:
      containers: [{name: main, image: app}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bad-secret-pattern
  annotations:
    reloader.stakater.com/search: "true"
    secret.reloader.stakater.com/reload: "db,a["
spec:
  selector: {matchLabels: {app: bad-secret-pattern}}
  template:
    metadata:
      labels: {app: bad-secret-pattern}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bad-configmap-pattern
  annotations:
    configmap.reloader.stakater.com/reload: "("
    reloader.stakater.com/auto: "false"
spec:
  selector: {matchLabels: {app: bad-configmap-pattern}}
  template:
    metadata:
      labels: {app: bad-configmap-pattern}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shadowed
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: shadowed}}
  template:
    metadata:
      labels: {app: shadowed}
      annotations:
        reloader.stakater.com/auto: "true"
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: match-on-workload
  annotations:
    reloader.stakater.com/search: "true"
    reloader.stakater.com/match: "true"
spec:
  selector: {matchLabels: {app: match-on-workload}}
  template:
    metadata:
      labels: {app: match-on-workload}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ignore-on-workload
  annotations:
    reloader.stakater.com/search: "true"
    reloader.stakater.com/ignore: "true"
spec:
  selector: {matchLabels: {app: ignore-on-workload}}
  template:
    metadata:
      labels: {app: ignore-on-workload}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: exclude-in-template
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: exclude-in-template}}
  template:
    metadata:
      labels: {app: exclude-in-template}
      annotations:
        secrets.exclude.reloader.stakater.com/reload: "db"
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-as-label
  labels:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: search-as-label}}
  template:
    metadata:
      labels: {app: search-as-label}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: unmounted-volume
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: unmounted-volume}}
  template:
    metadata:
      labels: {app: unmounted-volume}
    spec:
      containers: [{name: main, image: app}]
      volumes: [{name: idle, secret: {secretName: db}}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driver-volume
  annotations:
    reloader.stakater.com/auto: "true"
    secret.reloader.stakater.com/reload: "other"
spec:
  selector: {matchLabels: {app: driver-volume}}
  template:
    metadata:
      labels: {app: driver-volume}
    spec:
      containers: [{name: main, image: app}]
      volumes: [{name: disk, csi: {driver: disk.example.com, nodePublishSecretRef: {name: db}}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: on-delete
  annotations:
    reloader.stakater.com/search: "true"
spec:
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: on-delete}}
  template:
    metadata:
      labels: {app: on-delete}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: partition
  annotations:
    reloader.stakater.com/search: "true"
spec:
  updateStrategy: {rollingUpdate: {partition: 2}}
  selector: {matchLabels: {app: partition}}
  template:
    metadata:
      labels: {app: partition}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: paused
  annotations:
    reloader.stakater.com/search: "true"
spec:
  paused: true
  selector: {matchLabels: {app: paused}}
  template:
    metadata:
      labels: {app: paused}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pause-expired
  annotations:
    reloader.stakater.com/search: "true"
    deployment.reloader.stakater.com/pause-period: "1h"
    deployment.reloader.stakater.com/paused-at: "2020-01-01T00:00:00Z"
spec:
  paused: true
  selector: {matchLabels: {app: pause-expired}}
  template:
    metadata:
      labels: {app: pause-expired}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
# No fault for a hundred years.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pause-running
  annotations:
    reloader.stakater.com/search: "true"
    deployment.reloader.stakater.com/pause-period: "876000h"
    deployment.reloader.stakater.com/paused-at: "2020-01-01T00:00:00Z"
spec:
  paused: true
  selector: {matchLabels: {app: pause-running}}
  template:
    metadata:
      labels: {app: pause-running}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: key-not-written
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: key-not-written}}
  template:
    metadata:
      labels: {app: key-not-written}
    spec:
      containers:
        - name: main
          image: app
          env:
            - {name: USER, valueFrom: {secretKeyRef: {name: db, key: user}}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: keys-missing
spec:
  selector: {matchLabels: {app: keys-missing}}
  template:
    metadata:
      labels: {app: keys-missing}
    spec:
      containers:
        - name: main
          image: app
          env:
            - {name: HOST, valueFrom: {secretKeyRef: {name: plain, key: host}}}
            - {name: PORT, valueFrom: {secretKeyRef: {name: plain, key: port}}}
            - {name: USER, valueFrom: {secretKeyRef: {name: plain, key: user}}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: job-with-search
  annotations:
    reloader.stakater.com/search: "true"
spec:
  schedule: "@yearly"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: restarts-often
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: restarts-often}}
  template:
    metadata:
      labels: {app: restarts-often}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: generated}}]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: input-hash
  annotations:
    prometheus-operator-input-hash: "1"
spec:
  selector: {matchLabels: {app: input-hash}}
  template:
    metadata:
      labels: {app: input-hash}
    spec:
      containers: [{name: main, image: app}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: owned
  annotations:
    reloader.stakater.com/search: "true"
  ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: main, uid: "1", controller: true}]
spec:
  selector: {matchLabels: {app: owned}}
  template:
    metadata:
      labels: {app: owned}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: double-restart
  annotations:
    reloader.stakater.com/search: "true"
    wave.pusher.com/update-on-config-change: "true"
spec:
  selector: {matchLabels: {app: double-restart}}
  template:
    metadata:
      labels: {app: double-restart}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pause-on-template
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: pause-on-template}}
  template:
    metadata:
      labels: {app: pause-on-template}
      annotations:
        deployment.reloader.stakater.com/pause-period: 5m
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: would-loop
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: would-loop}}
  template:
    metadata:
      labels: {app: would-loop}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: hashed}}, {secretRef: {name: shared}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: name-with-namespace
  annotations:
    reloader.stakater.com/search: "true"
    configmap.reloader.stakater.com/reload: "shop/settings"
spec:
  selector: {matchLabels: {app: name-with-namespace}}
  template:
    metadata:
      labels: {app: name-with-namespace}
    spec:
      containers: [{name: main, image: app}]
