{{- if .Values.operator.enabled }}
apiVersion: apps/v1
kind: Deployment
{{ include "wardkeep.metadata" (list . "wardkeep-operator") }}
spec:
  replicas: {{ .Values.operator.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "wardkeep.selector" "operator" | nindent 6 }}
  template:
    metadata: {{- include "wardkeep.podMetadata" (list . "operator") | nindent 6 }}
    spec:
      {{- include "wardkeep.pod" (list . "operator") | nindent 6 }}
      {{- include "wardkeep.spread" "operator" | nindent 6 }}
      containers:
        - name: operator
          {{- include "wardkeep.container" . | nindent 10 }}
            - {name: https, containerPort: {{ .Values.operator.port }}}
          args:
            - operator
            - --namespace={{ .Release.Namespace }}
            - --listen=0.0.0.0:{{ .Values.operator.port }}
            - --pod-name=$(POD_NAME)
            {{- if .Values.scheduler.enabled }}
            - --scheduler-version={{ include "wardkeep.schedulerVersion" . }}
            {{- end }}
            {{- if not .Values.workloadAnnotations.enabled }}
            - --no-annotations
            {{- end }}
            {{- if .Values.openReports.enabled }}
            - --open-reports
            {{- end }}
            {{- if .Values.certManager.enabled }}
            - --tls-secret=wardkeep-tls
            {{- end }}
            {{- if and .Values.nodeLogs.enabled .Values.agent.enabled }}
            - --node-learn-for={{ .Values.nodeLogs.learnFor }}
            {{- end }}
            {{- with .Values.forecast.prometheusUrl }}
            - {{ printf "--prometheus-url=%s" . | quote }}
            {{- end }}
            {{- range .Values.audit.forwarders }}
            - {{ printf "--audit-forwarder=%s/%s" .namespace .name | quote }}
            {{- end }}
            {{- range .Values.exempt.users }}
            - {{ printf "--exempt-user=%s" . | quote }}
            {{- end }}
            {{- range .Values.exempt.groups }}
            - {{ printf "--exempt-group=%s" . | quote }}
            {{- end }}
          resources: {{ toJson .Values.operator.resources }}
          lifecycle:
            # Goes on answering until the API server has stopped calling.
            preStop: {sleep: {seconds: 5}}
---
apiVersion: v1
kind: Service
{{ include "wardkeep.metadata" (list . "wardkeep-operator") }}
spec:
  selector: {{- include "wardkeep.selector" "operator" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
{{ include "wardkeep.disruptionBudget" (list . "operator") }}
{{- end }}
