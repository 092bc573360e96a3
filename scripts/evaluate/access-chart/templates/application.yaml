{{- $name := .Release.Name }}
{{- $hashed := printf "%s-settings-%s" $name (sha256sum .Values.setting | trunc 10) }}
{{- $secrets := list $hashed }}
{{- range concat (list "database" "tls" "session") .Values.extras }}
{{- $secrets = append $secrets (printf "%s-%s" $name .) }}
{{- end }}
{{- range $secrets }}
apiVersion: v1
kind: Secret
metadata: {name: {{ . }}}
# A generated password is looked up, so that an upgrade keeps it.
data: {value: {{ dig "data" "value" (randAlpha 12 | b64enc) (lookup "v1" "Secret" $.Release.Namespace .) }}}
---
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata: {labels: {app: {{ $name }}}}
    spec:
      serviceAccountName: {{ $name }}
      imagePullSecrets: [{name: registry}]
      terminationGracePeriodSeconds: 0
      containers:
        - {name: main, image: localhost/pause:1, envFrom: [{secretRef: {name: {{ $hashed }}}}]}
      volumes:
        {{- range rest $secrets }}
        - {name: {{ . }}, secret: {secretName: {{ . }}}}
        {{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-migration
  annotations: {helm.sh/hook: pre-upgrade}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: localhost/busybox:1, command: ["true"], envFrom: [{secretRef: {name: {{ $name }}-database}}]}
