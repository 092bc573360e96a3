# Written by 'make generate' from charts/wardkeep. Do not edit.
---
# Source: wardkeep/templates/default-policy.yaml
apiVersion: wardkeep.dev/v1alpha1
kind: RiskPolicy
metadata:
  name: default
  labels:
    app.kubernetes.io/name: wardkeep
    app.kubernetes.io/instance: "wardkeep"
    app.kubernetes.io/version: "0.1.0"
spec:
  mode: Audit
  priority: -1000
  namespaceSelector:
    matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values: [kube-node-lease, kube-public, kube-system, "wardkeep-system"]
