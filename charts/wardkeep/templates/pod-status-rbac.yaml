{{- if .Values.scheduler.enabled }}
# A scheduler may write a pod's status, and Kubernetes lets such a write change the pod's metadata too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-scheduler") }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], operations: [UPDATE], resources: [pods/status]}
  matchConditions:
    - name: by-the-scheduler
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:wardkeep-scheduler'
  validations:
    - message: Wardkeep's scheduler may change only a pod's status
      reason: Forbidden
      expression: >-
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?generateName == oldObject.metadata.?generateName &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-scheduler") }}
spec:
  policyName: wardkeep-scheduler
  validationActions: [Deny]
{{- end }}
