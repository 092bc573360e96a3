//! `wardkeep status`. For a cluster it reads the policies' status and no pod or profile, so its time does not grow.

pub mod namespace;
pub mod policy;
pub mod readiness;

use std::process::ExitCode;

use jiff::Timestamp;
use kube::{Client, ResourceExt};
use serde_json::json;

pub use self::policy::reason;
use self::readiness::Verdict;
use super::{
    connection::{Connection, Scope},
    installation::Installation,
    named,
    output::{self, Output},
    page::{Page, Text, Tone, some},
};
use crate::{
    api::{TrustProfile, TrustSummary},
    domain::TrustState,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Exit with 3 if this is so. It can be repeated.
    #[arg(long, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    fail_on: Vec<FailOn>,
    /// A summary for people, or one JSON line for each policy or, in a namespace, each workload.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FailOn {
    /// A policy is not yet safe to switch to Enforce.
    Unsafe,
    /// A workload is Untrusted.
    Untrusted,
}

/// What `--fail-on` looks at.
struct Found {
    is_unsafe: bool,
    is_untrusted: bool,
}

impl Arguments {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let client = self.connection.client().await?;
        // An answer that RBAC withholds must not pass for a safe one.
        let installation = if self.scope.all_namespaces || self.fail_on.contains(&FailOn::Unsafe) {
            Some(Installation::require(&client).await?)
        } else {
            Installation::read(&client).await?
        };
        let found = match (self.scope.namespace.as_deref(), &installation) {
            (None, Some(installation)) => self.of_cluster(&client, installation).await?,
            (name, _) => {
                self.of_namespace(&client, installation.as_ref(), name.unwrap_or(client.default_namespace())).await?
            }
        };
        let fails = |it: &FailOn| if *it == FailOn::Unsafe { found.is_unsafe } else { found.is_untrusted };
        Ok(output::exit_code(self.fail_on.iter().any(fails)))
    }

    async fn of_cluster(&self, client: &Client, installation: &Installation) -> anyhow::Result<Found> {
        let (is_led, landscape) = tokio::join!(installation.is_led(client), installation.landscape(client));
        let (is_led, now) = (is_led?, Timestamp::now());
        let assessed: Vec<_> =
            installation.policies.iter().map(|policy| (policy, readiness::assess(policy, is_led, now))).collect();
        match self.output {
            Output::Json => output::json_lines(assessed.iter().map(|(policy, readiness)| {
                json!({
                    "policy": policy.name_any(), "mode": policy.spec.mode, "operatorRuns": is_led,
                    "enforce": readiness, "status": policy.status,
                })
            }))?,
            Output::Table => {
                let mut page = Page::default();
                let section = policy::header(&mut page, installation, is_led);
                // Whoever may read policies and not namespaces still gets the rest.
                if let Ok(landscape) = landscape {
                    let all = landscape.namespaces.keys();
                    let bare: Vec<_> = all.clone().filter(|name| landscape.policy(name).is_none()).collect();
                    let covered = format!("{} of {} namespaces", all.len() - bare.len(), all.len());
                    section.fact(
                        "Coverage",
                        if bare.is_empty() { covered } else { format!("{covered}; not {}", some(bare)) },
                    );
                }
                for (policy, readiness) in &assessed {
                    policy::summarise(&mut page, policy, readiness, &installation.rulings, now);
                }
                policy::rulings(&mut page, installation.rulings.iter().filter(|it| policy::is_in_force(it)), now);
                if is_led == Some(false) {
                    page.next("wardkeep doctor", "find what is wrong");
                }
                page.aimed(&self.connection).print()?;
            }
        }
        Ok(Found {
            is_unsafe: assessed.iter().any(|(_, readiness)| readiness.verdict == Verdict::NotYet),
            is_untrusted: installation.policies.iter().flat_map(|it| &it.status).any(|it| it.trust.untrusted > 0),
        })
    }

    async fn of_namespace(
        &self,
        client: &Client,
        installation: Option<&Installation>,
        name: &str,
    ) -> anyhow::Result<Found> {
        let view = namespace::View::read(client, installation, name).await?;
        match self.output {
            Output::Json => output::json_lines(view.profiles.iter().map(profile_line))?,
            Output::Table => view.page(Timestamp::now()).aimed(&self.connection).print()?,
        }
        Ok(Found {
            is_unsafe: view.governed.is_some_and(|(_, readiness)| readiness.verdict == Verdict::NotYet),
            is_untrusted: view.profiles.iter().any(|profile| profile.state() == TrustState::Untrusted),
        })
    }
}

fn profile_line(profile: &TrustProfile) -> serde_json::Value {
    let workload = profile.workload();
    json!({
        "namespace": workload.namespace, "workload": named::word(&workload), "state": profile.state(),
        "score": profile.status.as_ref().and_then(|status| status.score), "why": why(profile),
    })
}

/// The reason for a profile's state, in the operator's words.
pub fn why(profile: &TrustProfile) -> &str {
    let condition = profile.status.iter().flat_map(|status| &status.conditions).find(|it| it.type_ == "Trusted");
    condition.map_or("the operator has not looked at it yet", |it| &it.message)
}

/// `3 Trusted, 1 Untrusted`.
pub fn tally(summary: &TrustSummary) -> Text {
    let TrustSummary { trusted, learning, unknown, suspect, untrusted, worst } = summary;
    let counts = [trusted, learning, unknown, suspect, untrusted].into_iter().zip(TrustState::ALL);
    let parts: Vec<_> = counts.filter(|it| *it.0 > 0).map(|(count, state)| format!("{count} {state}")).collect();
    let tone = worst.first().map(|it| Tone::from(it.state)).unwrap_or_default();
    tone.of(if parts.is_empty() { "none yet".into() } else { parts.join(", ") })
}
