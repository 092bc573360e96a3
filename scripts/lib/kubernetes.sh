# shellcheck shell=bash
# A Kubernetes control plane whose keys, data and logs are in the current folder.

# certificate NAME SUBJECT [OPENSSL_FLAG...]
certificate() {
  local output
  output=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
    -keyout "$1.key" -out "$1.crt" -subj "$2" "${@:3}" 2>&1) || die "$output"
}

signed() { certificate "$@" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE; }

# kubeconfig FILE CREDENTIALS: CREDENTIALS is the YAML of a kubeconfig's `user`.
kubeconfig() {
  (umask 077 && cat >"$1") <<YAML
apiVersion: v1
kind: Config
current-context: local
contexts: [{name: local, context: {cluster: local, user: local}}]
clusters: [{name: local, cluster: {server: "$api_server", certificate-authority-data: $(base64 -w0 ca.crt)}}]
users: [{name: local, user: $2}]
YAML
}

# identity NAME SUBJECT: writes NAME.kubeconfig.
identity() {
  signed "$1" "$2"
  kubeconfig "$1.kubeconfig" "{client-certificate-data: $(base64 -w0 "$1.crt"), client-key-data: $(base64 -w0 "$1.key")}"
}

answers() { within 90 kubectl --request-timeout=5s "$@" || { all_alive; die "the control plane did not start; its logs are in $PWD"; }; }

# start_api_server ADDRESS PORT [FLAG...]
start_api_server() {
  api_server=https://$1:$2
  certificate ca /CN=wardkeep-local
  signed server /CN=kube-apiserver -addext "subjectAltName=IP:$1,IP:10.96.0.1,DNS:kubernetes.default.svc"
  identity admin /O=system:masters/CN=admin
  openssl ecparam -name prime256v1 -genkey -noout -out tokens.key

  # The API server reloads this file when it changes.
  cat >authorization.yaml <<YAML
apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthorizationConfiguration
authorizers: [{type: Node, name: node}, {type: RBAC, name: rbac}]
YAML
  cat >audit-policy.yaml <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{level: Metadata, resources: [{resources: [secrets]}]}]
YAML

  restart_etcd
  api_server_flags=(--etcd-servers=unix://etcd-client:0
    --bind-address="$1" --advertise-address="$1" --secure-port="$2" --service-cluster-ip-range=10.96.0.0/16
    --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt
    --service-account-key-file=tokens.key --service-account-signing-key-file=tokens.key
    --service-account-issuer=https://kubernetes.default.svc --authorization-config=authorization.yaml
    --audit-policy-file=audit-policy.yaml --audit-log-path=audit.jsonl "${@:3}")
  restart_api_server
}

restart_etcd() {
  [[ ! -v etcd_pid ]] || stop KILL "$etcd_pid"
  rm -f etcd-{client,peer}:0
  # etcd asks for no credentials, so it listens on sockets in this folder, which other users cannot write to.
  spawn etcd.log etcd --data-dir etcd --logger zap --listen-peer-urls unix://etcd-peer:0 \
    --listen-client-urls unix://etcd-client:0 --advertise-client-urls unix://etcd-client:0
  etcd_pid=$!
  within 30 test -S etcd-client:0
}

# restart_api_server [FLAG...]: the flags are added to those that it first had.
# shellcheck disable=SC2120 # only scripts/control-plane gives any
restart_api_server() {
  [[ ! -v api_server_pid ]] || stop KILL "$api_server_pid"
  spawn kube-apiserver.log kube-apiserver "${api_server_flags[@]}" "$@"
  api_server_pid=$!
  answers get --raw /readyz
}

# start_controllers [CONTROLLER_MANAGER_FLAG...]: the controller manager and the default scheduler.
start_controllers() {
  identity controllers /CN=system:kube-controller-manager
  identity scheduler /CN=system:kube-scheduler
  spawn kube-controller-manager.log kube-controller-manager --kubeconfig=controllers.kubeconfig \
    --secure-port=0 --leader-elect=false --use-service-account-credentials --root-ca-file=ca.crt \
    --service-account-private-key-file=tokens.key --flex-volume-plugin-dir="$PWD/flex" \
    --kube-api-qps=200 --kube-api-burst=400 "$@"
  spawn kube-scheduler.log kube-scheduler --kubeconfig=scheduler.kubeconfig --secure-port=0 --leader-elect=false
  answers get serviceaccount default
}

# With no kubelet to report on a node, nothing may taint it or evict its pods.
start_control_plane_on_loopback() {
  local port
  free_port port
  start_api_server 127.0.0.1 "$port" --endpoint-reconciler-type=none --disable-admission-plugins=TaintNodesByCondition
  start_controllers '--controllers=*,-node-lifecycle-controller'
}
