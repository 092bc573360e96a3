//! `wardkeep api-server-config`: the files that connect an API server to the authorizer and to the audit door.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::{Secret, Service};
use kube::Api;
use serde_json::{Value, json};

use super::{
    connection::{Connection, plain, plain_in},
    installation::DEFAULT_HOME,
    output,
};
use crate::{
    cluster::{Keyring, names},
    engine::BUILT_IN_CONTROLLERS,
    webhook::access::{audit, authorizer},
};

const AUTHORIZATION: &str = "authorization.yaml";
const AUTHORIZER: &str = "authorizer.kubeconfig";
const AUDIT_POLICY: &str = "audit-policy.yaml";
const AUDIT: &str = "audit.kubeconfig";

#[derive(clap::Args)]
pub struct ApiServerConfig {
    /// Write the files into this folder, and print only the flags.
    #[arg(long, value_name = "FOLDER")]
    write: Option<PathBuf>,
    /// The folder in which the API server will find the files.
    #[arg(long, value_name = "FOLDER", default_value = "/etc/kubernetes/wardkeep")]
    mounted_at: PathBuf,
    /// Where the API server reaches the operator. By default, the address of its Service.
    #[arg(long, value_name = "URL")]
    url: Option<http::Uri>,
    /// Wardkeep's namespace.
    #[arg(short, long, default_value = DEFAULT_HOME)]
    namespace: String,
    #[command(flatten)]
    connection: Connection,
}

impl ApiServerConfig {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let client = self.connection.client().await?;
        let secrets = Api::<Secret>::namespaced(client.clone(), &self.namespace);
        let secret = secrets.get(names::AUTHORITY).await.map_err(|it| plain_in(&self.namespace, it))?;
        let keyring = Keyring::stored_in(&secret).context("the operator has not started yet")?;
        let url = match &self.url {
            Some(url) => url.to_string(),
            None => {
                let service =
                    Api::<Service>::namespaced(client, &self.namespace).get(names::OPERATOR).await.map_err(plain)?;
                // An API server has no cluster DNS.
                let address = service.spec.and_then(|spec| spec.cluster_ip?.parse().ok());
                format!(
                    "https://{}",
                    std::net::SocketAddr::new(address.context("the Service has no address; give --url")?, 443)
                )
            }
        };
        let kubeconfig = |path| kubeconfig(url.trim_end_matches('/'), path, &self.namespace, &keyring);
        let files = [
            (AUTHORIZATION, authorization(&self.namespace, &self.mounted_at)),
            (AUTHORIZER, kubeconfig(authorizer::PATH)),
            (AUDIT_POLICY, audit_policy()),
            (AUDIT, kubeconfig(audit::PATH)),
        ];
        // Two of the files hold tokens, so each is made anew for its owner alone, and no pipe is written to.
        rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
        let mut out = output::stdout();
        for (name, content) in files {
            let text = serde_saphyr::to_string(&content)?;
            match &self.write {
                Some(folder) => {
                    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
                    output::replace(&folder.join(name), text.as_bytes())?;
                }
                None => write!(out, "---\n# {}\n{text}", self.mounted_at.join(name).display())?,
            }
        }
        let comment = if self.write.is_some() { "" } else { "# " };
        writeln!(out, "# The API server's flags. Remove --authorization-mode.")?;
        for (flag, name) in [
            ("authorization-config", AUTHORIZATION),
            ("audit-policy-file", AUDIT_POLICY),
            ("audit-webhook-config-file", AUDIT),
        ] {
            writeln!(out, "{comment}--{flag}={}", self.mounted_at.join(name).display())?;
        }
        // The operator takes bodies of up to 16 MiB.
        for flag in ["batch-max-wait=1s", "truncate-enabled", "truncate-max-event-size=1048576"] {
            writeln!(out, "{comment}--audit-webhook-{flag}")?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn kubeconfig(url: &str, path: &str, namespace: &str, keyring: &Keyring) -> Value {
    let name = names::WARDKEEP;
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {
            "server": format!("{url}/{path}"),
            "tls-server-name": names::operator_host(namespace),
            "certificate-authority-data": BASE64_STANDARD.encode(keyring.bundle()),
        }}],
        "users": [{"name": name, "user": {"token": keyring.lasting_token(path)}}],
    })
}

/// Wardkeep must come before RBAC, whose Allow ends the chain.
fn authorization(namespace: &str, folder: &Path) -> Value {
    let conditions: Value = authorizer::conditions(namespace).into_iter().map(|it| json!({"expression": it})).collect();
    json!({
        "apiVersion": "apiserver.config.k8s.io/v1beta1",
        "kind": "AuthorizationConfiguration",
        "authorizers": [
            {"type": "Node", "name": "node"},
            {"type": "Webhook", "name": names::WARDKEEP, "webhook": {
                "timeout": "1s",
                "failurePolicy": "NoOpinion",
                // Both of Wardkeep's answers are cached for this long, and zero would mean the default of 30 s.
                "unauthorizedTTL": "1ms",
                "subjectAccessReviewVersion": "v1",
                "matchConditionSubjectAccessReviewVersion": "v1",
                "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": folder.join(AUTHORIZER)},
                "matchConditions": conditions,
            }},
            {"type": "RBAC", "name": "rbac"},
        ],
    })
}

/// No body is logged, so none of a Secret. Admission has seen those of workloads.
fn audit_policy() -> Value {
    let resources = [
        "secrets",
        "configmaps",
        "serviceaccounts/token",
        "pods/exec",
        "pods/attach",
        "pods/portforward",
        "nodes/proxy",
    ];
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "userGroups": ["system:nodes"]},
            {"level": "None", "users": BUILT_IN_CONTROLLERS},
            {"level": "Metadata", "resources": [{"group": "", "resources": resources}]},
        ],
    })
}
