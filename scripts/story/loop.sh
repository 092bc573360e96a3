# shellcheck shell=bash
# shellcheck disable=SC2016 # the single quotes hold jq
# The part of the story in which the four methods act as one: on a compromised pod, and then on noise from outside.

victim='' sibling='' victims_node='' scanner='' prometheus='' intruded=0

# authorize_by FILE: the API server reloads its authorizers from the file.
authorize_by() { cp "$1" "$state/next.yaml" && mv "$state/next.yaml" "$state/authorization.yaml"; }

has_authorizer() {
  kubectl --as alice get secret mailer -n shop && holds '.status.access.doors | any(. == "Authorizer")' riskpolicy prod
}

connect_authorizer() {
  say "This cluster's API server can be configured, so Wardkeep gets to see reads too."
  # shellcheck disable=SC2046 # no option, or one
  show wardkeep api-server-config --write doors --mounted-at "$PWD/doors" $(door_options)
  cp "$state/authorization.yaml" managed.yaml
  authorize_by doors/authorization.yaml
  eventually 90 "The policy's status lists the authorizer" has_authorizer
}

# A real Prometheus, with the chart's alert rules.
start_prometheus() {
  local port pod targets=()
  for pod in $(wardkeep_containers | cut -d' ' -f1 | uniq); do
    targets+=("$(address_of $system "$pod" 9090)")
  done
  helm template charts/wardkeep --kube-version "$kubernetes_version" --set monitoring.alerts.enabled=true \
    --show-only templates/alerts.yaml | sed '1,/^spec:$/d' >rules.yaml
  jq --null-input '{global: {scrape_interval: "1s", evaluation_interval: "1s"}, rule_files: ["rules.yaml"],
    scrape_configs: [{job_name: "wardkeep", static_configs: [{targets: $ARGS.positional}]}]}' \
    --args "${targets[@]}" >prometheus.json
  free_port port
  prometheus=127.0.0.1:$port
  spawn prometheus.log "${in_cluster[@]}" prometheus --config.file prometheus.json --web.listen-address "$prometheus"
}

# alerts FILTER: whether the jq FILTER is true of the namespaces whose alert fires.
alerts() {
  "${in_cluster[@]}" curl --disable --silent --fail "http://$prometheus/api/v1/alerts" |
    jq --exit-status '[.data.alerts[] | select(.state == "firing") | .labels
      | select(.alertname == "WardkeepNamespaceAtRisk") | .namespace] | '"$1"
}

# forecast NAMESPACE FILTER
forecast() { holds ".status.forecast.namespaces[] | select(.name == \"$1\") | $2" riskpolicy prod; }

loop_prepare() {
  chapter "5. A pod is compromised"
  start_prometheus
  read -r victim sibling < <(pods_of shop web | paste -s)
  victims_node=$(kubectl get pod -n shop "$victim" -o jsonpath='{.spec.nodeName}')
  eventually 60 "The policy's learning period is over" holds '.status.access.learningUntil | fromdate < now - 1' riskpolicy prod
  check "$victim is Trusted" trust_is shop web Trusted
  check "It would be given the Secret stripe-key, which it has never used" as_pod "$victim" create --dry-run=server -f stripe-key.yaml
  eventually 60 "The shop's forecast is Safe" forecast shop '.state == "Safe"'
  eventually 30 "No alert fires for it" alerts 'all(. != "shop")'
}

# Whether `kubectl describe` shows an unexpected event that only the scan caused.
describes_the_scan() {
  local observed
  observed=$(kubectl get trustprofile -n shop deployment-web -o json |
    jq --exit-status -r 'first(.status.findings[].evidence[].observed | select(test("404|No such file|scanner")))') &&
    contains "$(kubectl describe trustprofile -n shop deployment-web)" "$observed"
}

# refuses WORDS COMMAND...: whether the command fails with these words.
refuses() {
  local printed
  ! printed=$("${@:2}" 2>&1) && contains "$printed" "$1"
}

loop_intrusion() {
  local took
  say "Its logs change: someone goes through it for /.env, /.git/config and the like."
  intruded=$(date +%s%3N)
  scan shop "$victim"
  scanner=$!
  eventually 30 "shop/web is Untrusted" trust_is shop web Untrusted
  eventually 30 "Its token is refused stripe-key" refuses 'calls from a pod that is Untrusted' as_pod "$victim" get secret stripe-key
  took=$(($(date +%s%3N) - intruded))
  check "That took $((took / 1000)).$((took % 1000 / 100)) s from the first odd request; the limit is 15 s" test $took -le 15000
  eventually 10 "The pod is marked" annotated Untrusted 1 pods -n shop --field-selector "metadata.name=$victim"
  prompt kubectl describe trustprofile -n shop deployment-web
  kubectl describe trustprofile -n shop deployment-web | sed -n '/^Status:/,$p' | quote
  eventually 10 "The description shows the unexpected events" describes_the_scan
  check "bank/api is still Trusted" trust_is bank api Trusted
}

is_reported() {
  holds '.status.access.denials | any(.door == "Audit" and (.message | test("was served.*tls-key.*Untrusted")))' riskpolicy prod
}

loop_access() {
  chapter "6. It loses new access, and only that"
  refused kubectl --kubeconfig "$victim.kubeconfig" get secret stripe-key -n shop
  check "The Secret that it always uses still works" as_pod "$victim" get secret orders-db
  check "Its healthy sibling, with the same ServiceAccount, is given stripe-key" as_pod "$sibling" get secret stripe-key

  say "Now as on a managed cluster: no authorizer, and audit events that come late."
  authorize_by managed.yaml
  eventually 90 "The pod can read stripe-key again" as_pod "$victim" get secret stripe-key
  check "It reads tls-key too" as_pod "$victim" get secret tls-key
  check "Its mount of tls-key is refused" refuses 'denied the request' as_pod "$victim" create -f tls-key.yaml
  kubectl create serviceaccount "$forwarder" -n $system >/dev/null
  kubectl create token "$forwarder" -n $system --audience wardkeep >forwarder.token
  within 30 grep '"ResponseComplete".*"name":"tls-key".*"code":200' "$state/audit.jsonl"
  cp "$state/audit.jsonl" exported.jsonl
  show wardkeep access forward exported.jsonl --token-file forwarder.token
  eventually 30 "The read is reported" is_reported
}

