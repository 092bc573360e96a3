{{- if and .Values.agent.enabled .Values.operator.enabled }}
apiVersion: apps/v1
kind: DaemonSet
{{ include "wardkeep.metadata" (list . "wardkeep-agent") }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels: {{- include "wardkeep.selector" "agent" | nindent 6 }}
  template:
    metadata: {{- include "wardkeep.podMetadata" (list . "agent") | nindent 6 }}
    spec:
      {{- include "wardkeep.pod" (list . "agent") | nindent 6 }}
        # Pod logs belong to root:root and are readable by the group.
        supplementalGroups: {{ prepend (.Values.nodeLogs.enabled | ternary .Values.nodeLogs.groups list) 0 | toJson }}
      containers:
        - name: agent
          {{- include "wardkeep.container" . | nindent 10 }}
          args: [agent, --namespace={{ .Release.Namespace }}]
          resources: {{ toJson .Values.agent.resources }}
          volumeMounts:
            - {name: logs, mountPath: /var/log/pods, readOnly: true}
            - {name: token, mountPath: /var/run/wardkeep, readOnly: true}
            {{- if .Values.nodeLogs.enabled }}
            - {name: node-logs, mountPath: /host/var/log, readOnly: true}
            - {name: node-volatile-logs, mountPath: /host/run/log, readOnly: true}
            {{- end }}
      volumes:
        {{- if .Values.nodeLogs.enabled }}
        - {name: node-logs, hostPath: {path: /var/log, type: Directory}}
        - {name: node-volatile-logs, hostPath: {path: /run/log, type: DirectoryOrCreate}}
        {{- end }}
        - name: logs
          hostPath: {path: {{ .Values.agent.logDir | quote }}, type: Directory}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: wardkeep}
---
apiVersion: v1
kind: ServiceAccount
{{ include "wardkeep.metadata" (list . "wardkeep-agent") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "wardkeep.metadata" (list . "wardkeep-agent") }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [wardkeep-leader], verbs: [get]}
---
{{ include "wardkeep.binding" (list . "wardkeep-agent" "Role" "wardkeep-agent" "agent") }}
{{- end }}
