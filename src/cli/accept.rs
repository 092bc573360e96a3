//! `wardkeep accept`: rules a finding or a denial a false alarm, by creating a TrustOverride.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, anyhow, bail, ensure};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ListParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
};

use super::output::printable;
use crate::{
    api::{Action, ObjectName, TrustOverride, TrustOverrideSpec, TrustProfile},
    domain::{Agent, DataKind, Workload},
};

#[derive(clap::Args)]
pub struct Accept {
    /// A workload with findings, such as deployment/web, or an identity: user/NAME or serviceaccount/NAME.
    #[arg(value_name = "KIND/NAME")]
    subject: String,
    /// For an identity: the data that it may use, such as secret/db. Without any, all that it was recently refused.
    #[arg(value_name = "DATA")]
    objects: Vec<String>,
    /// Why, for the record.
    #[arg(long)]
    reason: Option<String>,
    /// The namespace of the workload, ServiceAccount or data. By default, the context's.
    #[arg(short, long)]
    namespace: Option<String>,
    /// The kubeconfig context to use.
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig file to use.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Accept {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (kind, name) = split(&self.subject)?;
        let client = self.client().await.map_err(|error| anyhow!("no usable kubeconfig: {}", error.root_cause()))?;
        let namespace = self.namespace.as_deref().unwrap_or(client.default_namespace());
        let objects = self.objects.iter().map(|word| object(word, namespace)).collect::<Result<Vec<_>, _>>()?;
        let (identity, workload) = match kind.as_str() {
            "user" => (Some(name.to_owned()), None),
            "serviceaccount" => (Some(Agent::service_account_name(namespace, name)), None),
            _ if !objects.is_empty() => {
                bail!("data goes with user/NAME or serviceaccount/NAME, as the denial names it")
            }
            _ => (None, Some(workload(&client, namespace, &kind, name).await?)),
        };

        let spec = TrustOverrideSpec {
            action: Action::Accept,
            workload,
            identity,
            objects,
            reason: self.reason,
            author: None,
        };
        let mut ruling = TrustOverride::new("", spec);
        (ruling.metadata.name, ruling.metadata.generate_name) = (None, Some("accept-".into()));
        let created = Api::all(client).create(&PostParams::default(), &ruling).await.map_err(plain)?;
        println!("{} accepted (trustoverride/{})", printable(&self.subject), created.name_any());
        Ok(ExitCode::SUCCESS)
    }

    async fn client(&self) -> anyhow::Result<Client> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match &self.kubeconfig {
            Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None if self.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        };
        Ok(config.try_into()?)
    }
}

/// A kind, with kubectl's short and plural forms spelt out in lower case, and a name.
fn split(word: &str) -> anyhow::Result<(String, &str)> {
    let (kind, name) = word
        .split_once('/')
        .filter(|(kind, name)| !kind.is_empty() && !name.is_empty())
        .with_context(|| format!("{word:?} is not KIND/NAME, such as deployment/web, user/NAME or secret/db"))?;
    let kind = kind.to_lowercase();
    let kind = match kind.split('.').next().unwrap_or_default() {
        "sa" => "serviceaccount",
        "deploy" => "deployment",
        "sts" => "statefulset",
        "ds" => "daemonset",
        "cj" => "cronjob",
        "po" => "pod",
        "cm" => "configmap",
        "pvc" => "persistentvolumeclaim",
        other => other.trim_end_matches('s'),
    };
    Ok((kind.to_owned(), name))
}

fn object(word: &str, namespace: &str) -> anyhow::Result<ObjectName> {
    let (kind, name) = split(word)?;
    let kinds = [DataKind::Secrets, DataKind::ConfigMaps, DataKind::PersistentVolumeClaims];
    let resource = kinds.into_iter().find(|it| it.to_string().eq_ignore_ascii_case(&kind));
    let resource = resource.with_context(|| format!("{word:?} is not a secret, configmap or persistentvolumeclaim"))?;
    Ok(ObjectName { resource, namespace: namespace.into(), name: name.into() })
}

/// The workload that the words name, if there is anything to accept on it.
async fn workload(client: &Client, namespace: &str, kind: &str, name: &str) -> anyhow::Result<Workload> {
    let profiles =
        Api::<TrustProfile>::namespaced(client.clone(), namespace).list(&ListParams::default()).await.map_err(plain)?;
    let is_named = |profile: &&TrustProfile| {
        let subject = &profile.spec.subject;
        subject.name == name && subject.kind.to_lowercase().trim_end_matches('s') == kind
            || kind == "trustprofile" && profile.name_any() == name
    };
    let profile = profiles.iter().find(is_named);
    let profile = profile.with_context(|| format!("{kind}/{name} has no TrustProfile in namespace {namespace}"))?;
    let mut findings = profile.status.iter().flat_map(|status| &status.findings);
    ensure!(findings.any(|finding| finding.accepted_by.is_none()), "{kind}/{name} has no finding to accept");
    Ok(profile.workload())
}

/// The API server's own words, where it has any.
fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.is_not_found() => {
            anyhow!("Wardkeep is not installed in this cluster")
        }
        kube::Error::Api(status) => anyhow!(status.message),
        other => anyhow!("cannot reach the cluster: {other}"),
    }
}
