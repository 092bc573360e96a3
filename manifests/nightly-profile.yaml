# A workload with a nightly run is learned for a whole day. Apply it in the workload's namespace.
apiVersion: wardkeep.dev/v1alpha1
kind: TrustProfile
metadata: {name: deployment-reports}
spec:
  subject: {kind: Deployment, name: reports}
  learnFor: 24h
