# shellcheck shell=bash
# shellcheck disable=SC2016 # the single quotes hold jq
# The story, the same on every stage.

system=wardkeep-system
holds_cards="volumes: [{name: cards, secret: {secretName: card-keys}}]"
webhooks=validatingwebhookconfigurations,mutatingwebhookconfigurations

step_install() {
  local node
  chapter "1. Install"
  ln -s "$repo/charts" charts
  for node in node{1..3}; do cron_runs "$node" 300; done
  cat >values.yaml <<YAML
nodeLogs: {learnFor: $node_learn_for}
audit: {forwarders: [{namespace: $system, name: $forwarder}]}
YAML
  show helm install wardkeep charts/wardkeep -n $system --create-namespace --wait --timeout 2m -f values.yaml \
    "${chart_values[@]}"
  show kubectl get pods -n $system
  check "The operator and the second scheduler are ready" \
    holds 'each(2; .status.readyReplicas == .spec.replicas)' -n $system deployments wardkeep-{operator,scheduler}
  check "An agent is ready on each of the three nodes" holds '.status.numberReady == 3' -n $system daemonset wardkeep-agent
  check "The webhooks have their certificates, with no cert-manager" \
    holds 'each(2; .webhooks | length > 0 and all(.clientConfig.caBundle | length > 0))' $webhooks
  eventually 30 "The default policy is ready, in Audit" holds 'is("Ready") and .spec.mode == "Audit"' riskpolicy default

  deploy kube-system sample "$idle_image" 1
  deploy default sample "$idle_image" 1
  eventually 60 "It covers a workload in an ordinary namespace" kubectl get trustprofile -n default deployment-sample
  check "It leaves kube-system alone" holds '.items == []' trustprofiles -n kube-system
  kubectl delete deployments -A -l app=sample >/dev/null
}

step_policy() {
  chapter "2. Enforce a policy for two tenants"
  create_tenants
  write_policy
  say "The namespaces shop and bank are labelled tier=prod. A first attempt at their policy has a mistake."
  sed 's/learnFor: 45s/learnFor: soon/' policy.yaml >mistake.yaml
  refused kubectl apply -f mistake.yaml
  check "The refusal names the field" contains "$refusal" spec.access.learnFor
  show cat policy.yaml
  show kubectl apply -f policy.yaml
  eventually 30 "The policy is in force" \
    holds 'is("Ready") and condition("Ready").observedGeneration == .metadata.generation' riskpolicy prod
}

trust_is() { holds ".status.state == \"$3\"" trustprofile -n "$1" "deployment-$2"; }

