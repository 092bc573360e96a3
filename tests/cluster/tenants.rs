//! What a tenant with `edit` in its namespace cannot do to Wardkeep, or through it to others.

mod bodies;
mod floods;
mod forgery;
mod leaks;
mod rights;

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::harness::*;

/// The API server without kubectl, which is slow, and reads an object before it patches it.
struct Direct(Client, Runtime);

impl Direct {
    fn to(cluster: &Cluster) -> Self {
        let (file, runtime) =
            (Kubeconfig::read_from(cluster.path("admin.kubeconfig")).unwrap(), Runtime::new().unwrap());
        let client = runtime.block_on(async {
            Client::try_from(Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap())
        });
        Self(client.unwrap(), runtime)
    }

    /// Posts or patches as `user` of `group`.
    fn call(&self, (user, group): (&str, &str), method: &str, path: &str, body: &Value) -> Outcome {
        let form = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("content-type", form);
        let request = request.header("impersonate-user", user).header("impersonate-group", group);
        let answer = self.1.block_on(self.0.request_text(request.body(body.to_string().into()).unwrap()));
        answer.map_err(|error| format!("{:.2000}", error.to_string()))
    }
}

fn own_account(component: &str) -> String {
    format!("system:serviceaccount:{HOME}:wardkeep-{component}")
}

/// Enforces the decoy `bait`, and learns logs at once and habits for `learn_for`.
fn guarded(learn_for: &str) -> Value {
    let bait = json!({"name": "bait", "resource": "secrets", "names": ["bait"], "sensitivity": "Decoy"});
    let access = json!({"learnFor": learn_for, "dataClasses": [bait]});
    json!({"mode": "Enforce", "trust": {"learnFor": "1s"}, "access": access, "placement": {"mode": "Audit"}})
}

/// A token of the account that the harness names as an audit forwarder.
fn forwarder(cluster: &Cluster) -> String {
    cluster.kubectl("create namespace logging").unwrap();
    cluster.kubectl("create serviceaccount forwarder -n logging").unwrap();
    cluster.kubectl("create token forwarder -n logging --audience wardkeep").unwrap()
}

/// The secret path of an admission webhook, with no slash before it.
fn path_of(cluster: &Cluster, webhook: &str) -> String {
    let field = format!(".items[*].webhooks[?(@.name=='{webhook}.wardkeep.dev')].clientConfig.url");
    let url = || cluster.get("validatingwebhookconfigurations,mutatingwebhookconfigurations", &field);
    eventually(&format!("{webhook} is registered"), || url().contains("/admit/"));
    format!("admit/{}", url().split_once("/admit/").unwrap().1)
}

/// An AdmissionReview of eve's creating `object` in `shop`.
fn review(object: &Value) -> Value {
    let request = json!({
        "uid": "1", "kind": {"kind": object["kind"]}, "name": object["metadata"]["name"], "namespace": "shop",
        "operation": "CREATE", "userInfo": {"username": "eve", "groups": ["staff"]}, "object": object,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}
