//! The latest denials under each policy, for its status.

use std::{cmp::Reverse, collections::HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    access::home_of,
    api::Denial,
    domain::{Period, Policy},
};

const KEPT: usize = 10;
const KEPT_FOR: Period = Period::hours(7 * 24);

/// One of the lists in a policy's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum List {
    /// What was refused, or would have been.
    Denials,
    /// What was let through by a break-glass group.
    BreakGlass,
    /// What was refused for choosing its neighbours, or would have been.
    Aims,
}

#[derive(Default)]
pub struct Denials(HashMap<(List, String), Vec<Denial>>);

impl Denials {
    pub fn add(&mut self, list: List, policy: &str, denial: &Denial) {
        let kept = self.0.entry((list, policy.to_owned())).or_default();
        *kept = latest([denial].into_iter().chain(&*kept));
    }

    /// What a policy's status should have in `list`, given what it does.
    pub fn of(&self, list: List, policy: &Policy, listed: &[Denial], now: Timestamp) -> Vec<Denial> {
        let all = self.0.get(&(list, policy.name.clone())).into_iter().flatten().chain(listed);
        latest(all.filter(|denial| policy.since <= denial.time.0 && now < KEPT_FOR.after(denial.time.0)))
    }
}

/// One for each identity, so that a flood from one does not hide the others, and namespaces take turns, since a tenant
/// can make identities. A read that was served, and is reported late, is not hidden by what was refused since.
fn latest<'a>(denials: impl Iterator<Item = &'a Denial>) -> Vec<Denial> {
    let mut denials: Vec<_> = denials.collect();
    denials.sort_by_key(|denial| (denial.topic(), Reverse(denial.time.0)));
    denials.dedup_by_key(|denial| denial.topic());
    denials.sort_by_key(|denial| Reverse(denial.time.0));
    let turn = |index: usize| {
        let home = home_of(&denials[index].identity);
        denials[..index].iter().filter(|later| home.is_some() && home_of(&later.identity) == home).count()
    };
    let mut kept = Vec::from_iter(0..denials.len());
    kept.sort_by_cached_key(|&index| turn(index));
    kept.truncate(KEPT);
    kept.sort_unstable();
    kept.into_iter().map(|index| denials[index].clone()).collect()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;
    use crate::domain::Mode;

    #[test]
    fn a_flood_from_one_identity_or_one_namespace_hides_no_other_and_a_week_clears_all() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let denial = |identity: &str, second| Denial {
            time: Time(at(second)),
            identity: identity.into(),
            door: Default::default(),
            mode: Mode::Audit,
            cause: None,
            message: String::new(),
        };
        let mut denials = Denials::default();
        let policy = Policy { name: "p".into(), ..Policy::default() };
        (2..100).for_each(|second| denials.add(List::Denials, "p", &denial("loud", second)));
        let listed = denials.of(List::Denials, &policy, &[denial("quiet", 1)], at(100));
        assert_eq!(listed, [denial("loud", 99), denial("quiet", 1)]);

        let account = |second| denial(&format!("system:serviceaccount:shop:{second}"), second);
        (10..100).for_each(|second| denials.add(List::Denials, "p", &account(second)));
        let listed = denials.of(List::Denials, &policy, &listed, at(100));
        assert_eq!((listed.len(), &listed[KEPT - 2..]), (KEPT, &[account(92), denial("quiet", 1)][..]));
        assert_eq!(denials.of(List::Denials, &policy, &[], KEPT_FOR.after(at(100))), []);
    }
}
