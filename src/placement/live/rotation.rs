//! Chooses the next pod to evict, so that the riskiest pairs are broken up. When in doubt, nothing moves.

mod stored;

use std::cmp::Ordering;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Census, Exposure, Host, Resident, Site};
use crate::domain::{Period, Policy, Workload};

/// The kinds that replace an evicted pod and lose no work by it.
const REPLICATED: [&str; 5] = ["Deployment", "ReplicaSet", "ReplicationController", "Rollout", "StatefulSet"];
const HOUR: Period = Period::hours(1);
const DAY: Period = Period::hours(24);

/// A search looks for a destination for this many pods, and the next one goes on from there.
const TRIES: usize = 64;

/// Why a pod should move, from the weaker reason to the stronger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Motive {
    /// It has been beside other tenants for longer than the probe time.
    Exposure,
    /// Its node is Untrusted, or a neighbour is and it has something to lose.
    Distrust,
}

impl Motive {
    /// For how long the replacement of a pod that moved for this reason is not moved for it again.
    fn rest(self) -> Period {
        match self {
            Self::Exposure => DAY,
            Self::Distrust => HOUR,
        }
    }

    /// A day's moves must fit the stored ledger. With this many in it, nothing more moves for this reason.
    fn most_in_a_day(self) -> usize {
        match self {
            Self::Exposure => 768,
            Self::Distrust => 1024,
        }
    }
}

/// A pod to evict.
#[derive(Clone, Copy, Debug)]
pub struct Departure<'a> {
    /// The pod.
    pub resident: &'a Resident,
    /// The policy whose budget pays.
    pub policy: &'a Policy,
    /// Where it is.
    pub site: &'a Site,
    /// Why.
    pub motive: Motive,
    risk: f64,
}

/// The recent evictions. They are stored, so that neither a budget nor a rest ends with the leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    moves: Vec<Move>,
    #[serde(skip)]
    tried: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Move {
    at: Timestamp,
    policy: String,
    workload: Workload,
    motive: Motive,
}

type Replicas<'a> = Vec<(&'a Resident, Option<&'a Host>)>;

impl Ledger {
    /// How many pods `policy` has evicted in the last hour.
    pub fn spent(&self, policy: &str, now: Timestamp) -> usize {
        self.moves.iter().filter(|it| it.policy == policy && now < HOUR.after(it.at)).count()
    }

    /// Notes an eviction. `now` is in whole seconds, as pods' times are.
    pub fn record(&mut self, Departure { resident, policy, motive, .. }: &Departure, now: Timestamp) {
        self.moves.retain(|it| now < DAY.after(it.at));

        let (policy, workload) = (policy.name.clone(), resident.workload.clone());
        self.moves.push(Move { at: now, policy, workload, motive: *motive });
    }

