# shellcheck shell=bash
# The stage that needs no root: a real control plane on loopback, and a stand-in for the nodes' kubelets.

source "$repo/scripts/lib/kubernetes.sh"

stand_in=''

add_node() {
  kubectl create -f - >/dev/null <<YAML
apiVersion: v1
kind: Node
metadata: {name: $1, labels: {kubernetes.io/hostname: $1, kubernetes.io/os: linux}}
status:
  capacity: &size {cpu: 4, memory: 16Gi, pods: 110}
  allocatable: *size
  conditions: [{type: Ready, status: "True"}]
YAML
}

stage_up() {
  local node extender_port
  chapter "Wardkeep on a throwaway Kubernetes $kubernetes_version control plane"
  say "The API server, the chart, Wardkeep, its scheduler and nginx are all real. The three nodes have no kubelet:" \
    "a script runs their pods as local processes. Your own kubeconfig and cluster are not touched," \
    "and Ctrl-C removes everything."
  state=$work
  keep_to "$state"
  start_control_plane_on_loopback
  for node in node{1..3}; do add_node "$node"; done
  free_port extender_port
  chart_values=(--set "operator.replicas=1,scheduler.replicas=1,scheduler.extenderPort=$extender_port")
  spawn stand-in.log "$repo/scripts/story/stand-in" "$api_server" "$extender_port"
  stand_in=$!
}

stage_down() { [[ ! $stand_in ]] || stop TERM "$stand_in"; }

stage_checks() { check "No process has exited on the way" all_alive; }

# address_of NAMESPACE POD PORT: each pod here serves one plain HTTP port, whichever was free.
address_of() { cat "pods/$1_$2/address"; }

# logs_of POD CONTAINER
logs_of() { cat "pods/${system}_$1/$2.log"; }

# node_logs NODE: its /var/log.
node_logs() { echo "nodes/$1/var/log"; }

door_options() { echo "--url=$(<operator.url)"; }
