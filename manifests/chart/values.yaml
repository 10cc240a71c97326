# Whose Secrets count as managed: eso, cert-manager, sealed-secrets, vault-secrets-operator, or all.
secrets: [eso]
# deployments, statefulsets, daemonsets.
workloads: [deployments, statefulsets, daemonsets]

# Left out, besides kube-system and the release's own namespace.
excludeNamespaces: []
# Cover only the namespaces that match.
namespaceSelector:
  matchLabels: {}
  matchExpressions: []

webhook:
  # For workloads. The webhooks for Secrets and ExternalSecrets always fail open.
  failurePolicy: Ignore
  timeoutSeconds: 3
