apiVersion: v1
kind: Service
metadata: {{- include "secretwire.metadata" . | nindent 2 }}
spec:
  selector: {{- include "secretwire.selectorLabels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: ops, port: 8080, targetPort: ops}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "secretwire.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "secretwire.selectorLabels" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ $.Values.ports.webhook }}}]
      from: {{ toJson .apiServer }}
    - ports: [{port: {{ $.Values.ports.ops }}}]
      from: {{ toJson .metricsFrom }}
  egress:
    - ports:
        {{- range .apiServerPorts }}
        - port: {{ . }}
        {{- end }}
    # Some clusters give pods the API server's address as a name.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
{{- end }}
