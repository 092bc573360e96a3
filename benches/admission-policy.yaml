# The five rules of admission.rego, as a ValidatingAdmissionPolicy.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: five-rules}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {contender: policy}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
    - message: a container is privileged
      expression: "!object.spec.containers.exists(c, c.?securityContext.?privileged.orValue(false))"
    - message: an image is from another registry
      expression: object.spec.containers.all(c, c.image.startsWith('registry.example.com/'))
    - message: a host path is mounted
      expression: "!object.spec.?volumes.orValue([]).exists(v, has(v.hostPath))"
    - message: the label team is missing
      expression: object.metadata.?labels.?team.hasValue()
    - message: a card key is mounted by an outsider
      expression: >-
        'payments-sre' in request.userInfo.groups ||
        !object.spec.?volumes.orValue([]).exists(v, v.?secret.?secretName.orValue('').startsWith('stripe-'))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: five-rules}
spec: {policyName: five-rules, validationActions: [Deny]}
