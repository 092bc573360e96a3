//! Which namespaces a pass looks at. Nothing in a plan crosses one, and in a large cluster most of them are at rest.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash},
    sync::Arc,
};

use foldhash::{HashMap, quality::FixedState};
use jiff::Timestamp;

use super::{
    ledger::Ledger,
    plan::{Due, Snapshot, Write, plan},
};

/// What time alone brings about, such as the end of a finding, is noticed within this many passes.
const ROUND: usize = 10;
/// A pass always has time for this many objects, so a small cluster is looked at whole.
const LEAST_SHARE: usize = 1000;

/// The objects of one namespace.
#[derive(Clone, Copy, Default, PartialEq)]
struct Tally {
    objects: usize,
    /// Changes with any of them.
    stamp: u64,
}

#[derive(Default)]
pub struct Agenda {
    /// Stamps are made of addresses, which nothing else can take while this is held.
    last: Snapshot,
    tallies: BTreeMap<String, Tally>,
    /// The namespace whose turn came last.
    turn: String,
    /// Those that the last pass had writes for, which may have been left over or have failed.
    unsettled: Due,
}

impl Agenda {
    /// Plans the namespaces in which something has happened, and those whose turn it is.
    pub fn pass(&mut self, snapshot: Snapshot, ledger: &mut Ledger, now: Timestamp) -> Vec<Write> {
        let mut due = self.changed(tallies(&snapshot));
        due.extend(self.in_turn().into_iter().chain(ledger.take_stirred()).chain(self.unsettled.drain()));
        let writes = plan(&snapshot, &due, ledger, now);
        self.unsettled = writes.iter().map(|write| write.object().namespace).collect();
        self.last = snapshot;
        writes
    }

    fn changed(&mut self, tallies: BTreeMap<String, Tally>) -> Due {
        let mut before = std::mem::replace(&mut self.tallies, tallies);
        let differing = self.tallies.iter().filter(|&(name, tally)| before.remove(name) != Some(*tally));
        let mut due: Due = differing.map(|(name, _)| name.clone()).collect();
        due.extend(before.into_keys());
        due
    }

    fn in_turn(&mut self) -> Vec<String> {
        let mut room = self.tallies.values().map(|it| it.objects).sum::<usize>().div_ceil(ROUND).max(LEAST_SHARE);
        let (earlier, later): (Vec<_>, Vec<_>) = self.tallies.iter().partition(|(name, _)| **name <= self.turn);
        let mut names = Vec::new();
        for (name, tally) in later.into_iter().chain(earlier) {
            names.push(name.clone());
            room = room.saturating_sub(tally.objects);
            if room == 0 {
                break;
            }
        }
        self.turn = names.last().cloned().unwrap_or_default();
        names
    }
}

/// A cache replaces an object that changes, so its address stands for its content.
fn tallies(snapshot: &Snapshot) -> BTreeMap<String, Tally> {
    fn hash(value: impl Hash) -> u64 {
        FixedState::default().hash_one(value)
    }
    let Snapshot { policies, nodes, pods, workloads, profiles, models, rulings, .. } = snapshot;
    let stamps = (pods.iter().map(|it| (it.namespace(), hash(Arc::as_ptr(it)))))
        .chain(workloads.iter().map(|it| (&*it.workload.namespace, hash(Arc::as_ptr(it)))))
        .chain(profiles.iter().filter_map(|it| Some((it.metadata.namespace.as_deref()?, hash(Arc::as_ptr(it))))))
        .chain(rulings.iter().filter_map(|it| Some((&*it.spec.workload.as_ref()?.namespace, hash(Arc::as_ptr(it))))))
        .chain(models.values().map(|it| (&*it.stream.workload.namespace, hash(&it.version))))
        // Some node always has a new heartbeat, which says nothing here.
        .chain(nodes.iter().map(|it| (&*it.subject.namespace, hash(it))))
        .chain(policies.iter().map(|(name, it)| (&**name, hash([it.learn_for.duration(), it.hold_for.duration()]))));
    let mut tallies = HashMap::<_, Tally>::default();
    for (namespace, stamp) in stamps {
        let tally = tallies.entry(namespace).or_default();
        *tally = Tally { objects: tally.objects + 1, stamp: tally.stamp.wrapping_add(stamp) };
    }
    tallies.into_iter().map(|(name, tally)| (name.to_owned(), tally)).collect()
}
