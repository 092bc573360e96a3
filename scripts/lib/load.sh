# shellcheck shell=bash
# Steady requests beside a soak test on real kubelets, and what became of them.

rate=5 failure='^[03-5][0-9][0-9] '
declare -A counted=()

# call KIND NUMBER: in the background, creates the pod in KIND.json as a dry run, and logs each status with its second.
call() {
  spawn "$1-$2.log" "${in_cluster[@]}" curl --disable --silent --header 'Impersonate-User: alice' \
    --cacert "$state/ca.crt" --cert "$state/admin.crt" --key "$state/admin.key" \
    --json "@$1.json" --rate $rate/s --output /dev/null --write-out '%{stderr}%{http_code} %header{date}\n' \
    "$(kubectl config view -o jsonpath='{..server}')/api/v1/namespaces/shop/pods?dryRun=All&call=[1-100000]"
}

# Writes the two kinds of pod, `protected` and `plain`, and begins to create plain ones.
start_load() {
  kubectl create -f mailer.yaml --dry-run=client -o json >protected.json
  jq 'del(.spec.volumes, .spec.containers[].volumeMounts)' protected.json >plain.json
  call plain 0
}

# take KIND: prints the answers since it was last called.
take() {
  local log lines
  for log in "$1"-*.log; do
    lines=$(wc -l <"$log")
    awk -v from="${counted[$log]:-0}" -v to="$lines" 'NR > from && NR <= to' "$log"
    counted[$log]=$lines
  done
}

# Since it was last called, plain pods were created, and none was refused.
none_refused() {
  take plain >plain.batch
  check "None of $(wc -l <plain.batch) pods without a Secret was refused" \
    awk "/$failure/ { exit 1 } END { if (NR == 0) exit 1 }" plain.batch
}
