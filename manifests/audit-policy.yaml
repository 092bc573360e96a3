# An audit policy whose log holds all that `wardkeep access replay` judges. docs/audit.md describes it.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  - level: None
    userGroups: [system:nodes]
  # Never more than Metadata: a body would put the Secret into the log.
  - level: Metadata
    resources:
      - group: ""
        resources: [secrets, configmaps, serviceaccounts/token, pods/exec, pods/attach, pods/portforward, nodes/proxy]
  # The body shows what a workload mounts. It also holds the plain values of its variables.
  - level: Request
    verbs: [create, update, patch]
    resources:
      - {group: "", resources: [pods, pods/ephemeralcontainers, replicationcontrollers]}
      - {group: apps, resources: [deployments, replicasets, statefulsets, daemonsets]}
      - {group: batch, resources: [jobs, cronjobs]}
