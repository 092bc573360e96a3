{{- if .Values.operator.enabled }}
apiVersion: v1
kind: ServiceAccount
{{ include "wardkeep.metadata" (list . "wardkeep-operator") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-operator") }}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes], verbs: [list, watch]}
  # The admission policy below confines these patches to Wardkeep's annotations, and its one label on pods.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [list, watch, patch]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list, watch, patch]}
  - {apiGroups: [wardkeep.dev], resources: [riskpolicies], verbs: [list, watch]}
  - {apiGroups: [wardkeep.dev], resources: [trustprofiles], verbs: [list, watch, create, delete]}
  - {apiGroups: [wardkeep.dev], resources: [trustoverrides], verbs: [list, watch, delete]}
  - {apiGroups: [wardkeep.dev], resources: [riskpolicies/status, trustprofiles/status], verbs: [update]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  # The authorizer is asked before RBAC, and asks afterwards what RBAC said.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [wardkeep]
    verbs: [get, patch]
---
{{ include "wardkeep.binding" (list . "wardkeep-operator" "ClusterRole" "wardkeep-operator" "operator") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "wardkeep.metadata" (list . "wardkeep-operator") }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [wardkeep-ca], verbs: [get, list, watch, update]}
  # Models and history.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [wardkeep-operator], verbs: [get, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [wardkeep-operator, wardkeep-scheduler], verbs: [list, watch]}
---
{{ include "wardkeep.binding" (list . "wardkeep-operator" "Role" "wardkeep-operator" "operator") }}
---
# RBAC cannot limit a patch to some fields, and whoever can change a pod template can mount any Secret.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-operator") }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["", apps, batch]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [pods, deployments, statefulsets, daemonsets, cronjobs, jobs]
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:wardkeep-operator'
  variables:
    - {name: new, expression: "object.metadata.?annotations.orValue({})"}
    - {name: old, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: newLabels, expression: "object.metadata.?labels.orValue({})"}
    - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
  validations:
    - message: Wardkeep may change only its own annotations and labels
      reason: Forbidden
      expression: >-
        object.spec == oldObject.spec &&
        [variables.newLabels, variables.oldLabels].all(labels, labels.all(key,
          key == 'wardkeep.dev/untrusted-since' || variables.newLabels[?key] == variables.oldLabels[?key])) &&
        object.metadata.?generateName == oldObject.metadata.?generateName &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [variables.new, variables.old].all(annotations, annotations.all(key,
          key.startsWith('wardkeep.dev/') || variables.new[?key] == variables.old[?key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "wardkeep.clusterMetadata" (list . "wardkeep-operator") }}
spec:
  policyName: wardkeep-operator
  validationActions: [Deny]
{{- end }}
