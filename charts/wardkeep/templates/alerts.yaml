{{- if .Values.forecast.alert.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: wardkeep
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "wardkeep.labels" . | fromYaml | merge (deepCopy .Values.forecast.alert.labels) | toJson }}
spec:
  groups:
    - name: wardkeep
      rules:
        - alert: WardkeepNamespaceAtRisk
          # Only the leader exports the series. The minute bridges a change of leader, and the label routes the alert
          # to whoever owns the namespace.
          expr: |-
            label_replace(
              max by (subject) (max_over_time(wardkeep_forecast_probability[1m])),
              "namespace", "$1", "subject", "(.*)"
            ) >= {{ divf .Values.forecast.alert.probability 100 }}
          labels:
            severity: warning
          annotations:
            summary: {{ `"Namespace {{ $labels.subject }} has a {{ $value | humanizePercentage }} chance of a risky state"` }}
            description: {{ `"For the signals behind it and the likeliest path: kubectl events -n {{ $labels.subject }} --for namespace/{{ $labels.subject }}"` }}
{{- end }}
