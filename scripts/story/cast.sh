# shellcheck shell=bash
# The tenants, workloads, people and traffic that the story is about.

in_cluster=() # what to put before a command so that it can reach pods; a stage may set it
tenants=(shop bank)
node_learn_for=5s forwarder=audit-forwarder
server_image=localhost/nginx:1 idle_image=localhost/pause:1
pages=(index.html index.html index.html app.js style.css products.json products.json cart.json)
secrets=(orders-db mailer stripe-key admin-token tls-key signing-key backup-s3 ldap-bind vpn-psk deploy-key
  oauth-client root-db)

# write_site DIR ADDRESS: a folder from which `nginx -p DIR -c nginx.conf` serves a few pages at ADDRESS.
write_site() {
  local page
  mkdir -p "$1"/{html,run}
  chmod 777 "$1/run"
  for page in "${pages[@]}"; do echo "$page" >"$1/html/$page"; done
  cat >"$1/nginx.conf" <<CONF
daemon off;
master_process off;
pid run/nginx.pid;
error_log stderr;
events {}
http {
  access_log /dev/stdout;
  $(printf '%s_temp_path run; ' client_body proxy fastcgi uwsgi scgi)
  server { listen $2; }
}
CONF
}

# deploy NAMESPACE NAME IMAGE REPLICAS [A_FIELD_OF_THE_POD_SPEC]
deploy() {
  kubectl create -n "$1" -f - >/dev/null <<YAML
apiVersion: apps/v1
kind: Deployment
metadata: {name: $2, labels: {app: $2}}
spec:
  replicas: $4
  selector: {matchLabels: {app: $2}}
  template:
    metadata: {labels: {app: $2}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: "$3", resources: {requests: {cpu: 10m, memory: 16Mi}}}]
      ${5:-}
YAML
}

# write_task SECRET: writes SECRET.yaml, a one-off pod in the shop that mounts it.
write_task() {
  cat >"$1.yaml" <<YAML
apiVersion: v1
kind: Pod
metadata: {generateName: task-, namespace: shop, labels: {app: task}}
spec:
  terminationGracePeriodSeconds: 0
  containers: [{name: main, image: "$idle_image", volumeMounts: [{name: secret, mountPath: /secret}]}]
  volumes: [{name: secret, secret: {secretName: $1}}]
YAML
}

# mount_as USER SECRET
mount_as() { kubectl --as "$1" create -f "$2.yaml"; }

end_tasks() { kubectl delete pods -n shop -l app=task --wait=false >/dev/null; }

create_tenants() {
  local tenant secret
  for tenant in "${tenants[@]}"; do
    kubectl create namespace "$tenant"
    kubectl label namespace "$tenant" tier=prod
  done
  kubectl create rolebinding editors -n shop --clusterrole edit --user ci-bot --user alice --serviceaccount shop:web
  kubectl create serviceaccount web -n shop
  kubectl create secret generic card-keys -n bank --from-literal value=example
  for secret in "${secrets[@]}"; do
    kubectl create secret generic "$secret" -n shop --from-literal value=example
    write_task "$secret"
  done
} >/dev/null

write_policy() {
  cat >policy.yaml <<YAML
apiVersion: wardkeep.dev/v1alpha1
kind: RiskPolicy
metadata: {name: prod}
spec:
  namespaceSelector: {matchLabels: {tier: prod}}
  priority: 10
  mode: Enforce
  trust: {learnFor: 20s, holdFor: 20s}    # 1h and 15m by default
  access:
    learnFor: 45s                         # 72h by default
    dataClasses: [{name: cards, resource: secrets, names: [card-*], sensitivity: High}]
  placement: {mode: Audit}                # until step 4
  forecast: {horizon: 20s}                # 5m by default
YAML
}

pods_of() { kubectl get pods -n "$1" -l "app=$2" -o jsonpath='{range .items[*]}{.metadata.name}{"\n"}{end}'; }

# request NAME RATE: in the background, sends the requests that standard input lists in curl's form, RATE a second.
request() {
  cat >"$1.requests"
  spawn "$1.responses" "${in_cluster[@]}" curl --disable --silent --rate "$2/s" --config "$1.requests"
}

# draw COUNT: that many of the lines on standard input, at random but the same in every run.
draw() { awk -v count="$1" '{ lines[NR] = $0 } END { srand(1); while (count--) print lines[int(rand() * NR) % NR + 1] }'; }

# visit NAMESPACE POD: ten minutes of ordinary visitors.
visit() {
  request "$2" 40 < <(printf "url = http://$(address_of "$1" "$2" 8080)/%s\n" "${pages[@]}" | draw 24000)
}

# scan NAMESPACE POD: ten minutes of someone looking for a way in.
scan() {
  local probes=(.env .git/config wp-login.php phpmyadmin/index.php actuator/heapdump backup.sql cgi-bin/status
    server-status .aws/credentials admin/config.php)
  request scan 20 < <(
    echo 'user-agent = "Mozilla/5.0 (compatible; scanner)"'
    printf "url = http://$(address_of "$1" "$2" 8080)/%s\n" "${probes[@]}" | draw 12000
  )
}

# node_says NODE COUNT LINE...: appends the lines to the node's auth.log, COUNT times.
node_says() {
  local log count
  log=$(node_logs "$1")/auth.log
  (umask 022 && mkdir -p "${log%/*}" && touch "$log")
  for ((count = 0; count < $2; count++)); do printf "$(printf '%(%b %e %T)T') $1 %s\n" "${@:3}"; done >>"$log"
}

cron_runs() {
  node_says "$1" "$2" 'CRON[7]: pam_unix(cron:session): session opened for user root(uid=0) by (uid=0)' \
    'CRON[7]: pam_unix(cron:session): session closed for user root'
}

# log_in_as NAMESPACE POD: writes POD.kubeconfig, with a token that is bound to the pod as its own is.
log_in_as() {
  local token
  token=$(kubectl create token web -n "$1" --bound-object-kind Pod --bound-object-name "$2")
  kubectl config view --raw -o json | jq --arg token "$token" '.users[0].user = {token: $token}' >"$2.kubeconfig"
}

# as_pod POD KUBECTL_ARGUMENT...
as_pod() { kubectl --kubeconfig "$1.kubeconfig" -n shop "${@:2}"; }

wardkeep() { "${in_cluster[@]}" "$WARDKEEP_BIN" "$@"; }
