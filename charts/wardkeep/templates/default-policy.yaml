{{- if .Values.defaultPolicy.enabled }}
apiVersion: wardkeep.dev/v1alpha1
kind: RiskPolicy
{{ include "wardkeep.clusterMetadata" (list . "default") }}
spec:
  mode: Audit
  priority: -1000
  namespaceSelector:
    matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values: [kube-node-lease, kube-public, kube-system, {{ .Release.Namespace | quote }}]
{{- end }}
