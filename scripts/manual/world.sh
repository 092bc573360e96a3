# shellcheck shell=bash
# What the manual takes for granted: its sample files, all synthetic, and a cluster in which something has happened.

write_samples() (
  mkdir home
  cd "$release"
  for order in {1..400}; do printf 'received order %d\ncharged order %d\norder complete\n' "$order" "$order"; done >monday.log
  { head -n 300 monday.log && printf 'sh: cannot open shadow file\nuploading archive %d\n' {1..20}; } >tuesday.log
  gzip --keep monday.log
  cp manifests/enforce.yaml policy.yaml

  # table HEADER ROWS AWK: the expression makes row i.
  table() { awk -v OFS=, "BEGIN { print \"$1\"; for (i = 0; i < $2; i++) print $3 }"; }
  table logons,copies,insider 200 'i % 7, i % 50, (i % 50 > 39)' | tee users.csv >others.csv
  table cpu,requests 400 '50 + i % 48, 100 + i % 7' | tee past.csv >recent.csv
  table name,cpu_milli,memory_mib 4 '"node-" i, 8000, 16384' >nodes.csv
  table name,tenant,workload,cpu_milli,memory_mib,arrival_s,duration_s 24 \
    '"pod-" i, "tenant-" i % 3, "app-" i % 6, 500, 512, i * 60, 3600' >pods.csv
  cp "$repo/models/placement.onnx" FILE
  mkdir TRACE
  cp nodes.csv pods.csv TRACE
)

run_operator() {
  local port metrics
  free_port port
  free_port metrics
  kubeconfig operator.kubeconfig "{token: $(kubectl create token wardkeep-operator -n wardkeep-system)}"
  spawn operator.log env KUBECONFIG=operator.kubeconfig wardkeep operator --pod-name one --open-reports \
    --listen "127.0.0.1:$port" --webhook-url "https://127.0.0.1:$port" --metrics-listen "127.0.0.1:$metrics"
  within 60 curl --disable --silent --fail "http://127.0.0.1:$metrics/readyz"
}

is_refused_the_decoy() {
  [[ $(kubectl run thief -n shop --as alice --image app --dry-run=server \
    --overrides '{"spec": {"volumes": [{"name": "data", "secret": {"secretName": "aws-root-backup"}}]}}' 2>&1) == *'is refused'* ]]
}

# Called once the chart is installed.
furnish_cluster() {
  local pod
  [[ ! -e operator.log ]] || return 0
  run_operator
  {
    kubectl apply -f "$repo/tests/fixtures/ecosystem-crds.yaml" -f "$release/manifests/enforce.yaml"
    kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node1"},
      "status": {"allocatable": {"cpu": 4, "memory": "8Gi", "pods": 110}}}'
    kubectl create namespace shop
    kubectl label namespace shop tier=prod
    kubectl create rolebinding alice -n shop --clusterrole edit --user alice
    kubectl create secret generic db -n shop
    kubectl create deployment web -n shop --image app
    kubectl wait pods -n shop -l app=web --for create
    pod=$(kubectl get pods -n shop -o name)
    kubectl wait "$pod" -n shop --for condition=PodScheduled
    kubectl patch "$pod" -n shop --subresource status -p '{"status": {"phase": "Running", "containerStatuses": [
      {"name": "app", "image": "app", "imageID": "app", "ready": true, "restartCount": 0, "state": {"running": {}}}]}}'
    kubectl wait trustprofile/deployment-web -n shop --for create
    within 30 is_refused_the_decoy || die "the released operator and chart do not guard a decoy"
    kubectl get secret db -n shop --as alice
  } >/dev/null
  # The API server's own.
  cp audit.jsonl "$release/audit.log"
  gzip <audit.jsonl >"$release/audit-1.log.gz"
}
