# Chart values that have cert-manager issue the webhook's certificate and fill in caBundle.
certificate:
  source: cert-manager
  # Leave this out, and the chart makes a CA of its own. An issuer of yours must put ca.crt in the Secret.
  issuerRef:
    kind: ClusterIssuer
    name: internal-ca
