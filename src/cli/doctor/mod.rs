//! `wardkeep doctor`: gathers what each check needs, and prints what they make of it.

mod checks;
mod schema;

use std::process::ExitCode;

use anyhow::{Context, ensure};
use futures::{FutureExt, future::join_all};
use jiff::Timestamp;
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        apps::v1::{DaemonSet, Deployment},
        core::v1::{ConfigMap, Node},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PostParams},
    core::PartialObjectMeta,
};

use self::checks::{Finding, Hook, Outcome};
use super::{
    connection::{self, Connection, permitted, plain},
    installation::{self, Installation},
    output::{self, Output},
    page::{Page, Tone, count},
};
use crate::{
    api::{self, Action, TrustOverride, TrustOverrideSpec},
    cluster::{UNREADABLE_LABEL, names, protocol::Leader},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Exit with 3 on a warning. A check that fails is always an exit with 1.
    #[arg(long, value_name = "OUTCOME", value_parser = ["warn"], num_args = 0..=1, default_missing_value = "warn")]
    fail_on: Option<String>,
    /// Wardkeep's namespace. By default it is looked up.
    #[arg(short, long)]
    namespace: Option<String>,
    /// A list for people, or one JSON line for each check.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Arguments {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let client = self.connection.client().await?;
        let home = match self.namespace.clone() {
            Some(home) => Some(home),
            None => installation::home(&client).await?,
        };
        let home = home.context("cannot find Wardkeep: it is not installed, or you may not get ClusterRoleBindings")?;
        let findings = Doctor { client: &client, home: &home, now: Timestamp::now() }.examine().await;
        match self.output {
            Output::Json => output::json_lines(findings.iter().map(|(check, Finding { outcome, detail, fix })| {
                serde_json::json!({"check": check, "outcome": outcome, "detail": detail, "fix": fix})
            }))?,
            Output::Table => page(&home, &findings).aimed(&self.connection).print()?,
        }
        let with = |outcome| findings.iter().filter(|(_, finding)| finding.outcome == outcome).count();
        ensure!(with(Outcome::Fail) == 0, "{} failed", count(with(Outcome::Fail), "check"));
        Ok(output::exit_code(self.fail_on.is_some() && with(Outcome::Warn) > 0))
    }
}

fn page(home: &str, findings: &[(&str, Finding)]) -> Page {
    let row = |(check, Finding { outcome, detail, .. }): &(&str, Finding)| {
        let tone = match outcome {
            Outcome::Ok => Tone::Good,
            Outcome::Off => Tone::Plain,
            Outcome::Warn => Tone::Warning,
            Outcome::Fail => Tone::Bad,
        };
        vec![(*check).into(), tone.of(format!("{outcome:?}")), detail.into()]
    };
    let mut page = Page::default();
    page.table(format!("Wardkeep in {home}"), &["CHECK", "OUTCOME", "DETAIL"], findings.iter().map(row));
    for (check, finding) in findings {
        finding.fix.iter().for_each(|fix| page.next(fix, format!("for the {check}")));
    }
    page
}

struct Doctor<'a> {
    client: &'a Client,
    home: &'a str,
    now: Timestamp,
}

