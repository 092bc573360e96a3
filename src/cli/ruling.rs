//! The commands by which a person rules: each creates a TrustOverride.

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PostParams},
};

use super::{
    connection::{Connection, plain},
    output::printable,
};
use crate::{
    api::{Action, ObjectName, RiskPolicy, TrustOverride, TrustOverrideSpec, TrustProfile},
    domain::{Agent, DataKind, DataObject, Period, Workload},
    engine::subject_of,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Rule a finding or a denial a false alarm, and learn from it.
    Accept {
        #[command(flatten)]
        about: About,
        /// For an identity: the data that it may use, such as secret/db. Without any, all that it was recently refused.
        #[arg(value_name = "DATA")]
        objects: Vec<String>,
    },
    /// Rule a finding or a denial real, and learn from it.
    Confirm(About),
    /// Refuse an identity all protected data, or hold a workload Untrusted.
    Quarantine(About),
    /// Stop judging an identity for a while.
    Exempt(About),
    /// Charge those who used some data with its leak, so that they are refused new access.
    ReportLeak {
        /// The data, such as secret/db.
        #[arg(value_name = "DATA", required = true)]
        objects: Vec<String>,
        /// How far back use of the data counts [default: 168h].
        #[arg(long, value_name = "DURATION")]
        window: Option<Period>,
        #[command(flatten)]
        terms: Terms,
    },
    /// Act as in Audit for a while: refuse nothing and reroute nothing.
    Pause {
        /// The RiskPolicy to pause. By default, all.
        policy: Option<String>,
        #[command(flatten)]
        terms: Terms,
    },
}

#[derive(clap::Args)]
pub struct About {
    /// A workload, such as deployment/web, or an identity: user/NAME or serviceaccount/NAME.
    #[arg(value_name = "KIND/NAME")]
    subject: String,
    #[command(flatten)]
    terms: Terms,
}

#[derive(clap::Args)]
pub struct Terms {
    /// How long the ruling stands [default: 1h for pause, 24h for exempt, else 168h].
    #[arg(long = "for", value_name = "DURATION")]
    stands_for: Option<Period>,
    /// Why, for the record.
    #[arg(long)]
    reason: Option<String>,
    /// The namespace of the workload, ServiceAccount or data. By default, the context's.
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Command {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut spec = TrustOverrideSpec::default();
        let on = |action, About { subject, terms }, objects| (action, Some(subject), objects, terms);
        let (action, subject, objects, terms) = match self {
            Self::Accept { about, objects } => on(Action::Accept, about, objects),
            Self::Confirm(about) => on(Action::Confirm, about, Vec::new()),
            Self::Quarantine(about) => on(Action::Quarantine, about, Vec::new()),
            Self::Exempt(about) => on(Action::Exempt, about, Vec::new()),
            Self::ReportLeak { objects, window, terms } => {
                spec.window = window;
                (Action::Leak, None, objects, terms)
            }
            Self::Pause { policy, terms } => {
                spec.policy = policy;
                (Action::Pause, None, Vec::new(), terms)
            }
        };
        let named = subject.as_deref().map(split).transpose()?;
        let client = terms.connection.client().await?;
        let namespace = terms.namespace.as_deref().unwrap_or(client.default_namespace());
        spec.objects = objects.iter().map(|word| object(word, namespace)).collect::<Result<_, _>>()?;
        match named.as_ref().map(|(kind, name)| (kind.as_str(), *name)) {
            Some(("user", name)) => spec.identity = Some(subject_of(name).to_owned()),
            Some(("serviceaccount", name)) => spec.identity = Some(Agent::service_account_name(namespace, name)),
            Some(_) if !objects.is_empty() || action == Action::Exempt => {
                bail!("name an identity, as the denial does: user/NAME or serviceaccount/NAME")
            }
            Some((kind, name)) => spec.workload = Some(workload(&client, action, namespace, kind, name).await?),
            None => {}
        }
        if let Some(name) = &spec.policy {
            let found = Api::<RiskPolicy>::all(client.clone()).get_metadata_opt(name).await.map_err(plain)?;
            ensure!(found.is_some(), "there is no RiskPolicy {name}");
        }

        let mut ruling = TrustOverride::new(
            "",
            TrustOverrideSpec { action, reason: terms.reason, stands_for: terms.stands_for, ..spec },
        );
        (ruling.metadata.name, ruling.metadata.generate_name) = (None, Some(format!("{action:?}-").to_lowercase()));
        let created = Api::all(client).create(&PostParams::default(), &ruling).await.map_err(plain)?;
        println!("{}", printable(&announcement(&created, subject.as_deref().unwrap_or_default())));
        Ok(ExitCode::SUCCESS)
    }
}

fn announcement(ruling: &TrustOverride, subject: &str) -> String {
    let (spec, name) = (&ruling.spec, format!("trustoverride/{}", ruling.name_any()));
    let until = format!("until {}; to end it sooner: kubectl delete {name}", ruling.expires());
    match spec.action {
        Action::Accept => format!("{subject} accepted ({name})"),
        Action::Confirm => format!("{subject} confirmed ({name})"),
        Action::Quarantine => format!("{subject} quarantined {until}"),
        Action::Exempt => format!("{subject} exempted {until}"),
        Action::Pause => format!("{} paused {until}", spec.policy.as_deref().unwrap_or("every policy")),
        Action::Leak => {
            let objects: Vec<_> = spec.objects.iter().map(|it| DataObject::from(it).to_string()).collect();
            format!("leak of {} charged to its users since {} ({name})", objects.join(", "), ruling.leaked_since())
        }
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
    let resource = DataKind::ALL.into_iter().find(|it| it.to_string().eq_ignore_ascii_case(&kind));
    let resource = resource.with_context(|| {
        format!("{word:?} is not a secret, configmap, persistentvolumeclaim, serviceaccount, user or group")
    })?;
    let namespace = DataObject::named(resource, namespace, name).namespace.unwrap_or_default();
    Ok(ObjectName { resource, namespace, name: name.into() })
}

/// The workload that the words name, if `action` can apply to it.
async fn workload(
    client: &Client,
    action: Action,
    namespace: &str,
    kind: &str,
    name: &str,
) -> anyhow::Result<Workload> {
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
    let applies = action == Action::Quarantine || findings.any(|finding| finding.accepted_by.is_none());
    ensure!(applies, "{kind}/{name} has no finding to {}", format!("{action:?}").to_lowercase());
    Ok(profile.workload())
}
