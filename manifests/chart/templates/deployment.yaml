{{- if and .Values.hostNetwork (eq (int .Values.ports.webhook) 10250) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's: set ports.webhook to a port that is free on the nodes" }}
{{- end }}
{{- if eq (int .Values.ports.webhook) (int .Values.ports.ops) }}
{{- fail "ports.webhook and ports.ops must differ" }}
{{- end }}
{{- if and .Values.hostNetwork (eq .Values.webhook.failurePolicy "Fail") (lt (int .Values.replicas) 2) }}
{{- fail "with hostNetwork an upgrade stops a pod first, so failurePolicy Fail needs two replicas" }}
{{- end }}
{{- if and .Values.heal.enabled (not (and .Values.rotationCheck .Values.rbac.write)) }}
{{- fail "heal.enabled needs rotationCheck and rbac.write" }}
{{- end }}
{{- $readsSecrets := include "secretwire.readsSecrets" . }}
{{- if and (not $readsSecrets) .Values.heal.enabled }}
{{- fail "heal.enabled needs rbac.secrets, as a Secret tells when its data changed" }}
{{- end }}
{{- if and (eq (toString .Values.restarts) "secretwire") (not (include "secretwire.mayRestart" .)) }}
{{- fail "restarts=secretwire needs rotationCheck, rbac.write and rbac.secrets" }}
{{- end }}
{{- if and (not $readsSecrets) (ne (join "," .Values.secrets) "eso") }}
{{- fail "rbac.secrets=false needs secrets={eso}, as only ExternalSecrets then tell which Secrets are managed" }}
{{- end }}
{{- $selfManaged := eq .Values.certificate.source "self-managed" }}
{{- /* Unquoted, YAML reads on and off as booleans. */}}
{{- $inject := and (not .Values.warnOnly) (has (toString .Values.inject) (list "on" "true")) }}
{{- $env := dict
  "LISTEN" (printf "[::]:%d" (int .Values.ports.webhook))
  "OPS_LISTEN" (printf "[::]:%d" (int .Values.ports.ops))
  "NAMESPACE" .Release.Namespace
  "INJECT" ($inject | ternary "on" "off")
  "VALIDATE" (include "secretwire.validate" .)
  "BACKFILL" (.Values.rbac.write | ternary "on" "off")
  "SECRETS" (join "," .Values.secrets)
  "WORKLOADS" (join "," .Values.workloads)
  "SKIP_OWNED" (.Values.skipOwned | ternary "true" "")
  "EXCLUDE_NAMESPACES" (join "," .Values.excludeNamespaces)
  "NAMESPACE_SELECTOR" (include "secretwire.namespaceSelectorFlag" .)
  "RELOADER_NAMESPACES" (join "," .Values.reloaderNamespaces)
  "RELOADER_DEPLOYMENTS" (join "," .Values.reloaderDeployments)
  "CA_VALIDITY" ($selfManaged | ternary .Values.certificate.caValidity "")
  "TLS_DIR" ($selfManaged | ternary "" "/tls")
  "EXPIRY_WARNING" .Values.expiryWarning
  "LOG_LEVEL" .Values.log.level
  "LOG_FORMAT" .Values.log.format
  "REPORTS" (empty (.Values.reports).enabled | ternary "" "on")
  "READ_SECRETS" (empty $readsSecrets | ternary "off" "")
  "ROTATION_CHECK" (.Values.rotationCheck | ternary "" "off")
}}
{{- if include "secretwire.mayRestart" . }}
{{- $env = merge $env (dict "RESTARTS" .Values.restarts "SETTLE" .Values.settle "SOAK" .Values.soak) }}
{{- with .Values.heal }}
{{- $env = merge $env (dict "HEAL_WINDOW" (join ";" .windows) "MAX_RESTARTS" (int .maxRestarts) "FIELD_MANAGER" .fieldManager) }}
{{- if .enabled }}
{{- $env = merge $env (dict "HEAL" "true" "HEAL_GRACE" .grace) }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "secretwire.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      {{- /* With hostNetwork a new pod may need the very node, and port, that an old one holds. */}}
      maxSurge: {{ .Values.hostNetwork | ternary 0 1 }}
      maxUnavailable: {{ .Values.hostNetwork | ternary 1 0 }}
  selector:
    matchLabels: {{- include "secretwire.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "secretwire.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: secretwire
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: secretwire
          {{- with .Values.image }}
          image: {{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ kindIs "string" .tag | ternary .tag (int64 .tag) | default $.Chart.AppVersion }}{{ end }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args: {{ prepend .Values.extraArgs "serve" | toJson }}
          env:
            {{- range $name, $value := $env }}
            {{- if $value }}
            - name: SECRETWIRE_{{ $name }}
              value: {{ quote $value }}
            {{- end }}
            {{- end }}
          ports:
            - name: webhook
              containerPort: {{ .Values.ports.webhook }}
            - name: ops
              containerPort: {{ .Values.ports.ops }}
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: ops}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- if not $selfManaged }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            {{- if eq .Values.certificate.source "secret" }}
            secretName: {{ required "certificate.source is secret, so certificate.secretName is needed" .Values.certificate.secretName }}
            {{- else }}
            secretName: secretwire-tls
            {{- end }}
          {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "secretwire.selectorLabels" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- range $field := list "affinity" "nodeSelector" "tolerations" "priorityClassName" "imagePullSecrets" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "secretwire.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "secretwire.selectorLabels" . | nindent 6 }}
{{- end }}
