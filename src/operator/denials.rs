//! The latest denials under each policy, for its status.

use std::{cmp::Reverse, collections::HashMap};

use jiff::Timestamp;

use crate::{api::Denial, domain::Period};

const KEPT: usize = 10;
const KEPT_FOR: Period = Period::hours(7 * 24);

#[derive(Default)]
pub struct Denials(HashMap<String, Vec<Denial>>);

impl Denials {
    /// Takes in denials, each with its policy's name.
    pub fn extend(&mut self, denials: impl IntoIterator<Item = (String, Denial)>) {
        for (policy, denial) in denials {
            let kept = self.0.entry(policy).or_default();
            *kept = latest([denial].iter().chain(&*kept));
        }
    }

    /// What a policy's status should list, given what it does.
    pub fn of(&self, policy: &str, listed: &[Denial], now: Timestamp) -> Vec<Denial> {
        let all = self.0.get(policy).into_iter().flatten().chain(listed);
        latest(all.filter(|denial| now < KEPT_FOR.after(denial.time.0)))
    }
}

/// One for each identity, so that a flood from one does not hide the others.
fn latest<'a>(denials: impl Iterator<Item = &'a Denial>) -> Vec<Denial> {
    let mut denials: Vec<_> = denials.collect();
    denials.sort_by_key(|denial| (&denial.identity, Reverse(denial.time.0)));
    denials.dedup_by_key(|denial| &denial.identity);
    denials.sort_by_key(|denial| Reverse(denial.time.0));
    denials.into_iter().take(KEPT).cloned().collect()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;
    use crate::domain::Mode;

    #[test]
    fn a_flood_from_one_identity_hides_no_other_and_a_week_clears_all() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let denial = |identity: &str, second| Denial {
            time: Time(at(second)),
            identity: identity.into(),
            mode: Mode::Audit,
            message: String::new(),
        };
        let mut denials = Denials::default();
        denials.extend((2..100).map(|second| ("p".into(), denial("loud", second))));
        assert_eq!(denials.of("p", &[denial("quiet", 1)], at(100)), [denial("loud", 99), denial("quiet", 1)]);
        assert_eq!(denials.of("p", &[], KEPT_FOR.after(at(100))), []);
    }
}
