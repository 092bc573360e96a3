//! `wardkeep explain`: why a score, a verdict or a node. This file fetches; its children make the pages.

mod identity;
mod pod;
mod policy;
mod trust;

use std::process::ExitCode;

use anyhow::{Context, bail};
use futures::future::OptionFuture;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{
    connection::{self, Connection, Scope, permitted, plain},
    exposure::scan::Scan,
    installation::Installation,
    named::{self, Named},
    output::{self, Output},
    page::{Page, Tone},
    status::{namespace, readiness},
};
use crate::{
    api::TrustProfile,
    cluster::{PodView, Tolerant, command},
    domain::PlacementPolicy,
    engine::workload_subject,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A workload such as deployment/web, or pod/, node/, user/, serviceaccount/, namespace/ or riskpolicy/ and a name.
    #[arg(value_name = "KIND/NAME")]
    subject: String,
    /// Text for people, or one JSON line.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    connection: Connection,
}

/// A page, and the fields that programs get beside it.
type Explanation = (Page, Value);

/// What all explanations draw on.
struct Inquiry<'a> {
    client: &'a Client,
    /// `None` for a tenant.
    installation: Option<Installation>,
    namespace: &'a str,
    now: Timestamp,
}

impl Arguments {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let named = Named::parse(&self.subject)?;
        let client = &self.connection.client().await?;
        let namespace = self.scope.namespace.as_deref().unwrap_or(client.default_namespace());
        let installation = Installation::read(client).await?;
        let inquiry = Inquiry { client, installation, namespace, now: Timestamp::now() };
        let explanations = match (named.kind.as_str(), named.identity(namespace)) {
            ("pod" | "serviceaccount", _) if self.scope.all_namespaces => {
                bail!("name the namespace of {named} with -n")
            }
            (_, Some(identity)) => vec![inquiry.identity(&identity).await?],
            ("pod", _) => vec![inquiry.pod(&named).await?],
            ("node", _) => vec![inquiry.node(&named).await?],
            ("namespace", _) => vec![inquiry.namespace(named.name).await?],
            ("riskpolicy", _) => vec![inquiry.policy(named.name).await?],
            _ if self.scope.all_namespaces => {
                let profiles = named.among(connection::all(client).await.map_err(plain)?);
                anyhow::ensure!(!profiles.is_empty(), "{named} has no TrustProfile in any namespace");
                profiles.iter().map(|profile| inquiry.workload(profile)).collect()
            }
            _ => vec![inquiry.workload(&named.profile(client, namespace).await?)],
        };
        let is_led = OptionFuture::from(inquiry.installation.as_ref().map(|it| it.is_led(client))).await;
        let is_stale = is_led.transpose()?.flatten() == Some(false);
        for (place, (mut page, mut fields)) in explanations.into_iter().enumerate() {
            if is_stale {
                page.section("Operator").fact("State", Tone::Bad.of("not running; all this is as it last wrote"));
                page.next(command(["doctor"]), "find what is wrong");
            }
            let page = page.aimed(&self.connection);
            if self.output == Output::Json {
                json_patch::merge(&mut fields, &json!(page));
                fields["subject"] = named.to_string().into();
                output::json_lines([fields])?;
            } else {
                output::print(if place > 0 { "\n" } else { "" })?;
                page.print()?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Inquiry<'_> {
    fn cluster_wide(&self) -> anyhow::Result<&Installation> {
        self.installation.as_ref().context("this is the whole cluster's business, and you may not list RiskPolicies")
    }

    fn workload(&self, profile: &TrustProfile) -> Explanation {
        let mut page = Page::default();
        trust::explain(&mut page, profile, self.installation.is_some(), self.now);
        // Under a deputy, the gate judges the workload itself.
        let subject = workload_subject(&profile.workload());
        let statuses = self.installation.iter().flat_map(|it| &it.policies).flat_map(|it| &it.status);
        if statuses.flat_map(|it| &it.access.denials).any(|denial| denial.identity == subject) {
            page.next(command(["explain", &format!("user/{subject}")]), "it was also denied some data");
        }
        (page, trust::fields(profile))
    }

    async fn identity(&self, name: &str) -> anyhow::Result<Explanation> {
        let installation = self.cluster_wide()?;
        let docket = installation.docket(self.client).await?;
        Ok(identity::explain(name, installation, docket.as_ref(), self.now))
    }

    async fn policy(&self, name: &str) -> anyhow::Result<Explanation> {
        let installation = self.cluster_wide()?;
        let resource = installation.policy(name)?;
        let readiness = readiness::assess(resource, installation.is_led(self.client).await?, self.now);
        let landscape = installation.landscape(self.client).await?;
        let page = policy::explain(resource, &readiness, installation, &landscape, self.now);
        Ok((page, json!({"enforce": readiness, "status": resource.status})))
    }

    async fn namespace(&self, name: &str) -> anyhow::Result<Explanation> {
        let view = namespace::View::read(self.client, self.installation.as_ref(), name).await?;
        Ok((view.page(self.now), json!({"forecast": view.outlook()})))
    }

    async fn pod(&self, named: &Named<'_>) -> anyhow::Result<Explanation> {
        let pods = Api::<Tolerant<Pod>>::namespaced(self.client.clone(), self.namespace);
        let Some(Tolerant(found)) = pods.get_opt(named.name).await.map_err(plain)? else {
            // A finding outlives its pod.
            let profiles = named::profiles(self.client, self.namespace).await?;
            let names =
                |it: &&TrustProfile| it.status.iter().flat_map(|it| &it.findings).any(|it| it.names(named.name));
            let profile = profiles.iter().find(names);
            return Ok(
                self.workload(profile.with_context(|| format!("there is no {named} in namespace {}", self.namespace))?)
            );
        };
        let conditions = found.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let unplaced = conditions.filter(|it| it.type_ == "PodScheduled").find_map(|it| it.message.clone());
        let pod = PodView::from(found);
        let profiles = Api::<TrustProfile>::namespaced(self.client.clone(), self.namespace);
        let profile = profiles.get_opt(&TrustProfile::name_for(&pod.workload)).await.map_err(plain)?;
        let (mut policy, mut scan) = (None, None);
        if let Some(installation) = &self.installation {
            policy = installation.governing(self.client, self.namespace).await?;
            if let Some(node) = &pod.node {
                scan = self.scan(installation, node, Some(self.namespace)).await?;
            }
        }
        let mut page = Page::default();
        let facts = pod::Facts { pod: &pod, unplaced, profile: profile.as_ref(), policy, scan: scan.as_ref() };
        facts.explain(&mut page, self.now);
        profile.iter().for_each(|it| trust::explain(&mut page, it, self.installation.is_some(), self.now));
        let mut fields = profile.as_ref().map_or(json!({}), trust::fields);
        json_patch::merge(&mut fields, &json!({"node": pod.node, "scheduler": pod.scheduler}));
        Ok((page, fields))
    }

    async fn node(&self, named: &Named<'_>) -> anyhow::Result<Explanation> {
        let installation = self.cluster_wide()?;
        let profiles = match &installation.home {
            Some(home) => named.among(named::profiles(self.client, home).await?),
            None => Vec::new(),
        };
        let node = Api::<Node>::all(self.client.clone()).get_metadata_opt(named.name).await.map_err(plain)?;
        anyhow::ensure!(node.is_some() || !profiles.is_empty(), "there is no {named}");
        let scan = self.scan(installation, named.name, None).await?;
        let mut page = Page::default();
        match profiles.first() {
            Some(profile) => trust::explain(&mut page, profile, true, self.now),
            None => page.section(named.to_string()).fact("State", "not scored: no agent reads its own logs"),
        }
        scan.iter().for_each(|scan| pod::tenants(&mut page, scan));
        let mut fields = profiles.first().map_or(json!({}), trust::fields);
        fields["exposure"] = json!(scan.as_ref().and_then(|scan| scan.nodes.first()));
        Ok((page, fields))
    }

    /// Who shares one node, if the caller may know.
    async fn scan(&self, installation: &Installation, node: &str, from: Option<&str>) -> anyhow::Result<Option<Scan>> {
        let pods = permitted(connection::pods_on(self.client, node).await)?;
        let Some(pods) = pods else { return Ok(None) };
        let landscape = installation.landscape(self.client).await?;
        Ok(Some(Scan::of(&pods, &landscape, &PlacementPolicy::default(), from, self.now)))
    }
}
