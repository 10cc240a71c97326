# Workloads that are paired, or opt out, in each way.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-and-match
  labels:
    tier: "web"
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: search-and-match}}
  template:
    metadata:
      labels: {app: search-and-match}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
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
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: wired}}]}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: auto
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  selector: {matchLabels: {app: auto}}
  template:
    metadata:
      labels: {app: auto}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: auto-in-template
spec:
  selector: {matchLabels: {app: auto-in-template}}
  template:
    metadata:
      labels: {app: auto-in-template}
      annotations:
        reloader.stakater.com/auto: "true"
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: listed
  annotations:
    secret.reloader.stakater.com/reload: "db"
spec:
  selector: {matchLabels: {app: listed}}
  template:
    metadata:
      labels: {app: listed}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: listed-in-template
spec:
  selector: {matchLabels: {app: listed-in-template}}
  template:
    metadata:
      labels: {app: listed-in-template}
      annotations:
        secret.reloader.stakater.com/reload: "d."
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: no-secrets
spec:
  selector: {matchLabels: {app: no-secrets}}
  template:
    metadata:
      labels: {app: no-secrets}
    spec:
      containers: [{name: main, image: app}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: unmanaged
spec:
  selector: {matchLabels: {app: unmanaged}}
  template:
    metadata:
      labels: {app: unmanaged}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: plain}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: undefined
spec:
  selector: {matchLabels: {app: undefined}}
  template:
    metadata:
      labels: {app: undefined}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: absent}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: auto-false
  annotations:
    reloader.stakater.com/auto: "false"
spec:
  selector: {matchLabels: {app: auto-false}}
  template:
    metadata:
      labels: {app: auto-false}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-false
  annotations:
    reloader.stakater.com/search: "false"
spec:
  selector: {matchLabels: {app: search-false}}
  template:
    metadata:
      labels: {app: search-false}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ignored
  annotations:
    secretwire.dev/ignore: "true"
spec:
  selector: {matchLabels: {app: ignored}}
  template:
    metadata:
      labels: {app: ignored}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ignored-with-search
  annotations:
    reloader.stakater.com/search: "true"
    secretwire.dev/ignore: "true"
spec:
  selector: {matchLabels: {app: ignored-with-search}}
  template:
    metadata:
      labels: {app: ignored-with-search}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: excludes
  annotations:
    reloader.stakater.com/search: "true"
    secrets.exclude.reloader.stakater.com/reload: "db"
spec:
  selector: {matchLabels: {app: excludes}}
  template:
    metadata:
      labels: {app: excludes}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
# It says both, and Reloader restarts it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-with-auto-false
  annotations:
    reloader.stakater.com/search: "true"
    reloader.stakater.com/auto: "false"
spec:
  selector: {matchLabels: {app: search-with-auto-false}}
  template:
    metadata:
      labels: {app: search-with-auto-false}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
# Reloader restarts it, since auto does not read match.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: auto-on-match-false
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  selector: {matchLabels: {app: auto-on-match-false}}
  template:
    metadata:
      labels: {app: auto-on-match-false}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: match-false}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-on-match-false
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: search-on-match-false}}
  template:
    metadata:
      labels: {app: search-on-match-false}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: match-false}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-on-reloader-ignores
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: search-on-reloader-ignores}}
  template:
    metadata:
      labels: {app: search-on-reloader-ignores}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: reloader-ignores}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-on-secretwire-ignores
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: search-on-secretwire-ignores}}
  template:
    metadata:
      labels: {app: search-on-secretwire-ignores}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: secretwire-ignores}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wired-then-opted-out
  annotations:
    reloader.stakater.com/search: "true"
    secretwire.dev/wired: "true"
    reloader.stakater.com/auto: "false"
spec:
  selector: {matchLabels: {app: wired-then-opted-out}}
  template:
    metadata:
      labels: {app: wired-then-opted-out}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wired-then-hiding
  annotations:
    reloader.stakater.com/search: "true"
    secretwire.dev/wired: "true"
spec:
  selector: {matchLabels: {app: wired-then-hiding}}
  template:
    metadata:
      labels: {app: wired-then-hiding}
      annotations:
        reloader.stakater.com/auto: "true"
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wired-then-overriding
  annotations:
    reloader.stakater.com/search: "true"
    secretwire.dev/wired: "true"
    configmap.reloader.stakater.com/auto: "false"
spec:
  selector: {matchLabels: {app: wired-then-overriding}}
  template:
    metadata:
      labels: {app: wired-then-overriding}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wired-then-overruled
  annotations:
    reloader.stakater.com/search: "false"
    secretwire.dev/wired: "true"
spec:
  selector: {matchLabels: {app: wired-then-overruled}}
  template:
    metadata:
      labels: {app: wired-then-overruled}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: job
spec:
  schedule: "@yearly"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: rollout
  annotations:
    reloader.stakater.com/search: "true"
spec:
  selector: {matchLabels: {app: rollout}}
  template:
    metadata:
      labels: {app: rollout}
    spec:
      containers: [{name: main, image: app, envFrom: [{secretRef: {name: db}}]}]
