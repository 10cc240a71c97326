{{- define "secretwire.selectorLabels" -}}
app.kubernetes.io/name: secretwire
{{- end }}

{{- define "secretwire.labels" -}}
{{ include "secretwire.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The built-in kinds among .Values.workloads. */}}
{{- define "secretwire.appsResources" -}}
{{ without .Values.workloads "rollouts" | join ", " }}
{{- end }}

{{/* What every webhook has. Takes a list: the root context, then the path. */}}
{{- define "secretwire.webhook" -}}
{{- $ := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
matchPolicy: Equivalent
timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
clientConfig:
  service:
    name: secretwire
    namespace: {{ $.Release.Namespace | quote }}
    path: {{ last . }}
    port: 443
namespaceSelector:
  {{- with $.Values.namespaceSelector.matchLabels }}
  matchLabels: {{- toYaml . | nindent 4 }}
  {{- end }}
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" $.Release.Namespace) $.Values.excludeNamespaces | uniq | toJson }}
    {{- with $.Values.namespaceSelector.matchExpressions }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- define "secretwire.workloadRules" -}}
rules:
  {{- with include "secretwire.appsResources" . }}
  - apiGroups: [apps]
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [{{ . }}]
    scope: Namespaced
  {{- end }}
{{- end }}

{{/* The markers are those of src/model/producer.rs. */}}
{{- define "secretwire.secretRules" -}}
{{- $annotated := "has(object.metadata.annotations) && '%s' in object.metadata.annotations" }}
{{- $owned := "has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.kind == '%s' && o.apiVersion.startsWith('%s/'))" }}
{{- $tests := list }}
{{- if has "all" .Values.secrets }}
{{- $tests = append $tests "!(object.type in ['kubernetes.io/service-account-token', 'bootstrap.kubernetes.io/token', 'helm.sh/release.v1'])" }}
{{- end }}
{{- if or (has "eso" .Values.secrets) (has "all" .Values.secrets) }}
{{- $tests = append $tests (printf $annotated "reconcile.external-secrets.io/data-hash") }}
{{- $tests = append $tests (printf $owned "ExternalSecret" "external-secrets.io") }}
{{- end }}
{{- if has "cert-manager" .Values.secrets }}
{{- $tests = append $tests (printf $annotated "cert-manager.io/certificate-name") }}
{{- end }}
{{- if has "sealed-secrets" .Values.secrets }}
{{- $tests = append $tests (printf $owned "SealedSecret" "bitnami.com") }}
{{- end }}
{{- if has "vault-secrets-operator" .Values.secrets }}
{{- $tests = append $tests "has(object.metadata.labels) && 'app.kubernetes.io/managed-by' in object.metadata.labels && object.metadata.labels['app.kubernetes.io/managed-by'] == 'hashicorp-vso'" }}
{{- end }}
{{- $tests = append $tests (printf $annotated "secretwire.dev/wired") }}
{{- /* The target of an ExternalSecret may have no marker yet, and the backfill must still get it through. */}}
{{- $tests = append $tests "has(request.options.fieldManager) && request.options.fieldManager == 'secretwire-backfill'" -}}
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
      {{- join "\n|| " $tests | nindent 6 }}
{{- end }}
