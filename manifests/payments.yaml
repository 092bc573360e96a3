# Most of a policy's fields at once: access is enforced, and placement is only measured. See docs/reference.md.
apiVersion: wardkeep.dev/v1alpha1
kind: RiskPolicy
metadata: {name: payments}
spec:
  namespaceSelector: {matchLabels: {tier: prod}}
  priority: 10
  mode: Enforce
  trust: {learnFor: 1h}
  access:
    unknownAgents: Warn
    deputies: [{kind: ServiceAccount, namespace: argocd, name: argocd-application-controller}]
    dataClasses:
      - name: card-keys
        resource: secrets
        names: ["stripe-*"]
        sensitivity: High
        grantedTo: [{kind: Group, name: payments-sre}]
      - {name: bait, resource: secrets, names: [aws-root-backup], sensitivity: Decoy}
  placement:
    mode: Audit
    isolation: Steer
    tenantLabel: example.com/tenant
    probeTime: 5m
    attackTime: 10m
    rotation: {maxEvictionsPerHour: 0}
  forecast: {horizon: 5m}
