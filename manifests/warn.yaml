# The step between Audit and Enforce: in namespaces labelled tier=staging, callers are told what would be refused.
apiVersion: wardkeep.dev/v1alpha1
kind: RiskPolicy
metadata: {name: staging}
spec:
  namespaceSelector: {matchLabels: {tier: staging}}
  mode: Warn
