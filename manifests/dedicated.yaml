# Namespaces labelled isolation=dedicated never share a node with another tenant. Their pods are not created while
# Wardkeep is down, and wait if no node is free. Access stays in Audit.
apiVersion: wardkeep.dev/v1alpha1
kind: RiskPolicy
metadata: {name: dedicated}
spec:
  namespaceSelector: {matchLabels: {isolation: dedicated}}
  priority: 20
  placement:
    mode: Enforce
    isolation: Dedicated
    tenantLabel: example.com/tenant
