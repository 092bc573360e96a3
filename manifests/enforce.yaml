# Enforce for the namespaces labelled tier=prod. `kubectl explain riskpolicy.spec` describes every field.
apiVersion: wardkeep.dev/v1alpha1
kind: RiskPolicy
metadata: {name: payments}
spec:
  namespaceSelector: {matchLabels: {tier: prod}}
  priority: 10
  mode: Enforce
  trust: {learnFor: 1h}
  access:
    learnFor: 72h
    unknownAgents: Warn
    deputies:
      - {kind: ServiceAccount, namespace: argocd, name: argocd-application-controller}
    dataClasses:
      - name: card-keys
        resource: secrets
        names: ["stripe-*"]
        sensitivity: High
        grantedTo: [{kind: Group, name: payments-sre}]
      - {name: bait, resource: secrets, names: [aws-root-backup], sensitivity: Decoy}
  placement:
    isolation: Steer
    tenantLabel: example.com/tenant
