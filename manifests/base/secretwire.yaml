# Generated from ../chart by ../generate.sh. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: secretwire
  namespace: "secretwire"
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: secretwire
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.1.0"
rules:
  # The index. Secrets are read as metadata only, but RBAC has no narrower verb for that.
  - apiGroups: [""]
    resources: [namespaces, secrets]
    verbs: [list, watch]
  - apiGroups: [external-secrets.io]
    resources: [externalsecrets]
    verbs: [list, watch]
  # Deployments are always read, as Reloader is one.
  - apiGroups: [apps]
    resources: ["deployments","statefulsets","daemonsets"]
    verbs: [get, list, watch]
  # To tell a rollback from a new fault.
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # The backfill.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, patch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: secretwire
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: secretwire
subjects:
  - kind: ServiceAccount
    name: secretwire
    namespace: "secretwire"
---
# No caBundle is rendered: whoever issues the certificate owns that field, and an upgrade must not touch it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: secretwire
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.1.0"
webhooks:
  - name: workloads.secretwire.dev
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    timeoutSeconds: 3
    clientConfig:
      service:
        name: secretwire
        namespace: "secretwire"
        path: /mutate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","secretwire"]
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets]
        scope: Namespaced
  - name: secrets.secretwire.dev
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    timeoutSeconds: 3
    clientConfig:
      service:
        name: secretwire
        namespace: "secretwire"
        path: /mutate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","secretwire"]
    failurePolicy: Ignore
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [secrets]
        scope: Namespaced
    matchConditions:
      - name: managed
        expression: |-
          has(object.metadata.annotations) && 'reconcile.external-secrets.io/data-hash' in object.metadata.annotations
          || has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.kind == 'ExternalSecret' && o.apiVersion.startsWith('external-secrets.io/'))
          || has(object.metadata.annotations) && 'secretwire.dev/wired' in object.metadata.annotations
          || has(request.options.fieldManager) && request.options.fieldManager == 'secretwire-backfill'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: secretwire
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.1.0"
webhooks:
  - name: workloads.secretwire.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    timeoutSeconds: 3
    clientConfig:
      service:
        name: secretwire
        namespace: "secretwire"
        path: /validate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","secretwire"]
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets]
        scope: Namespaced
    # /mutate has already validated a workload that it leaves wired.
    matchConditions:
      - name: not-wired
        expression: "!has(object.metadata.annotations) || !('secretwire.dev/wired' in object.metadata.annotations)"
  - name: externalsecrets.secretwire.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    timeoutSeconds: 3
    clientConfig:
      service:
        name: secretwire
        namespace: "secretwire"
        path: /validate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","secretwire"]
    rules:
      - apiGroups: [external-secrets.io]
        apiVersions: [v1, v1beta1]
        operations: [CREATE, UPDATE]
        resources: [externalsecrets]
        scope: Namespaced
  - name: secrets.secretwire.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    timeoutSeconds: 3
    clientConfig:
      service:
        name: secretwire
        namespace: "secretwire"
        path: /validate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","secretwire"]
    failurePolicy: Ignore
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [secrets]
        scope: Namespaced
    matchConditions:
      - name: managed
        expression: |-
          has(object.metadata.annotations) && 'reconcile.external-secrets.io/data-hash' in object.metadata.annotations
          || has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.kind == 'ExternalSecret' && o.apiVersion.startsWith('external-secrets.io/'))
          || has(object.metadata.annotations) && 'secretwire.dev/wired' in object.metadata.annotations
          || has(request.options.fieldManager) && request.options.fieldManager == 'secretwire-backfill'
