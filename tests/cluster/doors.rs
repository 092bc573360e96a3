//! The authorizer and the audit door, on an API server that was set up by `wardkeep api-server-config`.

use serde_json::{Value, json};

use crate::harness::*;

const ANY_CLASSIFIED: &str = "boosted-tree classifier";

/// Restarts the API server with those of the printed flags that begin with `prefix`.
pub fn connect(cluster: &mut Cluster, prefix: &str) {
    let (folder, port) = (cluster.path("doors").display().to_string(), cluster.port);
    let arguments = format!("api-server-config --write {folder} --mounted-at {folder} --url https://127.0.0.1:{port}");
    let printed = cluster.run(WARDKEEP, &arguments, "").unwrap();
    cluster.restart_api_server(&printed.lines().filter(|line| line.starts_with(prefix)).collect::<Vec<_>>().join(" "));
}

/// A namespace with the Secrets `usual`, `card-key` and `loot-1` to `loot-12`, and the account `payments`.
fn shop(cluster: &Cluster) {
    cluster.namespace("shop");
    cluster.kubectl("create serviceaccount payments -n shop").unwrap();
    let names = (1..=12).map(|index| format!("loot-{index}")).chain(["usual".into(), "card-key".into()]);
    let items: Vec<_> =
        names.map(|name| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}})).collect();
    cluster.send("create -n shop", &json!({"apiVersion": "v1", "kind": "List", "items": items})).unwrap();
}

/// The flags that make kubectl really be `account`, a ServiceAccount of `shop` with the role `edit` there.
fn login(cluster: &Cluster, account: &str) -> String {
    cluster.kubectl(&format!("create serviceaccount {account} -n shop")).unwrap();
    cluster
        .kubectl(&format!("create rolebinding {account} -n shop --clusterrole edit --serviceaccount shop:{account}"))
        .unwrap();
    let token = cluster.kubectl(&format!("create token {account} -n shop")).unwrap();
    let (server, authority) =
        (cluster.kubectl("config view -o jsonpath={.clusters[0].cluster.server}").unwrap(), cluster.path("ca.crt"));
    format!(
        "-n shop --kubeconfig /dev/null --server {server} --certificate-authority {} --token {token}",
        authority.display()
    )
}

fn enforced(classes: Value) -> Value {
    json!({"mode": "Enforce", "access": {"learnFor": "0s", "dataClasses": classes}})
}

fn cards() -> Value {
    let to = json!([{"kind": "ServiceAccount", "namespace": "shop", "name": "payments"}]);
    json!([{"name": "cards", "resource": "secrets", "names": ["card-*"], "sensitivity": "High", "grantedTo": to}])
}

fn denial_of(cluster: &Cluster, identity: &str) -> String {
    let message =
        || cluster.get("riskpolicy/shop", &format!(".status.access.denials[?(@.identity=='{identity}')].message"));
    eventually(&format!("a denial of {identity} is listed"), || !message().is_empty());
    message()
}

