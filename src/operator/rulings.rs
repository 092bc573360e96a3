//! Carries out people's rulings on identities, data and policies, on every replica.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::ResourceExt;

use super::Operator;
use crate::{
    api::{Action, RiskPolicy, TrustOverride},
    cluster::{
        decisions::{Kind, Record},
        every,
    },
    domain::{DataObject, Period},
    engine::{Exceptions, History},
    webhook::Context,
};

const INTERVAL: Duration = Duration::from_millis(200);
const STORED_WITHIN: Period = Period::minutes(10);

/// Does so at once, and returns the loop that keeps doing it. `configured` holds whatever is ruled.
pub fn keep(operator: &Operator, configured: Exceptions) -> impl Future<Output = ()> {
    // The stored history has been charged with earlier leaks, and cannot tell who came to the data only afterwards.
    let is_charged = |it: &&Arc<TrustOverride>| {
        it.spec.action == Action::Leak && STORED_WITHIN.after(it.covers_until()) < Timestamp::now()
    };
    let mut taught = operator.overrides.all().iter().filter(is_charged).filter_map(|it| it.uid()).collect();
    let mut applied = Grounds::now(operator);
    apply(&operator.context, &configured, &applied, &mut taught);
    async move {
        let mut ticks = every(INTERVAL);
        loop {
            ticks.tick().await;
            let grounds = Grounds::now(operator);
            if grounds != applied {
                apply(&operator.context, &configured, &grounds, &mut taught);
                applied = grounds;
            }
        }
    }
}

/// All that decides what the rulings come to.
struct Grounds {
    rulings: Vec<Arc<TrustOverride>>,
    policies: Vec<Arc<RiskPolicy>>,
    now: Timestamp,
}

impl Grounds {
    fn now(Operator { context, overrides, .. }: &Operator) -> Self {
        Self { rulings: overrides.all(), policies: context.coverage.resources(), now: Timestamp::now() }
    }

    fn standing(&self) -> impl Iterator<Item = &Arc<TrustOverride>> {
        self.rulings.iter().filter(|ruling| self.now < ruling.expires())
    }
}

/// A cache replaces an object that changes, so addresses are enough to compare.
impl PartialEq for Grounds {
    fn eq(&self, other: &Self) -> bool {
        self.rulings.iter().map(Arc::as_ptr).eq(other.rulings.iter().map(Arc::as_ptr))
            && self.policies.iter().map(Arc::as_ptr).eq(other.policies.iter().map(Arc::as_ptr))
            && self.standing().count() == other.standing().count()
    }
}

/// `taught` has the uids of the rulings that the history has heard of.
fn apply(context: &Context, configured: &Exceptions, grounds: &Grounds, taught: &mut HashSet<String>) {
    let mut rulings = grounds.rulings.clone();
    rulings.sort_by_key(|ruling| ruling.covers_until());
    for ruling in rulings.iter().filter(|ruling| ruling.uid().is_some_and(|uid| !taught.contains(&uid))) {
        let charged = teach(&mut context.desk.history.write(), ruling);
        log(ruling, charged);
    }
    *taught = rulings.iter().filter_map(|ruling| ruling.uid()).collect();

    rulings.retain(|ruling| grounds.now < ruling.expires());
    context.desk.exceptions.store(Arc::new(exceptions(configured.clone(), &rulings)));
    let pauses: Vec<_> = rulings.iter().filter(|ruling| ruling.spec.action == Action::Pause).collect();
    let is_paused = |name: &String| pauses.iter().any(|it| it.spec.policy.as_ref().is_none_or(|policy| policy == name));
    context.coverage.pause(grounds.policies.iter().map(|it| it.name_any()).filter(is_paused).collect());
}

fn log(ruling: &TrustOverride, charged: Option<usize>) {
    let (name, spec) = (ruling.name_any(), &ruling.spec);
    let workload = spec.workload.as_ref().map(ToString::to_string);
    let objects = spec.objects.iter().map(|it| DataObject::from(it).to_string()).collect();
    let (author, expires) = (spec.author.as_deref(), ruling.expires());
    Record {
        subject: spec.identity.as_deref().or(workload.as_deref()).or(spec.policy.as_deref()).unwrap_or("*"),
        namespace: spec.workload.as_ref().map(|it| it.namespace.as_str()),
        message: spec.reason.as_deref().unwrap_or_default(),
        kind: Kind::Ruling { ruling: &name, action: spec.action, author, objects, expires, charged },
    }
    .log();
}

/// For a leak, returns how many were charged with it.
fn teach(history: &mut History, ruling: &TrustOverride) -> Option<usize> {
    let objects: Vec<DataObject> = ruling.spec.objects.iter().map(Into::into).collect();
    match (ruling.spec.action, &ruling.spec.identity) {
        (Action::Accept, Some(identity)) => history.accept(identity, &objects, ruling.covers_until()),
        (Action::Confirm, Some(identity)) => history.confirm(identity, ruling.covers_until()),
        (Action::Leak, _) => return Some(history.leak(&objects, ruling.leaked_since(), ruling.covers_until())),
        _ => {}
    }
    None
}

fn exceptions(mut exceptions: Exceptions, standing: &[Arc<TrustOverride>]) -> Exceptions {
    for ruling in standing {
        match (ruling.spec.action, ruling.spec.identity.clone()) {
            (Action::Exempt, Some(identity)) => exceptions.exempt.push(identity),
            (Action::Quarantine, Some(identity)) => {
                exceptions.quarantined.insert(identity, format!("trustoverride/{}", ruling.name_any()));
            }
            _ => {}
        }
    }
    exceptions
}
