{{- if .Values.monitoring.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
{{ include "wardkeep.metadataWith" (list . "wardkeep-metrics" (dict "app.kubernetes.io/component" "metrics")) }}
spec:
  clusterIP: None
  # A pod that is not ready is the one to look at.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: wardkeep}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "wardkeep.metadataWith" (list . "wardkeep" .Values.monitoring.labels) }}
spec:
  selector:
    matchLabels: {{- include "wardkeep.selector" "metrics" | nindent 6 }}
  jobLabel: app.kubernetes.io/name
  endpoints:
    - {port: metrics, interval: {{ .Values.monitoring.serviceMonitor.interval | quote }}}
{{- end }}
