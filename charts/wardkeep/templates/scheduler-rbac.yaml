{{- if .Values.scheduler.enabled }}
apiVersion: v1
kind: ServiceAccount
{{ include "wardkeep.metadata" (list . "wardkeep-scheduler") }}
---
# The built-in roles follow the cluster's version, as the scheduler's image does. They cover the extender's pods,
# nodes and namespaces too.
{{ include "wardkeep.binding" (list . "wardkeep-kube-scheduler" "ClusterRole" "system:kube-scheduler" "scheduler") }}
---
{{ include "wardkeep.binding" (list . "wardkeep-volume-scheduler" "ClusterRole" "system:volume-scheduler" "scheduler") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-extender") }}
rules:
  - {apiGroups: [wardkeep.dev], resources: [riskpolicies, trustprofiles], verbs: [list, watch]}
---
{{ include "wardkeep.binding" (list . "wardkeep-extender" "ClusterRole" "wardkeep-extender" "scheduler") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "wardkeep.metadata" (list . "wardkeep-scheduler") }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [wardkeep-scheduler], verbs: [get, update]}
---
{{ include "wardkeep.binding" (list . "wardkeep-scheduler" "Role" "wardkeep-scheduler" "scheduler") }}
{{- end }}
