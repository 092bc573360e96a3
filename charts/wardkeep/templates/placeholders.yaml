{{- if .Values.operator.enabled }}
# The operator fills these four. The chart makes them so that uninstalling removes them, and so that the operator
# needs no right to create Secrets or webhook configurations. The annotation keeps AKS from rewriting the selectors.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "wardkeep.clusterMetadata" (list . "wardkeep") }}
  annotations: {admissions.enforcer/disabled: "true"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "wardkeep.clusterMetadata" (list . "wardkeep") }}
  annotations: {admissions.enforcer/disabled: "true"}
---
apiVersion: v1
kind: Secret
{{ include "wardkeep.metadata" (list . "wardkeep-ca") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "wardkeep.metadata" (list . "wardkeep-leader") }}
{{- end }}
