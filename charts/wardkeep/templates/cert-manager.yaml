{{- if and .Values.certManager.enabled .Values.operator.enabled }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "wardkeep.metadata" (list . "wardkeep-operator") }}
spec:
  secretName: wardkeep-tls
  commonName: wardkeep-operator
  dnsNames: [wardkeep-operator.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "kind" "Issuer" "name" "wardkeep") | toJson }}
{{- if not .Values.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "wardkeep.metadata" (list . "wardkeep") }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "wardkeep.metadata" (list . "wardkeep-tls") }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [wardkeep-tls], verbs: [list, watch]}
---
{{ include "wardkeep.binding" (list . "wardkeep-tls" "Role" "wardkeep-tls" "operator") }}
{{- end }}
