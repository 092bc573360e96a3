# shellcheck shell=bash
# The stage with three real kubelets, where the chart runs with its default values from the image.

source "$repo/scripts/lib/images.sh"
# An unsuitable host is told so before the build, not after.
"$repo/scripts/cluster" check

state=$cache/cluster chart_values=() cluster=''

kubectl() { "${in_cluster[@]}" "$tools/bin/kubectl" "$@"; }
helm() { "${in_cluster[@]}" "$tools/bin/helm" "$@"; }

stage_up() {
  local node
  chapter "Wardkeep on three real kubelets"
  spawn cluster.log "$repo/scripts/cluster" serve
  cluster=$!
  eventually 180 "A throwaway Kubernetes $kubernetes_version cluster is up" grep -qsx ready cluster.log
  in_cluster=(nsenter --target "$cluster" --net)
  check "The image is built from this checkout and loaded on each node" "$repo/scripts/cluster" wardkeep

  copy_program "$tools/sbin/nginx" nginx /usr/local/sbin/nginx
  write_site nginx/srv 8080
  "$repo/scripts/cluster" image "$server_image" nginx \
    '{"User": "65532", "Entrypoint": ["nginx", "-p", "/srv", "-c", "nginx.conf", "-e", "stderr"]}'
  keep_to "$state"
  for node in node{1..3}; do backdate_boot "$node"; done
}

# A node is not scored in its first five minutes, and the story does not wait so long.
backdate_boot() {
  kubectl patch node "$1" --subresource status >/dev/null \
    -p "$(jq -n '{status: {conditions: [{type: "Ready", lastTransitionTime: (now - 3600 | todate)}]}}')"
}

stage_down() { [[ ! $cluster ]] || stop TERM "$cluster"; }

# address_of NAMESPACE POD PORT
address_of() { kubectl get pod -n "$1" "$2" -o jsonpath="{.status.podIP}:$3"; }

# logs_of POD CONTAINER
logs_of() { kubectl logs -n "$system" "$1" -c "$2"; }

# node_logs NODE: its /var/log.
node_logs() { echo "$state/$1/log"; }

# The API server finds the operator through its Service, which is the default.
door_options() { :; }

# each_process COMMAND...: whether COMMAND succeeds on the /proc folder of every process in Wardkeep's containers.
each_process() {
  local ids id cgroups cgroup
  ids=$(kubectl get pods -n "$system" -o jsonpath='{..containerID}') && [[ $ids ]] || return
  for id in $ids; do
    cgroups=$(grep -ls "${id#*://}" /proc/[0-9]*/cgroup)
    [[ $cgroups ]] || return
    for cgroup in $cgroups; do "$@" "${cgroup%/*}" || return; done
  done
}

is_not_root() { grep -E '^Uid:(\s+[1-9][0-9]*){4}$' "$1/status"; }
has_no_capabilities() { grep -E '^CapEff:\s+0+$' "$1/status"; }
has_read_only_root() { grep -E '^\S+ / \S+ ro,' "$1/mounts"; }

stage_checks() {
  say "As the nodes' kernel sees Wardkeep's containers:"
  check "None runs as root" each_process is_not_root
  check "None has a capability" each_process has_no_capabilities
  check "Each has a read-only root" each_process has_read_only_root
  check "None has restarted" holds '[.items[].status.containerStatuses[].restartCount] | unique == [0]' pods -n "$system"
}
