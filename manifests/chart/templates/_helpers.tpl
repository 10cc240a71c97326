{{- define "secretwire.selectorLabels" -}}
app.kubernetes.io/name: secretwire
{{- end }}

{{- define "secretwire.labels" -}}
{{ include "secretwire.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "secretwire.metadata" -}}
name: secretwire
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "secretwire.labels" . | nindent 2 }}
{{- end }}

{{- define "secretwire.webhookMetadata" -}}
{{- $annotations := deepCopy .Values.webhook.annotations }}
{{- if eq .Values.certificate.source "cert-manager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/secretwire" .Release.Namespace) }}
{{- end -}}
name: secretwire
labels: {{- include "secretwire.labels" . | nindent 2 }}
{{- with $annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* .Values.namespaceSelector in kubectl's syntax, so that the background loops have admission's scope. */}}
{{- define "secretwire.namespaceSelectorFlag" -}}
{{- $terms := list }}
{{- range $key, $value := .Values.namespaceSelector.matchLabels }}
{{- $terms = append $terms (printf "%s=%s" $key $value) }}
{{- end }}
{{- range .Values.namespaceSelector.matchExpressions }}
{{- $set := printf "%s %s (%s)" .key (lower .operator) (join "," .values) }}
{{- $terms = append $terms (get (dict "In" $set "NotIn" $set "Exists" .key "DoesNotExist" (printf "!%s" .key)) .operator) }}
{{- end }}
{{- join "," $terms }}
{{- end }}

{{/* The kinds of workload that are not in apps/v1, by their plurals. */}}
{{- define "secretwire.customWorkloads" -}}
rollouts: {group: argoproj.io, version: v1alpha1}
{{- end }}

{{/* The built-in kinds among .Values.workloads. */}}
{{- define "secretwire.appsResources" -}}
{{- $builtIn := .Values.workloads }}
{{- range $plural, $_ := include "secretwire.customWorkloads" . | fromYaml }}
{{- $builtIn = without $builtIn $plural }}
{{- end }}
{{- join ", " $builtIn }}
{{- end }}

{{/* The mode of namespaces that have no label. Unquoted, YAML reads off as false. */}}
{{- define "secretwire.validate" -}}
{{ .Values.warnOnly | ternary "warn" (.Values.validate | default "off") }}
{{- end }}

{{/* Empty for no. An upgrade with --reuse-values has no rbac.secrets at all, which must count as the default. */}}
{{- define "secretwire.readsSecrets" -}}
{{ if ne (toString .Values.rbac.secrets) "false" }}true{{ end }}
{{- end }}

{{/* Empty for no. A namespace's label can turn delivery on, so its rights do not depend on .Values.restarts. */}}
{{- define "secretwire.mayRestart" -}}
{{ if and .Values.rotationCheck .Values.rbac.write (include "secretwire.readsSecrets" .) }}true{{ end }}
{{- end }}

{{/* What every webhook has. Takes a list: the root context, the path, then any more terms for namespaceSelector. */}}
{{- define "secretwire.webhook" -}}
{{- $ := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
matchPolicy: Equivalent
timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
clientConfig:
  {{- if eq $.Values.certificate.source "secret" }}
  caBundle: {{ required "certificate.source is secret, so certificate.caBundle is needed" $.Values.certificate.caBundle | b64enc }}
  {{- end }}
  service:
    name: secretwire
    namespace: {{ $.Release.Namespace | quote }}
    path: {{ index . 1 }}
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
    {{- range rest (rest .) }}
    - {{ . }}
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
  {{- range $plural, $api := include "secretwire.customWorkloads" . | fromYaml }}
  {{- if has $plural $.Values.workloads }}
  - apiGroups: [{{ $api.group }}]
    apiVersions: [{{ $api.version }}]
    operations: [CREATE, UPDATE]
    resources: [{{ $plural }}]
    scope: Namespaced
  {{- end }}
  {{- end }}
{{- end }}

{{/* The markers are those of src/model/resource/producer.rs. */}}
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
{{- if has "reflector" .Values.secrets }}
{{- $tests = append $tests (printf $annotated "reflector.v1.k8s.emberstack.com/reflects") }}
{{- end }}
{{- if has "secrets-store-csi" .Values.secrets }}
{{- $tests = append $tests "has(object.metadata.labels) && 'secrets-store.csi.k8s.io/managed' in object.metadata.labels && object.metadata.labels['secrets-store.csi.k8s.io/managed'] == 'true'" }}
{{- end }}
{{- if has "cloudnative-pg" .Values.secrets }}
{{- $tests = append $tests (printf $owned "Cluster" "postgresql.cnpg.io") }}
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
