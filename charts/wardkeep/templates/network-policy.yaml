{{- if .Values.networkPolicy.enabled }}
# Only ingress: the API server, which every component calls, has no address that a chart could know.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "wardkeep.metadata" (list . "wardkeep-metrics") }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: wardkeep}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9090, protocol: TCP}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- if .Values.operator.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "wardkeep.metadata" (list . "wardkeep-operator") }}
spec:
  podSelector:
    matchLabels: {{- include "wardkeep.selector" "operator" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.operator.port }}, protocol: TCP}]
      {{- with .Values.networkPolicy.apiServerFrom }}
      from:
        {{- range . }}
        - {{ toJson . }}
        {{- end }}
        - podSelector: {matchLabels: {app.kubernetes.io/name: wardkeep}}
        {{- range $.Values.audit.forwarders }}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .namespace | quote }}}}
        {{- end }}
      {{- end }}
{{- end }}
{{- end }}
