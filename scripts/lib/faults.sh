# shellcheck shell=bash
# shellcheck disable=SC2016 # the single quotes hold jq
# What the soak tests on real kubelets share: the story's stage with Wardkeep in Enforce, and ways to break it.

source "$repo/scripts/lib/processes.sh"
source "$repo/scripts/story/narration.sh"
source "$repo/scripts/story/cast.sh"
source "$repo/scripts/story/steps.sh"
source "$repo/scripts/story/loop.sh"
source "$repo/scripts/story/stage-kubelets.sh"

part=app.kubernetes.io/component
# How long anything may take. A busy machine is slow, and the times that matter are printed.
patience=240

close_stage() {
  ((status == 0 || status > 128)) || show kubectl --request-timeout=5s get pods -A -o wide
  stage_down
  stop_all
  rm -rf "$work"
  printf '\n%d passed, %d failed\n' "$passed" $((status != 0))
}

# Installs the chart with its defaults, and enforces a policy for every namespace, in which root-db is a decoy.
open_stage() {
  use_tools
  WARDKEEP_BIN=$("$repo/scripts/build")
  export WARDKEEP_BIN
  work=$(mktemp -d -t wardkeep-soak.XXXXXX)
  on_exit close_stage
  cd "$work" || exit
  stage_up
  check "The chart is installed" helm install wardkeep "$repo/charts/wardkeep" -n $system --create-namespace --wait
  create_tenants
  kubectl create -f - >/dev/null <<YAML
apiVersion: wardkeep.dev/v1alpha1
kind: RiskPolicy
metadata: {name: prod}
spec:
  namespaceSelector: {}
  priority: 10
  mode: Enforce
  trust: {learnFor: 5s}
  access: {dataClasses: [{name: bait, resource: secrets, names: [root-db], sensitivity: Decoy}]}
YAML
  soon "Its policy is in force" holds 'is("Ready") and is("Steering")' riskpolicy prod
}

# soon CLAIM COMMAND...: as `eventually`, and says how long it took.
soon() {
  local started=$SECONDS
  eventually $patience "$@"
  echo "    ${dim}after $((SECONDS - started)) s$plain"
}

# fails_with WORDS COMMAND...
fails_with() {
  local output
  ! output=$("${@:2}" 2>&1) && echo "$output" && contains "$output" "$1"
}

# running COUNT SCHEDULER APP: exactly so many of the shop's pods of APP exist, are Ready, and were placed by SCHEDULER.
running() { holds "each($1; is(\"Ready\") and .spec.schedulerName == \"$2\")" pods -n shop -l "app=$3"; }

is_whole() {
  holds 'each(2; .status.readyReplicas == 2 and .status.replicas == 2)' deployments -n $system &&
    holds '.status | .numberReady == .desiredNumberScheduled' daemonset wardkeep-agent -n $system &&
    holds '.spec.renewTime | sub("[.].*"; "Z") | fromdate > now - 6' lease wardkeep-operator -n $system &&
    holds 'is("Steering")' riskpolicy prod
}

# processes CONTAINER_PATTERN KUBECTL_GET_ARGUMENT...: the process ids in those containers of Wardkeep's pods.
processes() {
  local id
  for id in $(kubectl get pods -n $system "${@:2}" -o json |
    jq -r --arg name "$1" '.items[].status.containerStatuses[] | select(.name | test($name)) | .containerID[13:]'); do
    grep -ls "$id" /proc/[0-9]*/cgroup | cut -d/ -f3 || true
  done
}

is_barred() {
  jq -n '{apiVersion: "v1", kind: "Binding", metadata: {name: "probe"}, target: {name: "node1"}}' |
    fails_with "held down" kubectl create --raw "/api/v1/namespaces/$system/pods/probe/binding?dryRun=All" -f -
}

# hold_down "COMPONENT|...": kills their pods, and gives their replacements no node until `let_up`.
hold_down() {
  local victims
  kubectl create -f - >/dev/null <<YAML
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: hold}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]
  validations:
    - {expression: "request.namespace != '$system' || !object.metadata.name.matches('probe|$1')", message: held down}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: hold}
spec: {policyName: hold, validationActions: [Deny]}
YAML
  within $patience is_barred
  mapfile -t victims < <(processes . -l "$part in (${1//|/,})")
  # Stopped first, so that none says goodbye and no kubelet restarts one.
  kill -STOP "${victims[@]}"
  kubectl delete pods -n $system -l "$part in (${1//|/,})" --force --wait=false &>/dev/null
  kill -KILL "${victims[@]}" 2>/dev/null || true
}

let_up() { kubectl delete validatingadmissionpolicy,validatingadmissionpolicybinding hold >/dev/null; }