impl Doctor<'_> {
    /// One check that cannot be made does not stop the others.
    async fn examine(&self) -> Vec<(&'static str, Finding)> {
        let installation = Installation::require(self.client).await.map_err(|error| error.to_string());
        let installation = || installation.as_ref().map_err(|why| anyhow::anyhow!("{why}"));
        let checks = [
            ("crds", self.definitions().boxed_local()),
            ("operator", self.operator().boxed_local()),
            ("certificates", self.certificates().boxed_local()),
            ("webhooks", self.webhooks().boxed_local()),
            ("policies", async { Ok(checks::policies(installation()?)) }.boxed_local()),
            ("agents", self.agents().boxed_local()),
            ("scheduler", async { self.scheduler(installation()?).await }.boxed_local()),
            ("stranded pods", self.stranded().boxed_local()),
            ("quotas", async { self.quotas(installation()?).await }.boxed_local()),
            ("stored state", self.state().boxed_local()),
        ];
        let unmade = |error: anyhow::Error| Outcome::Warn.because(format!("not checked: {error:#}"));
        join_all(checks.map(|(name, check)| async move { (name, check.await.unwrap_or_else(unmade)) })).await
    }

    async fn definitions(&self) -> anyhow::Result<Finding> {
        let api = Api::<CustomResourceDefinition>::all(self.client.clone());
        let mut pairs = Vec::new();
        for own in api::definitions() {
            pairs.push((api.get_opt(&own.name_any()).await.map_err(plain)?, own));
        }
        Ok(schema::check(&pairs))
    }

    async fn deployment(&self, name: &str) -> anyhow::Result<Option<Deployment>> {
        Api::namespaced(self.client.clone(), self.home).get_opt(name).await.map_err(plain)
    }

    async fn is_held(&self, lease: &str) -> anyhow::Result<bool> {
        installation::is_held(self.client, self.home, lease).await?.context("you may not get Leases")
    }

    async fn operator(&self) -> anyhow::Result<Finding> {
        let deployment = self.deployment(names::OPERATOR).await?;
        Ok(checks::operator(self.home, deployment.as_ref(), self.is_held(names::OPERATOR).await?))
    }

    /// The webhooks of the validating and the mutating configuration, where they exist.
    async fn hooks(&self) -> anyhow::Result<[Option<Vec<Hook>>; 2]> {
        let validating = Api::<ValidatingWebhookConfiguration>::all(self.client.clone());
        let mutating = Api::<MutatingWebhookConfiguration>::all(self.client.clone());
        let found = tokio::try_join!(validating.get_opt(names::WARDKEEP), mutating.get_opt(names::WARDKEEP));
        let (validating, mutating) = found.map_err(plain)?;
        Ok([
            validating.map(|it| it.webhooks.into_iter().flatten().map(|it| (it.name, it.client_config)).collect()),
            mutating.map(|it| it.webhooks.into_iter().flatten().map(|it| (it.name, it.client_config)).collect()),
        ])
    }

    async fn certificates(&self) -> anyhow::Result<Finding> {
        let maps = Api::<ConfigMap>::namespaced(self.client.clone(), self.home);
        let leader = maps.get_opt(names::LEADER).await.map_err(plain)?.and_then(|map| Leader::try_from(map).ok());
        let hooks: Vec<_> = self.hooks().await?.into_iter().flatten().flatten().collect();
        Ok(checks::certificates(self.home, leader.as_ref().map(|it| it.authority.as_str()), &hooks, self.now))
    }

    /// Only the API server can tell whether it reaches the operator, so it is given a dry run that needs a webhook.
    async fn webhooks(&self) -> anyhow::Result<Finding> {
        let probe = TrustOverride::new("doctor", TrustOverrideSpec { action: Action::Pause, ..Default::default() });
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        let answer = match Api::all(self.client.clone()).create(&dry_run, &probe).await {
            Err(kube::Error::Api(status)) if status.message.contains("failed calling webhook") => {
                Some(Err(status.message))
            }
            other => {
                permitted(other)?.map(|stamped| stamped.spec.author.map(drop).ok_or("no webhook was called".into()))
            }
        };
        Ok(checks::webhooks(self.home, &self.hooks().await?, answer))
    }

    async fn agents(&self) -> anyhow::Result<Finding> {
        let set = Api::<DaemonSet>::namespaced(self.client.clone(), self.home).get_metadata_opt(names::AGENT).await;
        if set.map_err(plain)?.is_none() {
            return Ok(Outcome::Off.because("they are switched off, so no workload is scored"));
        }
        let own = [format!("metadata.namespace={}", self.home), format!("spec.serviceAccountName={}", names::AGENT)];
        let agents = connection::pods(self.client, &[&own[0], &own[1]]).await.map_err(plain)?;
        let nodes = connection::all::<PartialObjectMeta<Node>>(self.client).await.map_err(plain)?;
        Ok(checks::agents(self.home, &Vec::from_iter(nodes.iter().map(ResourceExt::name_any)), &agents))
    }

    async fn scheduler(&self, installation: &Installation) -> anyhow::Result<Finding> {
        let exists = self.deployment(names::SCHEDULER).await?.is_some();
        Ok(checks::scheduler(self.home, exists, self.is_held(names::SCHEDULER).await?, &installation.policies))
    }

    async fn stranded(&self) -> anyhow::Result<Finding> {
        let handed = format!("spec.schedulerName={}", names::WARDKEEP);
        let waiting = connection::pods(self.client, &[&handed, "spec.nodeName="]).await.map_err(plain)?;
        Ok(checks::stranded(&waiting, self.is_held(names::SCHEDULER).await?, self.now))
    }

    async fn state(&self) -> anyhow::Result<Finding> {
        let maps = Api::<ConfigMap>::namespaced(self.client.clone(), self.home);
        let kept = maps.list_metadata(&ListParams::default().labels(UNREADABLE_LABEL)).await.map_err(plain)?;
        Ok(checks::state(self.home, &kept.items))
    }

    async fn quotas(&self, installation: &Installation) -> anyhow::Result<Finding> {
        let quotas = connection::all(self.client).await.map_err(plain)?;
        Ok(checks::quotas(&quotas, &installation.landscape(self.client).await?))
    }
}
