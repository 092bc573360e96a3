//! An installation over the years: new certificates, new versions, and damage to what it stores.

mod certificates;
mod state;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Config, api::PostParams, config::Kubeconfig};
use serde_json::json;

use crate::harness::*;

pub const CA: &str = "secret/wardkeep-ca -n wardkeep-system";

/// Requests that pass only if the API server gets an answer from the webhook that fails closed.
pub struct Load {
    served: Arc<AtomicUsize>,
    is_over: Arc<AtomicBool>,
    failures: JoinHandle<Vec<String>>,
}

impl Load {
    /// `shop` must be in Enforce, and still learning.
    pub fn start(cluster: &Cluster) -> Self {
        let kubeconfig = Kubeconfig::read_from(cluster.path("admin.kubeconfig")).unwrap();
        let (served, is_over) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        let (count, stop) = (served.clone(), is_over.clone());
        let send = async move {
            let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
            config.auth_info.impersonate = Some("load".into());
            config.auth_info.impersonate_groups = Some(vec!["staff".into()]);
            let pods = Api::<Pod>::namespaced(config.try_into().unwrap(), "shop");
            let (pod, mut failures) = (serde_json::from_value(pod(mounting("usual"))).unwrap(), Vec::new());
            // A test that has failed holds no other end of `stop`.
            while !stop.load(Relaxed) && Arc::strong_count(&stop) > 1 {
                match pods.create(&PostParams { dry_run: true, ..PostParams::default() }, &pod).await {
                    Ok(_) => _ = count.fetch_add(1, Relaxed),
                    // That is a starved machine. A wrong certificate or path fails at once.
                    Err(error)
                        if ["deadline exceeded", "imeout exceeded"].iter().any(|it| error.to_string().contains(it)) => {
                    }
                    Err(error) => failures.push(error.to_string()),
                }
                tokio::time::sleep(Duration::from_millis(40)).await;
            }
            failures
        };
        Self { served, is_over, failures: thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(send)) }
    }

    pub fn await_more(&self) {
        let before = self.served.load(Relaxed);
        eventually("requests are served", || self.served.load(Relaxed) > before + 20);
    }

    #[track_caller]
    pub fn assert_none_failed(self) {
        self.await_more();
        self.is_over.store(true, Relaxed);
        assert_eq!(self.failures.join().unwrap(), [""; 0]);
        eprintln!("{} requests were served, and none failed", self.served.load(Relaxed));
    }
}

pub fn decoded(base64: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(base64).unwrap()).unwrap()
}

/// One key of the CA's Secret, or nothing.
pub fn ca(cluster: &Cluster, key: &str) -> String {
    decoded(&cluster.get(CA, &format!(".data.{}", key.replace('.', r"\."))))
}

/// Has a rollover take its next step without its minutes of waiting, once all have done what those are for.
pub fn hurry(cluster: &Cluster, operators: &[&Daemon], load: &Load, step: usize) {
    let (signer, bundle) =
        (ca(cluster, "ca.crt"), ["ca.crt", "next.crt", "previous.crt"].map(|it| ca(cluster, it)).concat());
    eventually("every replica and the API server have the present step", || {
        let registered = cluster.get("validatingwebhookconfiguration/wardkeep", ".webhooks[0].clientConfig.caBundle");
        let has_followed = |it: &&Daemon| it.log().matches("the certificate authorities changed").count() >= step;
        operators.iter().all(has_followed) && decoded(&registered).starts_with(&bundle)
    });
    load.await_more();
    let is_switch = !ca(cluster, "next.crt").is_empty();
    eventually("the step is taken", || {
        let due = BASE64_STANDARD.encode("2000-01-01T00:00:00Z");
        // The first fails once the step has been taken, so the one after it is not hurried too.
        let (key, value) = if is_switch { ("ca.crt", &signer[..]) } else { ("previous.crt", &bundle[signer.len()..]) };
        let patch = json!([
            {"op": "test", "path": format!("/data/{key}"), "value": BASE64_STANDARD.encode(value)},
            {"op": "add", "path": "/data/next-step", "value": due},
        ]);
        _ = cluster.kubectl(&format!("patch {CA} --type json -p '{patch}'"));
        ca(cluster, key) != value
    });
}
