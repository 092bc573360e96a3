{{/* Names are fixed: the binary knows them, and a cluster has one Wardkeep. */}}

{{- define "wardkeep.labels" -}}
app.kubernetes.io/name: wardkeep
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes (list $ NAME): the metadata of an object in Wardkeep's namespace. */}}
{{- define "wardkeep.metadata" -}}
{{ include "wardkeep.clusterMetadata" . }}
  namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* Takes (list $ NAME): the metadata of a cluster-scoped object. */}}
{{- define "wardkeep.clusterMetadata" -}}
metadata:
  name: {{ last . }}
  labels: {{- include "wardkeep.labels" (first .) | nindent 4 }}
{{- end }}

{{/* Takes (list $ NAME LABELS): the metadata of an object that another tool finds by its labels. */}}
{{- define "wardkeep.metadataWith" -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels: {{ include "wardkeep.labels" (first .) | fromYaml | merge (deepCopy (last . | default dict)) | toJson }}
{{- end }}

{{/* Takes (list $ IMAGE): its repository, in imageRegistry if there is one. */}}
{{- define "wardkeep.repository" -}}
{{- $repository := (last .).repository -}}
{{- with (first .).Values.imageRegistry -}}
{{ . }}/{{ regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" $repository "" }}
{{- else -}}
{{ $repository }}
{{- end -}}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "wardkeep.selector" -}}
app.kubernetes.io/name: wardkeep
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes (list $ COMPONENT): a pod template's labels and annotations. */}}
{{- define "wardkeep.podMetadata" -}}
labels:
  {{- include "wardkeep.labels" (first .) | nindent 2 }}
  app.kubernetes.io/component: {{ last . }}
  {{- with (first .).Values.podLabels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
annotations:
  {{- with (first .).Values.podAnnotations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  prometheus.io/scrape: {{ not (first .).Values.monitoring.serviceMonitor.enabled | quote }}
  prometheus.io/port: "9090"
{{- end }}

{{/* Takes (list $ COMPONENT): what every pod spec has. Ends inside securityContext, so that one can add to it. */}}
{{- define "wardkeep.pod" -}}
{{- $values := get (first .).Values (last .) -}}
serviceAccountName: wardkeep-{{ last . }}
enableServiceLinks: false
priorityClassName: {{ (first .).Values.priorityClass.name | quote }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "wardkeep.spread" -}}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {{- include "wardkeep.selector" . | nindent 14 }}
{{- end }}

{{- define "wardkeep.confined" -}}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What every container of the Wardkeep image has. Ends inside ports, so that one can add to them. */}}
{{- define "wardkeep.container" -}}
{{- /* A tag of digits alone arrives as a float, which toString would give an exponent. */ -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion | toJson | trimAll `"` -}}
{{- $version := empty .Values.image.digest | ternary (print ":" $tag) (print "@" .Values.image.digest) -}}
image: {{ print (include "wardkeep.repository" (list . .Values.image)) $version | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "wardkeep.confined" . }}
terminationMessagePolicy: FallbackToLogsOnError
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 5
env:
  - {name: RUST_LOG, value: {{ .Values.logLevel | quote }}}
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
ports:
  - {name: metrics, containerPort: 9090}
{{- end }}

{{/* Takes (list $ NAME ROLE_KIND ROLE COMPONENT): grants a role to a component's ServiceAccount. */}}
{{- define "wardkeep.binding" -}}
{{- $kind := index . 2 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include (eq $kind "Role" | ternary "wardkeep.metadata" "wardkeep.clusterMetadata") (slice . 0 2) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ index . 3 | quote }}}
subjects:
  - {kind: ServiceAccount, name: wardkeep-{{ last . }}, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "wardkeep.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "wardkeep.metadata" (list (first .) (printf "wardkeep-%s" (last .))) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "wardkeep.selector" (last .) | nindent 6 }}
{{- end }}

{{/* EKS says v1.34.1-eks-113cf36 and Argo CD may say 1.34; the upstream image has neither tag. */}}
{{- define "wardkeep.schedulerVersion" -}}
{{- $cluster := semver .Capabilities.KubeVersion.Version -}}
{{ .Values.scheduler.image.tag | default (printf "v%d.%d.%d" $cluster.Major $cluster.Minor $cluster.Patch) }}
{{- end }}
