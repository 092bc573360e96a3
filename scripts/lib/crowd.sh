# shellcheck shell=bash
# Runs a program of scripts/crowd against a throwaway API server with the chart installed. docs/scale.md has the method.

source "$repo/scripts/lib/processes.sh"
source "$repo/scripts/lib/kubernetes.sh"

# No controller manager or scheduler runs: the programs make each pod themselves, already bound.
start_empty_cluster() {
  local port
  free_port port
  cat >writes.yaml <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, resources: [{group: authentication.k8s.io}, {group: authorization.k8s.io}]}
  - level: Metadata
    users: ["system:serviceaccount:wardkeep-system:wardkeep-operator"]
    verbs: [create, update, patch, delete, deletecollection]
YAML
  GOGC=300 start_api_server 127.0.0.1 "$port" --endpoint-reconciler-type=none \
    --disable-admission-plugins=TaintNodesByCondition --audit-policy-file=writes.yaml
  helm install wardkeep "$repo/charts/wardkeep" -n wardkeep-system --create-namespace \
    --set operator.replicas=0,scheduler.replicas=0 >/dev/null
}

# run_crowd PROGRAM [ARGUMENT...]
run_crowd() {
  local python work
  use_tools
  python=$("$repo/scripts/tools" --peers)/bin/python WARDKEEP_BIN=$("$repo/scripts/build" --release)
  work=$(mktemp -d -t wardkeep-crowd.XXXXXX)
  on_exit "stop_all; rm -rf ${work@Q}"
  cd "$work" || return
  keep_to "$work"
  # Each agent has a connection.
  ulimit -Sn 4096
  start_empty_cluster
  WARDKEEP_BIN=$WARDKEEP_BIN API_SERVER=$api_server CONTROL_PLANE="${!spawned[*]}" \
    "$python" -B -u "$repo/scripts/crowd/$1.py" "${@:2}"
}
