//! A survey as each policy's status shows it.

use std::{collections::HashMap, fmt::Display};

use crate::{
    api::{Exposed, ExposureStatus, PlacementStatus},
    placement::live::{Census, Exposure, PlacedBy, Resident, Site, Survey},
};

/// Status and metrics name this many tenants and nodes for each policy.
const LISTED: usize = 10;

/// The statuses of these policies, but for what other loops know.
pub fn statuses(
    policies: impl Iterator<Item = String>,
    census: &Census,
    survey: &Survey,
) -> HashMap<String, PlacementStatus> {
    let mut statuses: HashMap<_, _> = policies.map(|name| (name, PlacementStatus::default())).collect();
    for policy in census.homes.iter().flat_map(|home| &home.policy).filter(|policy| policy.isolates()) {
        statuses.entry(policy.name.clone()).or_default().isolation = Some(Default::default());
    }
    let placed = census.sites.iter().flat_map(|site| site.residents.iter().map(move |it| (it, Some(site))));
    for (resident, site) in placed.chain(census.waiting.iter().map(|it| (it, None))) {
        if let Some(status) = resident.policy().and_then(|policy| statuses.get_mut(&policy.name)) {
            count(status, resident, site);
        }
    }
    let listed = |(name, exposure)| Exposed { name, exposure: stages(exposure) };
    for (policy, account) in &survey.policies {
        let status = statuses.entry(policy.clone()).or_default();
        status.exposure = stages(account.total);
        status.tenants = worst(&account.tenants).into_iter().map(listed).collect();
        status.nodes = worst(&account.nodes).into_iter().map(listed).collect();
    }
    statuses
}

/// The most exposed. They are ranked by what does not grow with the clock, so that their order rests too.
pub fn worst<'a, K: Display + Ord + 'a>(
    all: impl IntoIterator<Item = (&'a K, &'a Exposure)>,
) -> Vec<(String, Exposure)> {
    let mut all = Vec::from_iter(all);
    all.sort_by(|(one_name, one), (other_name, other)| {
        other.weight.total_cmp(&one.weight).then(other.pairs().cmp(&one.pairs())).then(one_name.cmp(other_name))
    });
    all.into_iter().take(LISTED).map(|(name, exposure)| (name.to_string(), *exposure)).collect()
}

fn stages(it: Exposure) -> ExposureStatus {
    let [pairs, probe, construct, launch] = [it.pairs(), it.probe, it.construct, it.launch].map(|count| count as i64);
    ExposureStatus { pairs, probe, construct, launch, weight: it.weight.round() as i64 }
}

fn count(status: &mut PlacementStatus, resident: &Resident, site: Option<&Site>) {
    *match resident.placed_by {
        PlacedBy::Wardkeep => &mut status.steered,
        PlacedBy::DefaultScheduler => &mut status.not_steered.default_scheduler,
        PlacedBy::OtherScheduler => &mut status.not_steered.other_scheduler,
        PlacedBy::DaemonSet => &mut status.not_steered.daemon_set,
        PlacedBy::Static => &mut status.not_steered.r#static,
    } += 1;
    if let Some(isolation) = status.isolation.as_mut().filter(|_| resident.pod.tenant.is_some()) {
        isolation.unprotected += i64::from(!resident.is_shielded());
        isolation.exposed += i64::from(site.is_some_and(|site| site.exposes(resident)));
        isolation.waiting += i64::from(site.is_none());
    }
}
