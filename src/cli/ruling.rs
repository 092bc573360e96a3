//! The commands by which a person rules: each creates a TrustOverride.

mod bulk;

use std::process::ExitCode;

use anyhow::{Context, anyhow, bail, ensure};
use kube::{Api, Client, ResourceExt, api::PostParams};

use super::{
    connection::{Connection, plain},
    installation::{self, Installation},
    named::Named,
    output::{self, Output, printable},
};
use crate::{
    api::{Action, ObjectName, RiskPolicy, RiskPolicyStatus, TrustOverride, TrustOverrideSpec},
    domain::{DataKind, DataObject, Mode, Period, Policy, Workload},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Rule a finding or a denial a false alarm, and learn from it.
    Accept {
        /// A workload, such as deployment/web, or an identity: user/NAME or serviceaccount/NAME.
        #[arg(value_name = "KIND/NAME", required_unless_present = "all")]
        subject: Option<String>,
        /// For an identity: the data that it may use, such as secret/db. Without any, all that it was recently refused.
        #[arg(value_name = "DATA")]
        objects: Vec<String>,
        #[command(flatten)]
        terms: Terms,
        #[command(flatten)]
        bulk: bulk::Arguments,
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
    /// A sentence for people, or the TrustOverride as JSON.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Terms {
    /// Makes the ruling.
    async fn rule(&self, client: &Client, spec: TrustOverrideSpec) -> anyhow::Result<TrustOverride> {
        let prefix = format!("{:?}-", spec.action).to_lowercase();
        let spec = TrustOverrideSpec { reason: self.reason.clone(), stands_for: self.stands_for, ..spec };
        let mut ruling = TrustOverride::new("", spec);
        (ruling.metadata.name, ruling.metadata.generate_name) = (None, Some(prefix));
        Api::all(client.clone()).create(&PostParams::default(), &ruling).await.map_err(|error| match error {
            kube::Error::Api(status) if status.message.contains("failed calling webhook") => anyhow!(
                "no operator answers, and a ruling needs one. To switch admission off: {}",
                installation::SWITCH_OFF
            ),
            other => plain(other),
        })
    }
}

impl Command {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut spec = TrustOverrideSpec::default();
        let on = |action, About { subject, terms }| (action, Some(subject), Vec::new(), terms);
        let (action, subject, objects, terms) = match self {
            Self::Accept { subject: None, bulk, terms, .. } => return bulk.run(&terms).await,
            Self::Accept { subject, objects, terms, .. } => (Action::Accept, subject, objects, terms),
            Self::Confirm(about) => on(Action::Confirm, about),
            Self::Quarantine(about) => on(Action::Quarantine, about),
            Self::Exempt(about) => on(Action::Exempt, about),
            Self::ReportLeak { objects, window, terms } => {
                spec.window = window;
                (Action::Leak, None, objects, terms)
            }
            Self::Pause { policy, terms } => {
                spec.policy = policy;
                (Action::Pause, None, Vec::new(), terms)
            }
        };
        let named = subject.as_deref().map(Named::parse).transpose()?;
        let client = terms.connection.client().await?;
        let namespace = terms.namespace.as_deref().unwrap_or(client.default_namespace());
        spec.objects = objects.iter().map(|word| object(word, namespace)).collect::<Result<_, _>>()?;
        spec.identity = named.as_ref().and_then(|named| named.identity(namespace));
        if let Some(named) = named.filter(|_| spec.identity.is_none()) {
            let needs_identity = !objects.is_empty() || action == Action::Exempt;
            ensure!(!needs_identity, "name an identity, as the denial does: user/NAME or serviceaccount/NAME");
            spec.workload = Some(workload(&client, action, namespace, &named).await?);
        }
        if let Some(name) = &spec.policy {
            let found = Api::<RiskPolicy>::all(client.clone()).get_metadata_opt(name).await.map_err(plain)?;
            ensure!(found.is_some(), "there is no RiskPolicy {name}");
        }

        let created = terms.rule(&client, TrustOverrideSpec { action, ..spec }).await?;
        match terms.output {
            Output::Json => output::json_lines([&created])?,
            Output::Table => {
                let text = announcement(&created, subject.as_deref().unwrap_or_default());
                output::print(&(printable(&text) + "\n"))?;
            }
        }
        if action == Action::Quarantine && created.spec.identity.is_some() && !is_enforced(&client).await {
            output::warn("no policy gates access in Enforce now, so this refuses nothing until one does");
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Whether some policy refuses access, for all that the caller may know.
async fn is_enforced(client: &Client) -> bool {
    let Ok(Some(installation)) = Installation::read(client).await else { return true };
    installation.policies.iter().any(|policy| {
        let refuses = |it: &RiskPolicyStatus| it.namespaces > 0 && it.conditions.iter().all(|it| it.reason != "Paused");
        Policy::from(policy).access_mode() == Mode::Enforce && policy.status.as_ref().is_none_or(refuses)
    })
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

fn object(word: &str, namespace: &str) -> anyhow::Result<ObjectName> {
    let Named { kind, name } = Named::parse(word)?;
    let resource = DataKind::ALL.into_iter().find(|it| it.to_string().eq_ignore_ascii_case(&kind));
    let resource = resource.with_context(|| {
        format!("{word:?} is not a secret, configmap, persistentvolumeclaim, serviceaccount, user or group")
    })?;
    let namespace = DataObject::named(resource, namespace, name).namespace.unwrap_or_default();
    Ok(ObjectName { resource, namespace, name: name.into() })
}

/// The workload that the words name, if `action` can apply to it.
async fn workload(client: &Client, action: Action, namespace: &str, named: &Named<'_>) -> anyhow::Result<Workload> {
    let home = if named.kind == "node" { installation::home(client).await? } else { None };
    let profile = named.profile(client, home.as_deref().unwrap_or(namespace)).await?;
    let findings = || profile.status.iter().flat_map(|status| &status.findings);
    if action == Action::Quarantine || findings().any(|it| it.accepted_by.is_none() && !it.is_quarantine()) {
        return Ok(profile.workload());
    }
    let verb = format!("{action:?}").to_lowercase();
    match findings().find(|it| it.is_quarantine()).and_then(|it| it.held_by.as_ref()) {
        Some(hold) => bail!("{named} is quarantined, and has no finding to {verb}; to end that: {}", hold.lift),
        None => bail!("{named} has no finding to {verb}"),
    }
}
