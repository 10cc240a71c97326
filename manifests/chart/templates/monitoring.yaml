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
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
