{{- with and .Values.operator.enabled .Values.audit.forwarders }}
# A forwarder finds the leader, and the certificate to trust, as the agents do.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "wardkeep.metadata" (list $ "wardkeep-forwarders") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wardkeep-forwarder}
subjects:
  {{- range . }}
  - {kind: ServiceAccount, name: {{ .name | quote }}, namespace: {{ .namespace | quote }}}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "wardkeep.metadata" (list $ "wardkeep-forwarder") }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [wardkeep-leader], verbs: [get]}
{{- end }}
