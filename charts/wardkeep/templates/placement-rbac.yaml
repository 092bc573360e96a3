{{- if .Values.operator.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-placement") }}
rules:
  # Rotation, and the repair of hard isolation.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # For an intruder that hides behind a disruption budget.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  # The admission policy below confines this to Wardkeep's labels.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
{{ include "wardkeep.binding" (list . "wardkeep-placement" "ClusterRole" "wardkeep-placement" "operator") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-node-labels") }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:wardkeep-operator'
  variables:
    - {name: new, expression: "object.metadata.?labels.orValue({})"}
    - {name: old, expression: "oldObject.metadata.?labels.orValue({})"}
  validations:
    - message: Wardkeep may change only its own labels
      reason: Forbidden
      expression: >-
        object.?spec == oldObject.?spec &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?generateName == oldObject.metadata.?generateName &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [variables.new, variables.old].all(labels, labels.all(key,
          key.startsWith('wardkeep.node-restriction.kubernetes.io/') || variables.new[?key] == variables.old[?key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-node-labels") }}
spec:
  policyName: wardkeep-node-labels
  validationActions: [Deny]
---
# Other tenants keep away by this label, so its bearer may not shed it, even while Wardkeep is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-untrusted-label") }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: not-by-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:wardkeep-operator'
  validations:
    - message: only Wardkeep may change the label wardkeep.dev/untrusted-since; `wardkeep accept` lifts a finding
      reason: Forbidden
      expression: >-
        object.metadata.?labels[?'wardkeep.dev/untrusted-since'] ==
        oldObject.metadata.?labels[?'wardkeep.dev/untrusted-since']
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-untrusted-label") }}
spec:
  policyName: wardkeep-untrusted-label
  validationActions: [Deny]
{{- end }}
