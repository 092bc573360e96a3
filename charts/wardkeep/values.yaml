image:
  # Where you pushed the image that `make image` builds. The default suits an image loaded straight onto the nodes.
  repository: localhost/wardkeep
  # By default, the chart's appVersion.
  tag: ""
  # Such as sha256:1f3a..., instead of a tag.
  digest: ""
  pullPolicy: IfNotPresent
# A mirror, such as mirror.example.com/cache. It replaces the host in both images' repositories.
imageRegistry: ""
imagePullSecrets: []

# For all of Wardkeep's pods.
podLabels: {}
podAnnotations: {}
priorityClass:
  # The chart's class displaces no running pod. To use one of your own, turn this off and give its name.
  create: true
  name: wardkeep
  value: 1000000

# A tracing filter, such as `debug` or `info,wardkeep=debug`. The decision log is written whatever it says.
logLevel: info

defaultPolicy:
  # The RiskPolicy `default`: every non-system namespace, in Audit, below any policy of yours.
  enabled: true

workloadAnnotations:
  # Copies the trust state and score onto pods and workloads. Turning it off removes them.
  enabled: true

openReports:
  # Writes a Report for each namespace, and a ClusterReport, if the cluster has those CRDs.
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
  alert:
    # The probability of a risky state, in percent, from which WardkeepNamespaceAtRisk fires.
    probability: 50

monitoring:
  # A ServiceMonitor and a PrometheusRule, which need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 30s
  alerts:
    enabled: false
  # For your Prometheus's serviceMonitorSelector and ruleSelector.
  labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

networkPolicy:
  # Closes every port of Wardkeep's pods but the operator's and the metrics'.
  enabled: true
  # The peers that the API server calls from, such as {ipBlock: {cidr: 172.16.0.0/28}}. With none, anybody may connect.
  # Wardkeep's own pods and the audit forwarders' namespaces always may.
  apiServerFrom: []
  # The peers that may scrape. With none, anybody may, and the metrics name namespaces and nodes.
  metricsFrom: []

certManager:
  # The webhooks show the API server a certificate from cert-manager, instead of one from Wardkeep's own CA.
  enabled: false
  # Such as {kind: ClusterIssuer, name: company}. It must fill in ca.crt. By default, a self-signed Issuer.
  issuerRef: {}

operator:
  # Without it there are no webhooks and no agents: only the scheduler is left, for pods that name it.
  enabled: true
  replicas: 2
  # On a private GKE cluster, the control plane reaches this port only through a firewall rule.
  port: 8443
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []

agent:
  # Without it no logs are scored, and workloads stay Unknown.
  enabled: true
  # The kubelet's podLogsDir.
  logDir: /var/log/pods
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector: {kubernetes.io/os: linux}
  # Pods on a node without an agent are Unknown.
  tolerations: [{operator: Exists}]

scheduler:
  # Without it no pod is steered.
  enabled: true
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
