{{- if eq .Values.certificate.source "cert-manager" }}
{{- if not .Values.certificate.issuerRef }}
# A long-lived CA signs the serving certificate, so that renewing that one changes no caBundle.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: secretwire-root
  namespace: {{ .Release.Namespace | quote }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: secretwire-root
  namespace: {{ .Release.Namespace | quote }}
spec:
  isCA: true
  commonName: secretwire CA
  secretName: secretwire-root
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: secretwire-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "secretwire.metadata" . | nindent 2 }}
spec:
  ca: {secretName: secretwire-root}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "secretwire.metadata" . | nindent 2 }}
spec:
  secretName: secretwire-tls
  dnsNames: [secretwire.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .Values.certificate.issuerRef | default (dict "name" "secretwire") | toJson }}
{{- end }}
