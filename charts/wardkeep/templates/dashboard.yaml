{{- if .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "wardkeep.metadataWith" (list . "wardkeep-dashboard" .Values.monitoring.dashboard.labels) }}
data:
  wardkeep.json: | {{- .Files.Get "dashboards/wardkeep.json" | nindent 4 }}
{{- end }}
