{{- define "wardkeep.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {qps: 200, burst: 400}
leaderElection:
  leaderElect: true
  resourceNamespace: {{ .Release.Namespace | quote }}
  resourceName: wardkeep-scheduler
# The scorer must see every feasible node, not a sample.
percentageOfNodesToScore: 100
profiles:
  - schedulerName: wardkeep
extenders:
  - urlPrefix: http://127.0.0.1:{{ .Values.scheduler.extenderPort }}
    prioritizeVerb: prioritize
    # The chosen node gets 2,000 points; the built-in plugins give at most 1,200 together.
    weight: 20
    nodeCacheCapable: true
    # Scheduling goes on without the extender, and a hanging one costs little.
    ignorable: true
    httpTimeout: 500ms
{{- end -}}

{{- if .Values.scheduler.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "wardkeep.metadata" (list . "wardkeep-scheduler") }}
data:
  config.yaml: |
    {{- include "wardkeep.schedulerConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "wardkeep.metadata" (list . "wardkeep-scheduler") }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "wardkeep.selector" "scheduler" | nindent 6 }}
  template:
    metadata:
      {{- include "wardkeep.podMetadata" (list . "scheduler") | nindent 6 }}
        checksum/config: {{ include "wardkeep.schedulerConfig" . | sha256sum }}
    spec:
      {{- include "wardkeep.pod" (list . "scheduler") | nindent 6 }}
      {{- include "wardkeep.spread" "scheduler" | nindent 6 }}
      containers:
        - name: scheduler
          image: {{ printf "%s:%s" (include "wardkeep.repository" (list . .Values.scheduler.image)) (include "wardkeep.schedulerVersion" .) | quote }}
          imagePullPolicy: IfNotPresent
          command:
            - /usr/local/bin/kube-scheduler
            - --config=/etc/wardkeep/config.yaml
            - --logging-format=json
            # Its port serves only probes, so it need not read kube-system's client certificates.
            - --authentication-skip-lookup
          {{- include "wardkeep.confined" . | nindent 10 }}
          livenessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            timeoutSeconds: 15
            failureThreshold: 8
          readinessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson .Values.scheduler.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/wardkeep, readOnly: true}
        - name: extender
          {{- include "wardkeep.container" . | nindent 10 }}
          args:
            - extender
            - --namespace={{ .Release.Namespace }}
            - --listen=127.0.0.1:{{ .Values.scheduler.extenderPort }}
            {{- if .Values.scheduler.modelConfigMap }}
            - --model=/etc/wardkeep/model/placement.onnx
          volumeMounts:
            - {name: model, mountPath: /etc/wardkeep/model, readOnly: true}
            {{- end }}
          resources: {{ toJson .Values.scheduler.extenderResources }}
      volumes:
        {{- with .Values.scheduler.modelConfigMap }}
        - name: model
          configMap: {name: {{ quote . }}}
        {{- end }}
        - name: config
          configMap: {name: wardkeep-scheduler}
---
{{ include "wardkeep.disruptionBudget" (list . "scheduler") }}
{{- end }}
