# Generated from ../chart by ../generate.sh. Do not edit.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: secretwire
  namespace: "secretwire"
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: secretwire
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: secretwire
  namespace: "secretwire"
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: secretwire
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # Secrets are read as metadata only, but RBAC has no narrower verb for that.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [external-secrets.io]
    resources: [externalsecrets]
    verbs: [list, watch]
  # To tell which ExternalSecrets fetch one credential.
  - apiGroups: [external-secrets.io]
    resources: [secretstores, clustersecretstores, pushsecrets]
    verbs: [list, watch]
  # To make a lagging Secret sync, under delivery or healing.
  - apiGroups: [external-secrets.io]
    resources: [externalsecrets]
    verbs: [patch]
  # Deployments are always read, as Reloader is one.
  - apiGroups: [apps]
    resources: ["deployments","statefulsets","daemonsets"]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # To tell a real Reloader from a Deployment that only looks like one.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # To tell a rollback from a new fault.
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # To keep caBundle right.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [secretwire]
    verbs: [list, watch, update]
  # The backfill, delivery and healing.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, patch]
  # For pods that ask for it, and for a StatefulSet's stuck pod.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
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
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: secretwire
subjects:
  - kind: ServiceAccount
    name: secretwire
    namespace: "secretwire"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: secretwire
  namespace: "secretwire"
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.2.0"
rules:
  # The CA. RBAC cannot confine create to one name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [secretwire-ca]
    verbs: [update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [secretwire-heal]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: secretwire
  namespace: "secretwire"
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: secretwire
subjects:
  - kind: ServiceAccount
    name: secretwire
    namespace: "secretwire"
---
apiVersion: v1
kind: Service
metadata:
  name: secretwire
  namespace: "secretwire"
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: secretwire
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: ops, port: 8080, targetPort: ops}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: secretwire
  namespace: "secretwire"
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: secretwire
  template:
    metadata:
      labels:
        app.kubernetes.io/name: secretwire
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: secretwire
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: secretwire
          image: secretwire:0.2.0
          imagePullPolicy: IfNotPresent
          args: ["serve"]
          env:
            - name: SECRETWIRE_BACKFILL
              value: "on"
            - name: SECRETWIRE_CA_VALIDITY
              value: "8760h"
            - name: SECRETWIRE_EXPIRY_WARNING
              value: "14d"
            - name: SECRETWIRE_FIELD_MANAGER
              value: "secretwire"
            - name: SECRETWIRE_INJECT
              value: "on"
            - name: SECRETWIRE_LISTEN
              value: "[::]:10250"
            - name: SECRETWIRE_LOG_FORMAT
              value: "text"
            - name: SECRETWIRE_LOG_LEVEL
              value: "info"
            - name: SECRETWIRE_MAX_RESTARTS
              value: "2"
            - name: SECRETWIRE_NAMESPACE
              value: "secretwire"
            - name: SECRETWIRE_OPS_LISTEN
              value: "[::]:8080"
            - name: SECRETWIRE_RESTARTS
              value: "reloader"
            - name: SECRETWIRE_SECRETS
              value: "eso"
            - name: SECRETWIRE_SETTLE
              value: "10s"
            - name: SECRETWIRE_SOAK
              value: "30s"
            - name: SECRETWIRE_VALIDATE
              value: "warn"
            - name: SECRETWIRE_WORKLOADS
              value: "deployments,statefulsets,daemonsets"
          ports:
            - name: webhook
              containerPort: 10250
            - name: ops
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: ops}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            limits:
              cpu: "2"
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 96Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: secretwire
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: secretwire
---
# Whoever issues the certificate owns caBundle, so it is rendered only when the user supplies it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: secretwire
  labels:
    app.kubernetes.io/name: secretwire
    app.kubernetes.io/version: "0.2.0"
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
    objectSelector:
      matchExpressions:
        - {key: owner, operator: NotIn, values: [helm]}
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
  - name: helm-owner.secrets.secretwire.dev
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
    objectSelector:
      matchExpressions:
        - {key: owner, operator: In, values: [helm]}
        - {key: status, operator: DoesNotExist}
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
  - name: helm-labels.secrets.secretwire.dev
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
    objectSelector:
      matchExpressions:
        - {key: owner, operator: In, values: [helm]}
        - {key: status, operator: Exists}
        - {key: reconcile.external-secrets.io/managed, operator: Exists}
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
    app.kubernetes.io/version: "0.2.0"
webhooks:
  # In the namespaces that this leaves out, /mutate gives the warnings.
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
        - {key: secretwire.dev/validate, operator: NotIn, values: ["warn", "off"]}
        - {key: secretwire.dev/validate, operator: Exists}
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
    # With no rules it is never called. It is kept so that its caBundle is in place for a rollback.
    failurePolicy: Ignore