#[test]
fn the_authorizer_refuses_reads_and_a_request_at_two_doors_counts_once() {
    let mut cluster = Cluster::start();
    shop(&cluster);
    let [app, thief, prober, flux] = ["app", "thief", "prober", "flux"].map(|account| login(&cluster, account));
    drop(cluster.operator(1, 1));
    connect(&mut cluster, "--");
    let operator = cluster.operator(1, 1);
    let get = |what: &str, who: &str| cluster.kubectl(&format!("get {what} {who}"));
    let counted = |cause: &str, door: &str| {
        operator.metric(&format!(r#"wardkeep_access_decisions_total{{cause="{cause}",door="{door}""#))
    };
    // Batches arrive in order, so once this read is counted all earlier events are.
    let flush = || {
        let before = counted("BreakGlass", "Audit");
        get("secret usual -n shop", "--as flusher --as-group system:masters --as-group wardkeep:break-glass").unwrap();
        eventually("the audit door has caught up", || counted("BreakGlass", "Audit") > before);
    };

    cluster.govern("shop", json!({"mode": "Enforce"}));
    eventually("a read that RBAC serves is a habit", || {
        get("secret usual", &app).is_ok() && counted("Habit", "Authorizer") > 0.0
    });
    cluster.await_value("riskpolicy/shop", ".status.access.doors[*]", "Admission Authorizer Audit");
    assert_ne!(cluster.get("riskpolicy/shop", ".status.access.auditLag"), "");
    cluster.govern("shop", enforced(json!([])));

    let refusal =
        (1..=10).find_map(|index| get(&format!("secret loot-{index}"), &app).err()).expect("a sweep is refused");
    assert!(
        refusal.contains("wardkeep: system:serviceaccount:shop:app is refused") && refusal.contains(ANY_CLASSIFIED),
        "{refusal}"
    );
    assert_refused(cluster.send(&format!("create {app}"), &pod(mounting("loot-12"))), ANY_CLASSIFIED);
    assert_refused(cluster.kubectl(&format!("delete secret loot-11 {app}")), ANY_CLASSIFIED);
    get("secret usual", &app).unwrap();
    assert_eq!(cluster.kubectl(&format!("auth can-i get secret/loot-12 {app}")).unwrap(), "yes");
    flush();
    assert_eq!(counted("Classifier", "Audit") + counted("UnknownAgent", "Audit"), 0.0);
    cluster.follow_advice(&refusal);
    eventually("the advice lifts it", || get("secret loot-12", &app).is_ok());

    // RBAC's refusals are attempts. They cost new access, and retrying one adds nothing.
    cluster.kubectl("create namespace bank").unwrap();
    let probe = |name: &str| {
        cluster.kubectl(&format!("get --raw /api/v1/namespaces/bank/secrets/{name} {prober}")).unwrap_err()
    };
    (0..3).for_each(|_| assert!(!probe("same").contains("wardkeep")));
    get("secret loot-1", &prober).unwrap();
    (0..8).for_each(|index| _ = probe(&format!("guess-{index}")));
    eventually("probing costs new access", || {
        get("secret loot-2", &prober).is_err_and(|why| why.contains("forbidden objects"))
    });

    cluster.kubectl("create clusterrolebinding wide --clusterrole edit --serviceaccount shop:app").unwrap();
    let refusal = get("secrets -A", &app).unwrap_err();
    assert!(refusal.contains("has no habit of reading across the whole cluster"), "{refusal}");
    cluster.follow_advice(&refusal);
    eventually("a list can be accepted", || get("secrets -A", &app).is_ok());

    cluster.govern("shop", enforced(cards()));
    assert_refused(get("secret card-key", &thief), "is in data class cards");
    assert_refused(get("secrets", &thief), "every Secret in shop includes data class cards");
    assert_refused(
        get("--raw /api/v1/namespaces/shop/secrets?watch=true&timeoutSeconds=1", &thief),
        "includes data class",
    );
    assert_refused(get("secrets --field-selector metadata.name=card-key", &thief), "is in data class cards");
    // Older API servers do not send the selector by which Helm's list is known.
    assert_eq!(get("secrets -l owner=helm", &by("helmsman")).is_ok(), cluster.version().as_str() >= "v1.32");
    assert_refused(get("pods --as system:serviceaccount:shop:payments", &thief), "is granted data class cards");

    // What a deputy looks at is only reported.
    let mut with_deputy = enforced(cards());
    with_deputy["access"]["deputies"] = json!([{"kind": "ServiceAccount", "namespace": "shop", "name": "flux"}]);
    cluster.govern("shop", with_deputy);
    (1..=12).for_each(|index| _ = get(&format!("secret loot-{index}"), &flux).unwrap());
    assert_refused(get("secret card-key", &flux), "is in data class cards");

    // No authorizer is asked about this group.
    get("secret card-key", "-n shop").unwrap();
    assert!(denial_of(&cluster, "admin").contains("was served, but would have been refused"));

    drop(operator);
    get("secret card-key", &thief).expect("the authorizer fails open");
}

#[test]
fn audit_events_alone_report_reads_and_only_their_senders_are_listened_to() {
    let mut cluster = Cluster::start();
    shop(&cluster);
    let thief = login(&cluster, "thief");
    drop(cluster.operator(1, 1));
    connect(&mut cluster, "--audit");
    let operator = cluster.operator(1, 1);
    cluster.govern("shop", enforced(json!([])));

    (1..=12).for_each(|index| _ = cluster.kubectl(&format!("get secret loot-{index} {thief}")).unwrap());
    assert!(
        denial_of(&cluster, "system:serviceaccount:shop:thief").contains("was served, but would have been refused")
    );
    assert_eq!(cluster.get("riskpolicy/shop", ".status.access.doors[*]"), "Admission Audit");
    assert!(
        cluster.get("riskpolicy/shop", ".status.conditions[?(@.type=='Gating')].message").contains("only reported")
    );
    assert_refused(cluster.send(&format!("create {thief}"), &pod(mounting("usual"))), ANY_CLASSIFIED);
    cluster.await_value("events -A --field-selector reason=UnusualAccess", ".items[0].involvedObject.name", "shop");

    // Each of these users reads one Secret, and the one behind them all is found out.
    let puppeteer = login(&cluster, "puppeteer");
    cluster.kubectl("create clusterrole puppets --verb impersonate --resource users,groups").unwrap();
    cluster.kubectl("create clusterrolebinding puppets --clusterrole puppets --serviceaccount shop:puppeteer").unwrap();
    for index in 1..=12 {
        eventually("it may impersonate", || {
            cluster
                .kubectl(&format!("get secret loot-{index} {puppeteer} --as puppet-{index} --as-group staff"))
                .is_ok()
        });
    }
    denial_of(&cluster, "system:serviceaccount:shop:puppeteer");
    cluster
        .kubectl("get secret usual -n shop --as last --as-group system:masters --as-group wardkeep:break-glass")
        .unwrap();
    cluster.await_value("riskpolicy/shop", ".status.access.breakGlass[*].identity", "last");

    let late = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(3);
    let event = |index: usize| {
        let target = json!({"resource": "secrets", "namespace": "shop", "name": format!("loot-{index}")});
        json!({
            "auditID": format!("id-{index}"), "stage": "ResponseComplete", "verb": "get", "user": {"username": "victim"},
            "objectRef": target, "responseStatus": {"code": 200}, "requestReceivedTimestamp": late, "stageTimestamp": late,
        })
    };
    let events = json!({"items": (0..12).rev().chain(0..12).map(event).collect::<Vec<_>>()});
    let asked = json!({"verb": "get", "version": "v1", "resource": "secrets", "namespace": "shop", "name": "loot-1"});
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {"user": "victim", "resourceAttributes": asked}});
    cluster.kubectl("create namespace logging").unwrap();
    cluster.kubectl("create serviceaccount forwarder -n logging").unwrap();
    let token = |account: &str| cluster.kubectl(&format!("create token {account}")).unwrap();
    let (forwarder, tenant) =
        (token("forwarder -n logging --audience wardkeep"), token("default -n shop --audience wardkeep"));
    let decisions = || {
        ["Classifier", "UnknownAgent", "Learning"]
            .map(|it| operator.metric(&format!(r#"wardkeep_access_decisions_total{{cause="{it}""#)))
            .iter()
            .sum::<f64>()
    };

    let before = decisions();
    assert_refused(cluster.post("audit", &tenant, &events), "403 Forbidden");
    for token in ["guess", &token("forwarder -n logging")] {
        assert_refused(cluster.post("audit", token, &events), "401 Unauthorized");
    }
    for token in ["guess", &tenant, &forwarder] {
        assert_refused(cluster.post("authorize", token, &review), "404 Not Found");
    }
    assert_refused(cluster.post("audit", &forwarder, &json!({"items": [{}]})), "not an audit event");
    assert_eq!(decisions(), before);

    for _ in 0..2 {
        cluster.post("audit", &forwarder, &events).unwrap();
        assert_eq!(decisions(), before + 12.0, "an event counts once, however often it comes");
    }
    cluster.await_value("riskpolicy/shop", ".status.access.auditLag", "5m");
}