# annotated STATE COUNT KUBECTL_GET_ARGUMENT...
annotated() {
  holds "each($2; .metadata.annotations | .[\"wardkeep.dev/trust-state\"] == \"$1\"
    and (.[\"wardkeep.dev/trust-score\"] | tonumber | 0 <= . and . <= 100))" "${@:3}"
}

# What a rollout would change.
revision() {
  kubectl get deployments,replicasets,pods -n shop -l app=web -o json |
    jq -c '[.items[].metadata | [.uid, .annotations["deployment.kubernetes.io/revision"]]]'
}

keep_habits() {
  for _ in {1..12}; do
    mount_as ci-bot orders-db && mount_as alice mailer && end_tasks || return
    sleep 0.5
  done
}

step_learning() {
  local before pod
  chapter "3. Learn what is normal"
  say "The shop runs two nginx pods and the bank runs one. Each gets 40 requests a second." \
    "The agents tail their logs, and the operator trains a stacked LSTM for each workload."
  deploy shop web "$server_image" 2 "serviceAccountName: web"
  deploy bank api "$server_image" 1
  eventually 60 "The servers are running" holds 'each(3; is("Ready"))' pods -A -l 'app in (web, api)'
  before=$(revision)
  eventually 30 "shop/web is Learning" trust_is shop web Learning
  for pod in $(pods_of shop web); do visit shop "$pod"; done
  visit bank "$(pods_of bank api)"
  show kubectl get trustprofiles -A

  connect_authorizer
  for pod in $(pods_of shop web); do log_in_as shop "$pod"; done
  check "The shop's servers read the Secret orders-db, with their own tokens" as_pod "$pod" get secret orders-db

  say "Meanwhile two identities go about their work in the shop, in pods that mount a Secret:" \
    "ci-bot always uses orders-db, and alice always uses mailer."
  check "Each does so 12 times, and is admitted" keep_habits
  eventually 180 "shop/web is Trusted" trust_is shop web Trusted
  eventually 60 "bank/api is Trusted" trust_is bank api Trusted
  show kubectl get trustprofiles -A
  eventually 30 "The Deployment and both its pods carry the score" annotated Trusted 3 deployments,pods -n shop -l app=web
  check "No rollout resulted: the revision, the ReplicaSet and the pods are the same" test "$before" = "$(revision)"
}

# tenancy SELECTOR: for each node, how many of each tenant's selected pods it holds.
tenancy() {
  kubectl get pods -A -l "$1" -o json | jq '[.items | group_by(.spec.nodeName)[] |
    {node: .[0].spec.nodeName, shop: map(select(.metadata.namespace == "shop")) | length,
      bank: map(select(.metadata.namespace == "bank")) | length}]'
}

count_pairs() { jq 'map(.shop * .bank) | add'; }

# place_workers SCHEDULER: starts six pods for each tenant, draws where they land, and counts into $pairs.
place_workers() {
  local tenant placed
  for tenant in "${tenants[@]}"; do deploy "$tenant" worker "$idle_image" 6; done
  eventually 90 "Twelve pods are running, placed by the scheduler named $1" \
    holds "each(12; .status.phase == \"Running\" and .spec.schedulerName == \"$1\")" pods -A -l app=worker
  placed=$(tenancy app=worker)
  pairs=$(count_pairs <<<"$placed")
  echo
  jq -r --arg shop " ${cyan}shop$plain" --arg bank " ${bold}bank$plain" \
    '.[] | "    \(.node) \($shop * .shop)\($bank * .bank)"' <<<"$placed"
  echo "    cross-tenant pairs on one node: $pairs"
}

step_placement() {
  local pairs by_default count
  chapter "4. Keep tenants apart"
  deploy bank vault "$idle_image" 0 "$holds_cards"
  # One at a time, so that the default scheduler gives each its own node.
  for count in 1 2 3; do
    kubectl scale deployment vault -n bank --replicas $count >/dev/null
    within 60 holds ".status.readyReplicas == $count" deployment vault -n bank
  done
  say "Pods on one node can attack each other through side channels. Each tenant starts six workers," \
    "first with placement in Audit."
  place_workers default-scheduler
  by_default=$pairs
  kubectl delete deployments -A -l app=worker >/dev/null
  within 60 holds '.items == []' pods -A -l 'app in (worker, task)'
  say "Now the same Deployments, with the reinforcement-learned scorer ranking the nodes."
  show kubectl patch riskpolicy prod --type merge -p '{"spec":{"placement":{"mode":"Enforce"}}}'
  eventually 60 "Pods are handed to Wardkeep's scheduler" \
    holds 'is("Steering") and condition("Ready").observedGeneration == .metadata.generation' riskpolicy prod
  place_workers wardkeep
  echo
  check "The tenants share nodes less: from $by_default pairs down to $pairs" test "$pairs" -lt "$by_default"
  kubectl delete deployments -A -l app=worker >/dev/null
}

step_secrets() {
  local secret admitted=0
  chapter "10. Stop a sweep of Secrets"
  check "RBAC lets ci-bot have every Secret in the shop" kubectl --as ci-bot auth can-i get secrets -n shop
  say "Someone has stolen ci-bot's credentials, and mounts one Secret after another."
  prompt kubectl --as ci-bot create -f SECRET.yaml
  for secret in "${secrets[@]:2}"; do
    refusal=$(mount_as ci-bot "$secret" 2>&1) || break
    printf '%-14s%s\n' "$secret" "$refusal" | quote
    ((++admitted))
  done
  printf '%-14s%s\n' "$secret" "$refusal" | fold -s -w 110 | quote
  check "The validating webhook stops the sweep, after $admitted of 10 Secrets" contains "$refusal" 'denied the request'
  check "The boosted-tree classifier made the decision" contains "$refusal" 'boosted-tree classifier'
  check "The denial gives its reasons" grep -E "[0-9]+ unfamiliar objects.*no habit of using Secret shop/$secret" <<<"$refusal"
  check "It gives the command that lifts it" contains "$refusal" 'wardkeep accept'
  for secret in "${secrets[@]:admitted+3}"; do mount_as ci-bot "$secret" || true; done &>rest.txt
  check "The rest are refused too" test "$(grep -c 'denied the request' rest.txt)" = $((9 - admitted))
  check "ci-bot's habitual request still passes" mount_as ci-bot orders-db
  check "So does alice's" mount_as alice mailer
  end_tasks
}

# Prints "POD CONTAINER" for each container in Wardkeep's namespace that the label selector, if given, matches.
wardkeep_containers() {
  kubectl get pods -n $system -l "${1:-}" -o json | jq -r '.items[] | "\(.metadata.name) \(.spec.containers[].name)"'
}

# samples COMPONENT SERIES: its value in each of the component's pods.
samples() {
  local pod
  for pod in $(wardkeep_containers "app.kubernetes.io/component=$1" | cut -d' ' -f1 | uniq); do
    "${in_cluster[@]}" curl --disable --silent --show-error --fail "http://$(address_of $system "$pod" 9090)/metrics"
  done | awk -v series="$2" '$1 == series { print $2 }'
}

# metric COMPONENT MINIMUM SERIES: the series, summed over the component's pods, is at least MINIMUM.
metric() {
  local total
  total=$(samples "$1" "$3" | jq --slurp add)
  check "$3 $total" test "$total" -ge "$2"
}

# extenders_say SERIES VALUE
extenders_say() { [[ $(samples scheduler "$1" | uniq) == "$2" ]]; }

logs_are_structured() {
  local pod container containers
  # The container named scheduler is Kubernetes' own program.
  containers=$(wardkeep_containers | grep -v ' scheduler$') || return
  while read -r pod container; do
    logs_of "$pod" "$container" | jq --slurp --exit-status 'length > 0 and all(.timestamp and .level)' || return
  done <<<"$containers"
}

step_observability() {
  local pairs
  chapter "11. See it all in metrics and logs"
  say "From /metrics, summed over each component's pods:"
  metric agent 2000 wardkeep_agent_lines_total
  metric operator 2 'wardkeep_trust_trainings_total{outcome="ok"}'
  metric operator 1 'wardkeep_trust_profiles{state="Trusted"}'
  
  metric operator 1 'wardkeep_access_decisions_total{cause="Classifier",door="Admission",mode="Enforce",verdict="Deny"}'
  metric operator 12 wardkeep_placement_steered_total
  metric scheduler 12 wardkeep_placement_choices_total
  pairs=$(tenancy app | count_pairs)
  eventually 30 "wardkeep_placement_shared_pairs $pairs in each extender: the true count, with the servers" \
    extenders_say wardkeep_placement_shared_pairs "$pairs"
  eventually 60 "Every query of the Grafana dashboard returns data" \
    "${in_cluster[@]}" "$repo/scripts/check-dashboard" "http://$prometheus"
  check "Every line that the operator, the agents and the extender logged is JSON" logs_are_structured
  check "bank/api has no finding to this moment" \
    holds '.status | .state == "Trusted" and (.findings | length) == 0' trustprofile -n bank deployment-api
}

step_uninstall() {
  chapter "13. Uninstall"
  show helm uninstall wardkeep -n $system --wait --timeout 2m
  eventually 60 "Wardkeep's pods are gone" holds '.items == []' pods -n $system
  check "No webhook is left" holds '.items == []' $webhooks
  check "A pod that mounts a Secret can still be created" mount_as alice root-db
  eventually 60 "It runs, placed by the default scheduler" \
    holds 'each(1; .status.phase == "Running" and .spec.schedulerName == "default-scheduler")' pods -n shop -l app=task
}
