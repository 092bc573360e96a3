//! `wardkeep accept --all`: accepts what Enforce would have denied, for every identity at once.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use wildmatch::WildMatch;

use super::Terms;
use crate::{
    api::{Action, TrustOverride, TrustOverrideSpec},
    cli::{
        installation::Installation,
        output::{self, Output},
        page::{Page, Text, Tone, count, span},
        status::reason,
    },
    cluster::{Case, Docket},
    domain::Mode,
};

const AT_ONCE: usize = 8;

#[derive(clap::Args)]
#[group(id = "bulk", multiple = true, conflicts_with_all = ["subject", "namespace"])]
#[command(next_help_heading = "In bulk")]
pub struct Arguments {
    /// Accept every identity that Enforce would have denied, and that nobody has ruled on. It lists them and asks.
    #[arg(long)]
    all: bool,
    /// Only the identities with a denial under this RiskPolicy.
    #[arg(long, value_name = "NAME", requires = "all")]
    policy: Option<String>,
    /// Leave out this identity; `*` stands for any text. It can be repeated.
    #[arg(long, value_name = "IDENTITY", requires = "all")]
    except: Vec<String>,
    /// Only list them.
    #[arg(long, requires = "all", conflicts_with = "yes")]
    dry_run: bool,
    /// Do not ask.
    #[arg(short, long, requires = "all")]
    yes: bool,
}

/// What becomes of one identity.
#[derive(Serialize)]
struct Item<'a> {
    /// Its weightiest case.
    #[serde(flatten)]
    case: &'a Case,
    /// Why it is not accepted.
    skipped: Option<&'static str>,
}

impl Arguments {
    pub async fn run(&self, terms: &Terms) -> anyhow::Result<ExitCode> {
        let client = terms.connection.client().await?;
        let installation = Installation::require(&client).await?;
        self.policy.as_deref().map(|name| installation.policy(name)).transpose()?;
        let docket = installation.docket(&client).await?;
        let docket =
            docket.context("this needs to get Wardkeep's ClusterRoleBinding, and ConfigMaps in its namespace")?;
        let items = self.plan(&docket, &installation.rulings)?;
        match terms.output {
            Output::Json => output::json_lines(&items)?,
            Output::Table => page(&items, Timestamp::now()).print()?,
        }

        let identities =
            Vec::from_iter(items.iter().filter(|it| it.skipped.is_none()).map(|it| &it.case.denial.identity));
        let many = count(identities.len(), "identity");
        if self.dry_run || identities.is_empty() {
            eprintln!("{}Nothing was accepted.", if self.dry_run { "This was a dry run. " } else { "" });
            return Ok(ExitCode::SUCCESS);
        }
        if !self.yes {
            ensure!(io::stdin().is_terminal(), "there is no terminal to ask on; --yes accepts {many}");
            eprint!("\nWhat they were refused becomes their habit, for good. Accept {many}? [y/N] ");
            let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was accepted");
        }
        let accept = |identity: &String| TrustOverrideSpec { identity: Some(identity.clone()), ..Default::default() };
        let rulings = stream::iter(identities).map(|identity| terms.rule(&client, accept(identity)));
        let made = rulings.buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await;
        made.context("not all were accepted; running this again takes up the rest")?;
        eprintln!("Accepted {many}.");
        Ok(ExitCode::SUCCESS)
    }

    /// An Accept lifts all of an identity's penalties, so each of its cases, under any policy, must be harmless.
    fn plan<'a>(&self, docket: &'a Docket, rulings: &[TrustOverride]) -> anyhow::Result<Vec<Item<'a>>> {
        let mut identities = BTreeMap::<&str, Vec<&Case>>::new();
        docket.cases().for_each(|case| identities.entry(&case.denial.identity).or_default().push(case));
        let excepts = |pattern: &str, identity: &str| {
            WildMatch::new(pattern).matches(identity) || pattern.strip_prefix("user/") == Some(identity)
        };
        for pattern in &self.except {
            // A slip here would accept the very identity that was meant to be left out.
            let is_used = identities.keys().any(|identity| excepts(pattern, identity));
            ensure!(is_used, "--except {pattern} matches no identity with an open denial");
        }
        identities.retain(|_, cases| cases.iter().any(|it| self.policy.as_ref().is_none_or(|name| it.policy == *name)));
        let item = |(identity, cases): (&str, Vec<&'a Case>)| {
            let is_refusal = |case: &Case| case.denial.mode == Mode::Enforce;
            let case =
                cases.into_iter().max_by_key(|it| (it.denial.is_by_class(), is_refusal(it), it.denial.time.0))?;
            let condemns = |it: &TrustOverride| {
                matches!(it.spec.action, Action::Confirm | Action::Quarantine)
                    && it.spec.identity.as_deref() == Some(identity)
            };
            let objections = [
                (self.except.iter().any(|pattern| excepts(pattern, identity)), "excepted"),
                (rulings.iter().any(condemns), "ruled a misuser"),
                (case.denial.is_by_class(), "data class"),
                (is_refusal(case), "denied in Enforce"),
            ];
            Some(Item { case, skipped: objections.into_iter().find(|it| it.0).map(|it| it.1) })
        };
        Ok(identities.into_iter().filter_map(item).collect())
    }
}

fn page(items: &[Item<'_>], now: Timestamp) -> Page {
    let row = |Item { case: Case { denial, .. }, skipped }: &Item<'_>| -> Vec<Text> {
        let about = [denial.identity.clone().into(), span(denial.time.0, now).into()];
        about.into_iter().chain(skipped.map(|why| Tone::Warning.of(why))).chain([reason(denial).into()]).collect()
    };
    let (accepted, skipped): (Vec<_>, Vec<_>) = items.iter().partition(|item| item.skipped.is_none());
    let mut page = Page::default();
    if items.is_empty() {
        page.section("No denial is waiting for a ruling.");
    }
    page.table("To accept", &["IDENTITY", "AGE", "WHY"], accepted.into_iter().map(row));
    page.table("Left for you to rule on singly", &["IDENTITY", "AGE", "BECAUSE", "WHY"], skipped.into_iter().map(row));
    page
}
