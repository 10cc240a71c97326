# Name the image that you built and pushed. The chart of a published release names that release's image.
image:
  repository: secretwire
  # The chart's appVersion when empty.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The first phase of a rollout: add nothing and deny nothing, whatever the next two values say.
# Namespace labels still override it.
warnOnly: false
# on or off. The namespace label secretwire.dev/inject overrides it.
inject: "on"
# off, warn or deny. The namespace label secretwire.dev/validate overrides it.
validate: warn

# Who restarts the consumers of managed Secrets: reloader or secretwire. The namespace label secretwire.dev/restarts
# overrides it. secretwire needs rotationCheck, rbac.write and rbac.secrets.
restarts: reloader
# With secretwire, how long a workload's Secrets must have been still before its restart.
settle: 10s
# How long the first workload must stay ready on a new value before secretwire restarts the others.
soak: 30s

# Whose Secrets count as managed: eso, cert-manager, sealed-secrets, vault-secrets-operator, reflector,
# secrets-store-csi, cloudnative-pg, or all.
secrets: [eso]
# deployments, statefulsets, daemonsets, and rollouts for Argo Rollouts.
workloads: [deployments, statefulsets, daemonsets]
# Leave out workloads that a controller owns.
skipOwned: false
# Left out, besides kube-system and the release's own namespace.
excludeNamespaces: []
# Cover only the namespaces that match.
namespaceSelector:
  matchLabels: {}
  matchExpressions: []
# Believe only the Reloader Deployments in these namespaces. When empty, each counts where its RBAC lets it act.
reloaderNamespaces: []
# Deployments that are Reloader whatever their image, each as NAMESPACE/NAME.
reloaderDeployments: []

# Stamp rotations and watch pods for staleness. false drops the right to read pods.
rotationCheck: true
# How long before its end a certificate is reported, or the last tenth of its life if that is shorter.
expiryWarning: 14d
heal:
  # Restart workloads that are proven stale. It needs rotationCheck, rbac.write and rbac.secrets.
  enabled: false
  # How long Reloader is given to go first.
  grace: 5m
  # These three hold for restarts: secretwire too.
  # Such as "Mon-Fri 22:00-06:00 Europe/Berlin". At any time, when empty.
  windows: []
  maxRestarts: 2
  fieldManager: secretwire

rbac:
  # false drops all write access to users' objects. Existing objects are then wired at their next update.
  write: true
  # false drops every right on Secrets outside this namespace, and the right to read pods. It needs secrets: [eso].
  # Stale pods are then found only by the commands: see docs/security.md.
  secrets: true
  # false drops the right to patch ExternalSecrets. Delivery and healing then cannot make a lagging Secret sync.
  sync: true

webhook:
  # For workloads. The webhooks for Secrets and ExternalSecrets always fail open.
  # Install and uninstall with Ignore: under Fail, workloads cannot be written while no pod is ready.
  failurePolicy: Ignore
  timeoutSeconds: 3
  # true calls the validating webhook in every namespace, and not only in those that deny. That is a second call for
  # most writes, and makes warnings take in what later mutating webhooks change.
  alwaysValidate: false
  annotations: {}

certificate:
  # self-managed, cert-manager, or secret (an existing kubernetes.io/tls Secret).
  # To change it later, follow docs/install.md.
  source: self-managed
  # For self-managed. The CA is replaced halfway through. Below two weeks, the expiry alert would fire.
  caValidity: 8760h
  # For cert-manager. When empty, the chart makes a CA of its own with cert-manager.
  issuerRef: {}
  # For secret: its name, and the PEM of the CA that signed it.
  secretName: ""
  caBundle: ""

ports:
  # Private GKE clusters let the control plane reach only 443 and 10250.
  webhook: 10250
  ops: 8080
# For networks where the control plane cannot reach pods. It needs ports that are free on the nodes.
hostNetwork: false

replicas: 2
# Enough for 50,000 Secrets, 10,000 workloads and 30,000 pods: see docs/performance.md.
resources:
  requests:
    cpu: 50m
    memory: 96Mi
  limits:
    cpu: "2"
    memory: 256Mi
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
# When empty, replicas are spread over nodes and zones where that is possible.
topologySpreadConstraints: []
affinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}

log:
  level: info
  format: text
# More flags for serve, such as Reloader's renamed keys.
extraArgs: []

networkPolicy:
  enabled: false
  # NetworkPolicy peers. When a list is empty, any address may use that port.
  apiServer: []
  metricsFrom: []
  apiServerPorts: [443, 6443]

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  # Above 0, an alert fires for a managed Secret whose last proven change is older than so many days.
  maxSecretAgeDays: 0
  labels: {}
# A ConfigMap with the dashboard. The label is the one that Grafana's sidecar looks for.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}
reports:
  # Keep each namespace's findings in an openreports.io or wgpolicyk8s.io report, which the view role may read.
  enabled: false
