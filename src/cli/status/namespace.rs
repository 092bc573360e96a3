//! One namespace: its profiles and, for whoever may read policies, what governs it and what is forecast.

use std::cmp::Reverse;

use jiff::Timestamp;
use kube::{Client, ResourceExt};

use super::{
    policy,
    readiness::{self, Readiness},
    tally, why,
};
use crate::{
    api::{RiskPolicy, TrustProfile},
    cli::{
        installation::Installation,
        named,
        page::{Page, Section, Text, Tone, span},
    },
    cluster::command,
    domain::{Outlook, Policy, TrustState},
};

pub struct View<'a> {
    name: &'a str,
    /// The worst first.
    pub profiles: Vec<TrustProfile>,
    pub governed: Option<(&'a RiskPolicy, Readiness)>,
    /// Whether the caller may read policies.
    sees_policies: bool,
}

impl<'a> View<'a> {
    pub async fn read(client: &Client, installation: Option<&'a Installation>, name: &'a str) -> anyhow::Result<Self> {
        let mut profiles = named::profiles(client, name).await?;
        profiles.sort_by_key(|profile| Reverse(profile.state()));
        let mut governed = None;
        if let Some(installation) = installation
            && let Some(policy) = installation.governing(client, name).await?
        {
            governed = Some((policy, readiness::assess(policy, installation.is_led(client).await?, Timestamp::now())));
        }
        Ok(Self { name, profiles, governed, sees_policies: installation.is_some() })
    }

    /// What is forecast for it, if it is among those that its policy's status lists.
    pub fn outlook(&self) -> Option<&Outlook> {
        let listed = &self.governed.as_ref()?.0.status.as_ref()?.forecast.namespaces;
        listed.iter().find(|it| it.name == self.name).map(|it| &it.outlook)
    }

    pub fn page(&self, now: Timestamp) -> Page {
        let mut page = Page::default();
        let section = page.section(format!("Namespace {}", self.name));
        section.fact("Trust", tally(&self.profiles.iter().collect()));
        match &self.governed {
            Some((policy, readiness)) => {
                section.fact("Policy", format!("{} ({})", policy.name_any(), policy::modes(&Policy::from(*policy))));
                self.forecast(section, policy);
                policy::verdict(section, readiness);
            }
            None if self.sees_policies => section.fact("Policy", Tone::Warning.of("none covers it")),
            None => section.fact("Policy", "not shown: policies, denials and forecasts are the cluster's"),
        }
        let row = |profile: &TrustProfile| -> Vec<Text> {
            let status = profile.status.as_ref();
            let since = status.and_then(|it| it.conditions.first()).map(|it| span(it.last_transition_time.0, now));
            vec![
                named::word(&profile.workload()).into(),
                Tone::from(profile.state()).of(profile.state()),
                status.and_then(|it| it.score).map_or("-".into(), |score| score.to_string()).into(),
                since.unwrap_or_default().into(),
                // The rest is advice, which `explain` gives.
                why(profile).split(". ").next().unwrap_or_default().into(),
            ]
        };
        page.table("Workloads", &["WORKLOAD", "STATE", "SCORE", "SINCE", "WHY"], self.profiles.iter().map(row));
        if let Some(worst) = self.profiles.first().filter(|it| it.state() >= TrustState::Unknown) {
            let explain = command(["explain", &named::word(&worst.workload()), "-n", self.name]);
            page.next(explain, format!("see why it is {}", worst.state()));
        }
        if let Some((policy, _)) = &self.governed {
            page.next(
                command(["explain", &format!("riskpolicy/{}", policy.name_any())]),
                "see its denials and exposure",
            );
        }
        page
    }

    fn forecast(&self, section: &mut Section, policy: &RiskPolicy) {
        let Some(outlook) = self.outlook() else {
            section.fact("Forecast", "it is not among the policy's namespaces that are most at risk");
            return;
        };
        let tone = if outlook.state.is_alarm() { Tone::Warning } else { Tone::Plain };
        section
            .fact("Forecast", tone.of(format!("{:?} over the next {}", outlook.state, policy.spec.forecast.horizon)));
        section.fact("Forecast", outlook.to_string());
    }
}
