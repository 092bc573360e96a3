{{- if and .Values.scheduler.enabled .Values.operator.enabled }}
# Tells the operator to take back the pods that wait for the second scheduler. Helm deletes this at once, and a webhook
# that fails open holds that up until they are recreated. Unlike a Job, it cannot fail an uninstall.
apiVersion: v1
kind: ConfigMap
{{ include "wardkeep.metadata" (list . "wardkeep-leaving") }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
