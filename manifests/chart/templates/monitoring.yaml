{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: secretwire
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "secretwire.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "secretwire.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: ops
      interval: {{ .Values.serviceMonitor.interval }}
      # Keeps a finding's own namespace label in place of the pod's.
      honorLabels: true
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: secretwire
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "secretwire.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "\n        expr: (vector(0) > 0)" (printf "\n        expr: (vector(%d) > 0)" (int .Values.prometheusRule.maxSecretAgeDays)) | nindent 2 }}
{{- end }}
{{- /* An upgrade with --reuse-values has no grafanaDashboard at all. */}}
{{- if (.Values.grafanaDashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: secretwire-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "secretwire.labels" . | fromYaml) (.Values.grafanaDashboard.labels | default dict) | toYaml | nindent 4 }}
  {{- with .Values.grafanaDashboard.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  secretwire.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
