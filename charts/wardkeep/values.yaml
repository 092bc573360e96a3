image:
  # Where you pushed the image that `make image` builds. The default suits an image loaded straight onto the nodes.
  repository: localhost/wardkeep
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A tracing filter, such as `debug` or `info,wardkeep=debug`.
logLevel: info

defaultPolicy:
  # The RiskPolicy `default`: every non-system namespace, in Audit, below any policy of yours.
  enabled: true

# Identities whose access is never judged, and never blocked while Wardkeep is down.
# Nodes and Kubernetes' own controllers are always exempt.
exempt:
  # Controllers that make pods from a template that was already judged, such as
  # system:serviceaccount:argo-rollouts:argo-rollouts.
  users: []
  # For breaking glass. Their access is recorded in the policy's status, in an Event and in the log.
  groups: [wardkeep:break-glass]

audit:
  # The ServiceAccounts that may post audit events, such as {namespace: logging, name: audit-forwarder}.
  forwarders: []

nodeLogs:
  # Gives nodes profiles from their journal, auth.log and syslog. The agent then mounts /var/log and /run/log, read-only.
  enabled: true
  # Long enough to see the daily jobs.
  learnFor: 24h
  # The groups that may read them: adm. Add systemd-journal's id where the journal has no ACL for adm.
  groups: [4]

forecast:
  # The Prometheus that answers the policies' forecast.queries, such as http://prometheus-operated.monitoring:9090.
  prometheusUrl: ""
  # A PrometheusRule, which needs the Prometheus Operator.
  alert:
    enabled: false
    # The probability of a risky state, in percent, from which it fires.
    probability: 50
    # For your Prometheus's ruleSelector.
    labels: {}

operator:
  replicas: 2
  # On a private GKE cluster, the control plane reaches this port only through a firewall rule.
  port: 8443
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []

agent:
  # The kubelet's podLogsDir.
  logDir: /var/log/pods
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector: {kubernetes.io/os: linux}
  # Pods on a node without an agent are Unknown.
  tolerations: [{operator: Exists}]

scheduler:
  replicas: 2
  image:
    repository: registry.k8s.io/kube-scheduler
    # By default, the cluster's version. It may be one minor version older than the API server, and never newer.
    tag: ""
  # On the pod's loopback.
  extenderPort: 8888
  # A ConfigMap whose key placement.onnx holds a model from `wardkeep placement train`, to replace the built-in one.
  modelConfigMap: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  extenderResources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 1Gi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