    /// The riskiest pod that may move and has somewhere better to go. `is_blocked` workloads are passed over.
    pub fn next<'a>(
        &mut self,
        census: &'a Census,
        is_blocked: impl Fn(&Workload) -> bool,
        now: Timestamp,
    ) -> Option<Departure<'a>> {
        let mut replicas = HashMap::<_, Replicas>::default();
        let placed = census.sites.iter().flat_map(|site| site.residents.iter().map(|it| (it, Some(&*site.host))));
        for replica in placed.chain(census.waiting.iter().map(|it| (it, None))) {
            replicas.entry(&replica.0.workload).or_default().push(replica);
        }
        let last_moves: HashMap<_, _> = self.moves.iter().map(|it| (&it.workload, it.at)).collect();
        replicas.retain(|workload, replicas| {
            // A replacement that cannot even be created leaves no unready pod to see.
            let last_move = last_moves.get(workload).filter(|&&at| now < DAY.after(at));
            let was_replaced = last_move.is_none_or(|&at| replicas.iter().any(|(replica, _)| at <= replica.bound));
            let is_whole = replicas.len() >= 2 && replicas.iter().all(|(replica, _)| replica.is_ready);
            is_whole && was_replaced && REPLICATED.contains(&workload.kind.as_str()) && !is_blocked(workload)
        });

        let mut departures = self.departures(census, now);
        let today = self.moves.iter().filter(|it| now < DAY.after(it.at)).count();
        departures.retain(|it| today < it.motive.most_in_a_day() && replicas.contains_key(&it.resident.workload));
        departures.sort_by(|one, other| other.urgency().partial_cmp(&one.urgency()).unwrap_or(Ordering::Equal));
        let skipped = if self.tried < departures.len() { self.tried } else { 0 };
        let has_destination = |it: &Departure| {
            let replicas = &replicas[&it.resident.workload];
            census.sites.iter().any(|site| it.gains_by(site) && it.may_go_to(site, replicas))
        };
        let found = departures.into_iter().skip(skipped).take(TRIES).find(has_destination);
        self.tried = if found.is_some() { 0 } else { skipped + TRIES };
        found
    }

    /// The pods with a reason to move, budget to do so, and no rest to keep.
    fn departures<'a>(&self, census: &'a Census, now: Timestamp) -> Vec<Departure<'a>> {
        let (mut budgets, mut moved) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        self.moves.iter().for_each(|it| moved.entry(&it.workload).or_default().push(it));
        let mut departures = Vec::new();
        for (site, resident) in census.sites.iter().flat_map(|site| site.residents.iter().map(move |it| (site, it))) {
            let Some(policy) = resident.policy().filter(|policy| policy.rotates()) else { continue };
            let most = policy.placement.rotation.max_evictions_per_hour as usize;
            let has_budget = *budgets.entry(&policy.name).or_insert_with(|| self.spent(&policy.name, now) < most);
            // Evicting an Untrusted pod would lose its evidence, and let odd logs restart a service.
            if !has_budget || !resident.is_movable() || resident.is_untrusted {
                continue;
            }
            let is_resting = |motive| {
                let mut moves = moved.get(&resident.workload).into_iter().flatten();
                moves.any(|it| it.at <= resident.bound && motive <= it.motive && now < it.motive.rest().after(it.at))
            };
            departures.extend(Departure::of(resident, policy, site, now).filter(|it| !is_resting(it.motive)));
        }
        departures
    }
}

impl<'a> Departure<'a> {
    fn of(resident: &'a Resident, policy: &'a Policy, site: &'a Site, now: Timestamp) -> Option<Self> {
        let mut exposure = Exposure::default();
        site.strangers(resident)
            .for_each(|other| exposure += Exposure::between(resident, other, &policy.placement, now));
        let has_much_to_lose = resident.is_sensitive || policy.isolates();
        let motive = if site.is_untrusted || has_much_to_lose && site.strangers(resident).any(|it| it.is_untrusted) {
            Motive::Distrust
        } else {
            (exposure.weight > 0.0).then_some(Motive::Exposure)?
        };
        Some(Self { resident, policy, site, motive, risk: exposure.risk })
    }

    fn urgency(&self) -> (Motive, f64, f32) {
        (self.motive, self.risk, self.resident.pod.threat)
    }

    /// A move for exposure must at least halve the threat beside the pod. That lowers the sum over the whole cluster,
    /// so such moves come to an end.
    fn gains_by(&self, site: &Site) -> bool {
        let threat = |site: &Site| site.strangers(self.resident).map(|it| it.pod.threat).sum::<f32>();
        !site.is_untrusted
            && site.strangers(self.resident).all(|it| !it.is_untrusted)
            && (self.motive == Motive::Distrust || 2.0 * threat(site) <= threat(self.site))
    }

    /// Errs towards no: a pod with rules about zones stays in its zone, and one with rules about hosts goes only where
    /// its namespace has no pod.
    fn may_go_to(&self, site: &Site, replicas: &Replicas) -> bool {
        let mover = self.resident;
        let mut zones = mover.demands.topologies.iter().filter(|key| *key != Host::HOSTNAME);
        let clashes = |other: &Resident| {
            let either_spreads = mover.demands.spreads_over_hosts() || other.demands.spreads_over_hosts();
            either_spreads && other.workload.namespace == mover.workload.namespace
                || mover.repels(other)
                || other.repels(mover)
        };
        let mut siblings = replicas.iter().filter(|(replica, _)| replica.uid != mover.uid);
        let breaks_replica_rule = siblings.all(|(_, host)| host.is_some_and(|it| it.name == site.host.name));
        site.takes(mover)
            && zones.all(|key| site.host.labels.get(key) == self.site.host.labels.get(key))
            && !site.residents.iter().any(clashes)
            && !breaks_replica_rule
    }
}

#[cfg(test)]
mod tests;
