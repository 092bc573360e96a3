# shellcheck shell=bash
# What the benchmarks of admission share: OPA, and ways to call and to weigh a server.

fetch() { curl --disable --silent --fail "$@"; }

# start_opa LAUNCHER...: afterwards, $opa_url is where it takes reviews and $! is its process id.
start_opa() {
  local port opa
  opa=$("$repo/scripts/tools" --opa)/bin/opa
  free_port port
  opa_url=https://127.0.0.1:$port/
  spawn opa.log "$@" "$opa" run --server --skip-version-check --log-level error --addr "127.0.0.1:$port" \
    --tls-cert-file server.crt --tls-private-key-file server.key "$repo/benches/admission.rego"
  within 60 fetch --cacert ca.crt "${opa_url}health"
}

# cpu_seconds PID: of all its threads, in the kernel too.
cpu_seconds() { awk '{ sum += $1 } END { printf "%.6f", sum / 1e9 }' "/proc/$1/task/"*/schedstat; }

# Of the numbers on standard input.
median() { sort -g | awk '{ all[NR] = $1 } END { print all[int(NR / 2) + 1] }'; }

registered() { kubectl get validatingwebhookconfiguration,mutatingwebhookconfiguration wardkeep -o json; }

# hook_url NAME: where the API server is told to call one of Wardkeep's webhooks.
hook_url() {
  registered | jq -er --arg name "$1.wardkeep.dev" '.items[].webhooks[] | select(.name == $name) | .clientConfig.url'
}

# amend POLICY SPEC: returns once the operator has taken it up.
amend() {
  local generation
  generation=$(kubectl patch riskpolicy "$1" --type merge -p "{\"spec\": $2}" -o 'jsonpath={.metadata.generation}')
  kubectl wait "riskpolicy/$1" --for "jsonpath={.status.observedGeneration}=$generation" --timeout 60s
}
