{{- if and .Values.openReports.enabled .Values.operator.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-reports") }}
rules:
  - apiGroups: [openreports.io]
    resources: [reports, clusterreports]
    resourceNames: [wardkeep]
    verbs: [list, create, patch, delete]
---
{{ include "wardkeep.binding" (list . "wardkeep-reports" "ClusterRole" "wardkeep-reports" "operator") }}
{{- end }}
