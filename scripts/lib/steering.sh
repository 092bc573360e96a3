# shellcheck shell=bash
# For evaluations of placement: Wardkeep and both schedulers on a loopback control plane, in the current folder.

source "$repo/scripts/lib/processes.sh"
source "$repo/scripts/lib/kubernetes.sh"

system='wardkeep-system'

# enter_scratch_folder: it is removed, and all that was spawned is stopped, however the script ends.
enter_scratch_folder() {
  use_tools
  wardkeep=$("$repo/scripts/build")
  scratch=$(mktemp -d -t wardkeep-evaluation.XXXXXX)
  # shellcheck disable=SC2016 # expanded on exit
  on_exit 'stop TERM "${!spawned[@]}"; rm -rf "$scratch"'
  cd "$scratch" || return
  keep_to "$scratch"
}

# run_wardkeep COMMAND ACCOUNT FLAG...: starts a process under one of the chart's ServiceAccounts, and waits for it.
run_wardkeep() {
  local metrics_port
  free_port metrics_port
  kubeconfig "$1.kubeconfig" "{token: $(kubectl create token -n $system "wardkeep-$2" --duration 24h)}"
  spawn "$1.log" env KUBECONFIG="$1.kubeconfig" "$wardkeep" "$1" --metrics-listen "127.0.0.1:$metrics_port" "${@:3}"
  within 120 curl --disable --silent --fail "http://127.0.0.1:$metrics_port/readyz"
}

start_steering() {
  local operator_port extender_port
  start_control_plane_on_loopback
  free_port operator_port
  free_port extender_port
  helm install wardkeep "$repo/charts/wardkeep" -n $system --create-namespace \
    --set "operator.replicas=0,scheduler.replicas=0,scheduler.extenderPort=$extender_port" >/dev/null
  run_wardkeep operator operator --listen "127.0.0.1:$operator_port" --webhook-url "https://127.0.0.1:$operator_port" \
    --pod-name operator --pod-ip 127.0.0.1 --scheduler-version "v$kubernetes_version"
  run_wardkeep extender scheduler --listen "127.0.0.1:$extender_port"
  kubectl get configmap -n $system wardkeep-scheduler -o jsonpath='{.data.config\.yaml}' |
    kubectl patch --local -f - --type merge -p '{"clientConnection": {"kubeconfig": "extender.kubeconfig"}}' \
      -o yaml >second-scheduler.yaml
  spawn second-scheduler.log kube-scheduler --config second-scheduler.yaml --secure-port 0
}

# create_all: creates the JSON objects on standard input, in their order.
create_all() { jq --slurp '{apiVersion: "v1", kind: "List", items: .}' | kubectl create --validate=false -f - >/dev/null; }

# satisfies FILTER WHAT...: whether a jq filter is true of what `kubectl get` prints.
satisfies() { kubectl get "${@:2}" -o json | jq --exit-status "$1" >/dev/null; }

# govern NAME PLACEMENT STEERING_REASON: a policy for the namespaces labelled policy=NAME, once it has taken effect.
govern() {
  jq -n --arg name "$1" --argjson placement "$2" '{apiVersion: "wardkeep.dev/v1alpha1", kind: "RiskPolicy",
    metadata: {$name}, spec: {namespaceSelector: {matchLabels: {policy: $name}}, $placement}}' | kubectl apply -f - >/dev/null
  within 120 satisfies ".status.observedGeneration == .metadata.generation and
    any(.status.conditions[]; .type == \"Steering\" and .reason == \"$3\")" riskpolicy "$1"
}

# add_tenants POLICY NAME...
add_tenants() {
  jq -n --arg policy "$1" '$ARGS.positional[] | {apiVersion: "v1", kind: "Namespace", metadata: {name: ., labels: {$policy}}}' \
    --args "${@:2}" | create_all
  within 120 kubectl get serviceaccount default -n "${!#}"
}
