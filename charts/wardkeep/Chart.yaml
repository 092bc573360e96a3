apiVersion: v2
name: wardkeep
description: Learns how workloads and identities normally behave, and acts on the difference
type: application
version: 0.1.0
appVersion: 0.1.0
# 1.30 brings webhook match conditions, ValidatingAdmissionPolicy and the preStop sleep.
kubeVersion: ">=1.30.0-0"
keywords: [security, admission, scheduling, anomaly-detection]
annotations:
  artifacthub.io/license: Apache-2.0
