{{- /*
A match condition converts the whole object for CEL, and a Helm release is a large Secret. Labels cost nothing, so they
leave releases out where nothing managed can be lost with them: ESO labels its Secrets since 0.11, and the backfill wires
those of an older ESO (src/model/admission/helm_labels.rs). A selector has no "or", hence three webhooks.

With cert-manager the webhooks' names must never change. Its injector owns a part of each, by server-side apply, and the
API server then refuses an upgrade or a rollback that drops one.
*/}}
{{- $backfillsSecrets := and .Values.rbac.write (include "secretwire.readsSecrets" .) }}
{{- $skipsReleases := and (eq (join "," .Values.secrets) "eso") $backfillsSecrets (ne .Values.certificate.source "cert-manager") }}
{{- $helm := "{key: owner, operator: In, values: [helm]}" }}
{{- $secretWebhooks := list (dict "name" "secrets") }}
{{- if $skipsReleases }}
{{- $secretWebhooks = list
  (dict "name" "secrets" "terms" (list "{key: owner, operator: NotIn, values: [helm]}"))
  (dict "name" "helm-owner.secrets" "terms" (list $helm "{key: status, operator: DoesNotExist}"))
  (dict "name" "helm-labels.secrets" "terms" (list $helm "{key: status, operator: Exists}" "{key: reconcile.external-secrets.io/managed, operator: Exists}"))
}}
{{- end }}
{{- /* Only a namespace that may deny needs the validating call. serve reads a label's value in any case, as in Deny. */}}
{{- $validating := list . "/validate" }}
{{- if not .Values.webhook.alwaysValidate }}
{{- $validating = append $validating "{key: secretwire.dev/validate, operator: NotIn, values: [\"warn\", \"off\"]}" }}
{{- if ne (include "secretwire.validate" .) "deny" }}
{{- $validating = append $validating "{key: secretwire.dev/validate, operator: Exists}" }}
{{- end }}
{{- end -}}
# Whoever issues the certificate owns caBundle, so it is rendered only when the user supplies it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "secretwire.webhookMetadata" . | nindent 2 }}
webhooks:
  {{- /* An upgrade must never add a webhook that can fail closed, as a new one has no caBundle at first. */}}
  - name: workloads.secretwire.dev
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    reinvocationPolicy: IfNeeded
    {{- include "secretwire.webhook" (list . "/mutate") | nindent 4 }}
    {{- include "secretwire.workloadRules" . | nindent 4 }}
  {{- range $secretWebhooks }}
  - name: {{ .name }}.secretwire.dev
    reinvocationPolicy: IfNeeded
    {{- include "secretwire.webhook" (list $ "/mutate") | nindent 4 }}
    {{- with .terms }}
    objectSelector:
      matchExpressions:
        {{- range . }}
        - {{ . }}
        {{- end }}
    {{- end }}
    {{- include "secretwire.secretRules" $ | nindent 4 }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "secretwire.webhookMetadata" . | nindent 2 }}
webhooks:
  # In the namespaces that this leaves out, /mutate gives the warnings.
  - name: workloads.secretwire.dev
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    {{- include "secretwire.webhook" $validating | nindent 4 }}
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
    {{- if .Values.webhook.alwaysValidate }}
    {{- include "secretwire.secretRules" . | nindent 4 }}
    {{- else }}
    # With no rules it is never called. It is kept so that its caBundle is in place for a rollback.
    failurePolicy: Ignore
    {{- end }}