# avoids APP COUNT NODE...: whether the bank has COUNT running pods of APP, and none on these nodes.
avoids() {
  holds "each($2; .status.phase == \"Running\" and (.spec.nodeName as \$node | \"${*:3}\" | contains(\$node) | not))" \
    pods -n bank -l "app=$1"
}

loop_placement() {
  local node
  chapter "7. Sensitive data keeps away from it"
  say "The bank's ledger and vault hold the Secret card-keys. The compromised pod is on $victims_node."
  eventually 30 "The scheduler has heard of it" extenders_say wardkeep_placement_untrusted_pods 1
  deploy bank ledger "$idle_image" 4 "$holds_cards"
  eventually 60 "Four new ledger pods avoid $victims_node" avoids ledger 4 "$victims_node"
  check "A vault pod was there already" holds "any(.items[]; .spec.nodeName == \"$victims_node\")" pods -n bank -l app=vault
  show kubectl patch riskpolicy prod --type merge -p '{"spec":{"placement":{"rotation":{"maxEvictionsPerHour":10}}}}'
  eventually 90 "With rotation on, it moves" avoids vault 3 "$victims_node"
  kubectl patch riskpolicy prod --type merge -p '{"spec":{"placement":{"rotation":null}}}' >/dev/null

  for node in node{1..3}; do [[ $node == "$victims_node" ]] || break; done
  say "Someone guesses passwords on $node, and its auth.log shows it."
  eventually 30 "Until now $node is Trusted" holds '.status.state == "Trusted"' trustprofile -n $system "node-$node"
  cron_runs "$node" 60
  node_says "$node" 40 'sshd[8]: Failed password for invalid user admin from 192.0.2.7 port 4022 ssh2'
  eventually 30 "$node is Untrusted" holds '.status.state == "Untrusted"' trustprofile -n $system "node-$node"
  eventually 30 "The scheduler has heard of that too" extenders_say wardkeep_placement_untrusted_nodes 1
  deploy bank report "$idle_image" 4 "$holds_cards"
  eventually 60 "Four more pods avoid both nodes" avoids report 4 "$victims_node" "$node"
  show wardkeep accept "node/$node" -n $system
  kubectl delete deployments ledger report vault -n bank >/dev/null
}

is_at_risk() { ! as_pod "$victim" create -f tls-key.yaml && forecast shop '.state == "Risky" and .probability >= 50'; }

loop_forecast() {
  chapter "8. The forecast says so"
  eventually 30 "While the pod keeps trying, the shop is Risky" is_at_risk
  show kubectl events -n shop --for namespace/shop
  eventually 10 "An Event says so" holds 'any(.items[]; .reason == "ForecastRisky")' events -n shop
  eventually 30 "Prometheus fires the chart's alert, for the shop alone" alerts '. == ["shop"]'
}

# Whether no container of the tenants' servers has stopped, and no pod was replaced.
servers_are_untouched() {
  holds "each(3; is(\"Ready\") and .status.containerStatuses[0].restartCount == 0 and
    (.metadata.creationTimestamp | fromdate) * 1000 < $intruded)" pods -A -l 'app in (web, api)'
}

loop_recovery() {
  chapter "9. Accept it, and all returns to normal"
  say "It was the shop's own security scan."
  stop KILL "$scanner"
  show wardkeep accept deployment/web -n shop --reason "our own scan"
  eventually 30 "The finding is lifted" holds '.status.findings | all(.acceptedBy)' trustprofile -n shop deployment-web
  eventually 60 "shop/web is Trusted" trust_is shop web Trusted
  eventually 30 "Its token would be given tls-key" as_pod "$victim" create --dry-run=server -f tls-key.yaml
  eventually 60 "The forecast is Safe again" forecast shop '.state == "Safe"'
  check "Nothing was restarted" servers_are_untouched
}

answers_visitors() { "${in_cluster[@]}" curl --disable --silent --fail "http://$(address_of bank "$(pods_of bank api)" 8080)/"; }

loop_dies_down() {
  local rulings
  chapter "12. Noise dies down by itself"
  say "Anyone can make a service log oddly. Someone outside scans the bank's only server, while in the shop" \
    "ci-bot's thief runs into one denial after another. Nobody does anything about either."
  rulings=$(kubectl get trustoverrides -o name)
  scan bank "$(pods_of bank api)"
  scanner=$!
  for _ in {1..20}; do mount_as ci-bot root-db; done 2>denials.txt || true
  check "The thief is denied 20 times" test "$(grep -c 'denied the request' denials.txt)" = 20
  eventually 30 "bank/api is Untrusted" trust_is bank api Untrusted
  check "It goes on serving" answers_visitors
  check "ci-bot's habit goes on working" mount_as ci-bot orders-db
  end_tasks
  stop KILL "$scanner"
  eventually 90 "The scan ends, the hold runs out, and bank/api is Trusted" trust_is bank api Trusted
  eventually 60 "No namespace is at risk" holds '.status.forecast.alarms == 0' riskpolicy prod
  check "No server was restarted or evicted" servers_are_untouched
  check "It took no ruling" test "$rulings" = "$(kubectl get trustoverrides -o name)"
}
