{{- $readsSecrets := include "secretwire.readsSecrets" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "secretwire.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: secretwire
  labels: {{- include "secretwire.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  {{- if $readsSecrets }}
  # Secrets are read as metadata only, but RBAC has no narrower verb for that.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  {{- end }}
  {{- if or (has "eso" .Values.secrets) (has "all" .Values.secrets) }}
  - apiGroups: [external-secrets.io]
    resources: [externalsecrets]
    verbs: [list, watch]
  {{- if and .Values.rotationCheck $readsSecrets }}
  # To tell which ExternalSecrets fetch one credential.
  - apiGroups: [external-secrets.io]
    resources: [secretstores, clustersecretstores, pushsecrets]
    verbs: [list, watch]
  {{- if and .Values.rbac.write (ne (toString .Values.rbac.sync) "false") }}
  # To make a lagging Secret sync, under delivery or healing.
  - apiGroups: [external-secrets.io]
    resources: [externalsecrets]
    verbs: [patch]
  {{- end }}
  {{- end }}
  {{- end }}
  # Deployments are always read, as Reloader is one.
  - apiGroups: [apps]
    resources: {{ prepend (include "secretwire.appsResources" . | splitList ", ") "deployments" | compact | uniq | toJson }}
    verbs: [get, list, watch]
  {{- range $plural, $api := include "secretwire.customWorkloads" . | fromYaml }}
  {{- if has $plural $.Values.workloads }}
  - apiGroups: [{{ $api.group }}]
    resources: [{{ $plural }}]
    verbs: [get, list, watch{{ if $.Values.rbac.write }}, patch{{ end }}]
  {{- end }}
  {{- end }}
  {{- if and .Values.rotationCheck $readsSecrets }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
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
  {{- if eq .Values.certificate.source "self-managed" }}
  # To keep caBundle right.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [secretwire]
    verbs: [list, watch, update]
  {{- else }}
  # To know where the validating call follows the mutating one.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [secretwire]
    verbs: [list, watch]
  {{- end }}
  {{- if .Values.rbac.write }}
  # The backfill, delivery and healing.
  {{- if $readsSecrets }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, patch]
  {{- if .Values.rotationCheck }}
  # For pods that ask for it, and for a StatefulSet's stuck pod.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  {{- end }}
  {{- with include "secretwire.appsResources" . }}
  - apiGroups: [apps]
    resources: [{{ . }}]
    verbs: [patch]
  {{- end }}
  {{- end }}
{{- if (.Values.reports).enabled }}
  - apiGroups: [openreports.io]
    resources: [reports]
    verbs: [list, create, update, delete]
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports]
    verbs: [list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: secretwire-view-reports
  labels: {{- include "secretwire.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [openreports.io]
    resources: [reports]
    verbs: [get, list, watch]
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports]
    verbs: [get, list, watch]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: secretwire
  labels: {{- include "secretwire.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: secretwire
subjects:
  - kind: ServiceAccount
    name: secretwire
    namespace: {{ .Release.Namespace | quote }}
{{- if or (eq .Values.certificate.source "self-managed") (include "secretwire.mayRestart" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "secretwire.metadata" . | nindent 2 }}
rules:
  {{- if eq .Values.certificate.source "self-managed" }}
  # The CA. RBAC cannot confine create to one name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [secretwire-ca]
    verbs: [{{ if not $readsSecrets }}list, watch, {{ end }}update]
  {{- end }}
  {{- if include "secretwire.mayRestart" . }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [secretwire-heal]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "secretwire.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: secretwire
subjects:
  - kind: ServiceAccount
    name: secretwire
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
