{{- /* Takes a counter. Its series is born at 1, which increase() alone would miss. */ -}}
{{- define "wardkeep.grew" -}}
increase({{ . }}[10m]) > 0 or {{ . }} > 0 unless {{ . }} offset 10m
{{- end -}}

{{- if and .Values.monitoring.alerts.enabled .Values.operator.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "wardkeep.metadataWith" (list . "wardkeep" .Values.monitoring.labels) }}
spec:
  groups:
    - name: wardkeep-findings
      rules:
        - alert: WardkeepDecoyTouched
          expr: sum({{ include "wardkeep.grew" `wardkeep_access_decisions_total{cause="Decoy"}` }})
          labels: {severity: critical}
          annotations:
            summary: Somebody asked for a decoy
            description: "To see who: kubectl describe riskpolicies"
        - alert: WardkeepAccessRefused
          expr: sum({{ include "wardkeep.grew" `wardkeep_access_decisions_total{mode="Enforce",verdict="Deny",door!="Audit"}` }})
          labels: {severity: warning}
          annotations:
            summary: Wardkeep refused access to protected data
            description: "For the reasons, and the command that lifts a denial: kubectl describe riskpolicies"
        - alert: WardkeepGlassBroken
          expr: sum({{ include "wardkeep.grew" `wardkeep_access_decisions_total{cause="BreakGlass"}` }})
          labels: {severity: warning}
          annotations:
            summary: A member of a break-glass group reached protected data
            description: "To see who: kubectl describe riskpolicies"
        - alert: WardkeepUntrusted
          expr: max(max_over_time(wardkeep_trust_profiles{state="Untrusted"}[1m])) > 0
          labels: {severity: warning}
          annotations:
            summary: {{ `"Workloads or nodes that are Untrusted: {{ $value }}"` }}
            description: "To see which: kubectl get trustprofiles -A"
        - alert: WardkeepIsolationBroken
          expr: max by (policy) (wardkeep_placement_isolation_pods{state="exposed"}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: {{ `"Pods under RiskPolicy {{ $labels.policy }} share a node against its hard isolation"` }}
            description: {{ `"For the pods: kubectl describe riskpolicy {{ $labels.policy }}"` }}
        - alert: WardkeepNamespaceAtRisk
          # Only the leader exports the series. The minute bridges a change of leader, and the label routes the alert
          # to whoever owns the namespace. One that is Risky now counts as certain, even if it is expected to recover.
          expr: |-
            label_replace(
              max by (subject) (
                max_over_time(wardkeep_forecast_risky[1m]) == 1 or max_over_time(wardkeep_forecast_probability[1m])
              ),
              "namespace", "$1", "subject", "(.*)"
            ) >= {{ divf .Values.forecast.alert.probability 100 }}
          labels: {severity: warning}
          annotations:
            summary: {{ `"Namespace {{ $labels.subject }} has a {{ $value | humanizePercentage }} chance of a risky state"` }}
            description: {{ `"For the signals behind it and the likeliest path: kubectl events -n {{ $labels.subject }} --for namespace/{{ $labels.subject }}"` }}
    - name: wardkeep-health
      rules:
        - alert: WardkeepDown
          expr: absent(wardkeep_leader == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No Wardkeep operator leads
            description: "If none answers either, Enforce refuses all new access to protected data. Run: wardkeep doctor"
        - alert: WardkeepAdmissionSlow
          expr: histogram_quantile(0.99, sum by (le) (rate(wardkeep_admission_duration_seconds_bucket[5m]))) > 0.1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Over 1% of admission reviews take Wardkeep more than 100 ms
            description: The API server gives up after 3 s. See whether the operator is short of CPU.
        - alert: WardkeepAgentCutOff
          expr: count(rate(wardkeep_agent_sync_failures_total[2m]) > 0)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: {{ `"Agents that cannot reach the operator: {{ $value }}"` }}
            description: "The pods on their nodes are Unknown. Run: wardkeep doctor"
        - alert: WardkeepAuditLate
          expr: max(wardkeep_audit_lag_seconds and changes(wardkeep_audit_lag_seconds[10m]) > 0) > 900
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Audit events arrive more than 15 minutes late
            description: Reads are detected that much later. See the forwarder's log.
        - alert: WardkeepTrainingFailed
          expr: sum({{ include "wardkeep.grew" `wardkeep_trust_trainings_total{outcome="failed"}` }})
          labels: {severity: info}
          annotations:
            summary: A workload's model could not be trained
            description: The leading operator's log says why.
        - alert: WardkeepStateUnreadable
          expr: sum({{ include "wardkeep.grew" `wardkeep_unreadable_state_total` }})
          labels: {severity: warning}
          annotations:
            summary: Something that Wardkeep had stored could not be read, and was kept aside
            description: "For what and why, run: wardkeep doctor"
        - alert: WardkeepCaRolloverStuck
          expr: max(wardkeep_ca_rollover) == 1
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A rollover of Wardkeep's CA has lasted for an hour
            description: "It most likely waits for new files on the API servers. Run: wardkeep api-server-config"
        - alert: WardkeepPodsStranded
          expr: max(wardkeep_placement_stranded_pods) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Pods wait for Wardkeep's scheduler, which does not answer
            description: "For the pods, run: wardkeep doctor"
        - alert: WardkeepIssuedCertificateUnused
          expr: min(wardkeep_issued_certificate) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The operator serves its own certificate instead of cert-manager's
            description: Admission works meanwhile. The operator's log says why.
{{- end }}
