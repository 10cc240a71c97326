# Whoever issues the certificate owns caBundle, so it is rendered only when the user supplies it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "secretwire.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: workloads.secretwire.dev
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    reinvocationPolicy: IfNeeded
    {{- include "secretwire.webhook" (list . "/mutate") | nindent 4 }}
    {{- include "secretwire.workloadRules" . | nindent 4 }}
  - name: secrets.secretwire.dev
    reinvocationPolicy: IfNeeded
    {{- include "secretwire.webhook" (list . "/mutate") | nindent 4 }}
    {{- include "secretwire.secretRules" . | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "secretwire.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: workloads.secretwire.dev
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    {{- include "secretwire.webhook" (list . "/validate") | nindent 4 }}
    {{- include "secretwire.workloadRules" . | nindent 4 }}
    # /mutate has already validated a workload that it leaves wired.
    matchConditions:
      - name: not-wired
        expression: "!has(object.metadata.annotations) || !('secretwire.dev/wired' in object.metadata.annotations)"
  - name: externalsecrets.secretwire.dev
    failurePolicy: Ignore
    {{- include "secretwire.webhook" (list . "/validate") | nindent 4 }}
    rules:
      - apiGroups: [external-secrets.io]
        apiVersions: [v1, v1beta1]
        operations: [CREATE, UPDATE]
        resources: [externalsecrets]
        scope: Namespaced
  - name: secrets.secretwire.dev
    {{- include "secretwire.webhook" (list . "/validate") | nindent 4 }}
    {{- include "secretwire.secretRules" . | nindent 4 }}
