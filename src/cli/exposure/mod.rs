//! `wardkeep exposure`: who shares a node with whom. It only lists, and works where Wardkeep is not installed.

mod map;
pub mod scan;

use std::process::ExitCode;

use anyhow::ensure;
use jiff::Timestamp;

use self::scan::Scan;
use super::{
    connection::{self, Connection, Scope, plain},
    installation::Installation,
    output::{self, Output},
};
use crate::domain::{Period, PlacementPolicy};

#[derive(clap::Args)]
pub struct Arguments {
    /// How many nodes the map shows.
    #[arg(long, value_name = "NODES", default_value_t = 30)]
    top: usize,
    /// Exit with 3 if there is such a pair of pods.
    #[arg(long, value_name = "PAIR", num_args = 0..=1, default_missing_value = "exposed", ignore_case = true)]
    fail_on: Option<FailOn>,
    /// A map for people, or one JSON line for each node.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
    #[command(flatten)]
    scanner: Scanner,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    /// Two tenants are on one node.
    Shared,
    /// They have been for the attack time.
    Exposed,
}

/// The flags of a scan.
#[derive(clap::Args)]
pub struct Scanner {
    /// A namespace label that names the tenant, in place of the policies'. Otherwise each namespace is a tenant.
    #[arg(long, value_name = "KEY")]
    tenant_label: Option<String>,
    /// How long a side-channel attack needs on one node, in place of the policies' [default: 10m].
    #[arg(long, value_name = "DURATION")]
    attack_time: Option<Period>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    pub connection: Connection,
}

impl Scanner {
    #[tokio::main(flavor = "current_thread")]
    pub async fn scan(&self) -> anyhow::Result<Scan> {
        let client = self.connection.client().await?;
        let mut installation = Installation::if_any(&client).await?;
        let mut otherwise = PlacementPolicy::default();
        for placement in installation.policies.iter_mut().map(|it| &mut it.spec.placement).chain([&mut otherwise]) {
            placement.tenant_label = self.tenant_label.clone().or(placement.tenant_label.take());
            placement.attack_time = self.attack_time.unwrap_or(placement.attack_time);
        }
        let (landscape, from) = (installation.landscape(&client).await?, self.scope.namespace.as_deref());
        if let Some(name) = from {
            ensure!(landscape.namespaces.contains_key(name), "there is no tenant's namespace {name}");
        }
        if let Some(key) = &self.tenant_label {
            ensure!(landscape.namespaces.values().any(|it| it.contains_key(key)), "no namespace has the label {key}");
        }
        let pods = connection::pods(&client, &["spec.nodeName!="]).await.map_err(plain)?;
        Ok(Scan::of(&pods, &landscape, &otherwise, from, Timestamp::now()))
    }
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let scan = self.scanner.scan()?;
        match self.output {
            Output::Json => output::json_lines(&scan.nodes)?,
            Output::Table => map::page(&scan, self.top, output::width()).print()?,
        }
        let failed = self.fail_on.is_some_and(|it| match it {
            FailOn::Shared => scan.total.all > 0,
            FailOn::Exposed => scan.total.launch > 0,
        });
        Ok(output::exit_code(failed))
    }
}
