# Whoever may view a namespace may read its profiles. No built-in role but cluster-admin may write Wardkeep's kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-view") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [wardkeep.dev], resources: [trustprofiles], verbs: [get, list, watch]}
