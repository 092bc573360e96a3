{{- if .Values.priorityClass.create }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "wardkeep.clusterMetadata" (list . .Values.priorityClass.name) }}
description: Wardkeep's pods are placed before others, and evicted after them.
value: {{ .Values.priorityClass.value | int }}
# Installing in Audit must not displace anybody's pod.
preemptionPolicy: Never
{{- end }}
