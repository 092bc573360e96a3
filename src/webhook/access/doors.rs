//! Which doors the cluster really has. The operator reads its own Secret twice a minute, so none is ever quiet.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{api::Door, domain::Period};

/// Lag is shown rounded up to one of these, so that status is not rewritten with each batch.
const LAGS: [Period; 6] = [
    Period::seconds(10),
    Period::minutes(1),
    Period::minutes(5),
    Period::minutes(15),
    Period::hours(1),
    Period::hours(24),
];
const LAG_SHOWN_FOR: Period = Period::minutes(5);
/// The other replicas are told this often that a door is still there.
const RETOLD_AFTER: Period = Period::seconds(10);

#[derive(Default)]
pub struct Doors {
    heard: BTreeMap<Door, Timestamp>,
    /// The worst recent lag, and when it was seen.
    lag: Option<(Period, Timestamp)>,
}

impl Doors {
    /// Notes a call at `door`, and tells whether the other replicas should hear of it.
    pub fn hear(&mut self, door: Door, lag: Option<Period>, now: Timestamp) -> bool {
        let shown = self.lag;
        let in_days = |lag: Period| Period::hours(24).times(lag.duration().as_secs().div_ceil(86_400) as u32);
        if let Some(lag) = lag.map(|lag| LAGS.into_iter().find(|&step| lag <= step).unwrap_or(in_days(lag)))
            && shown.is_none_or(|(worst, at)| lag >= worst || LAG_SHOWN_FOR.after(at) < now)
        {
            self.lag = Some((lag, now));
        }
        let due = self.heard.get(&door).is_none_or(|&at| RETOLD_AFTER.after(at) <= now);
        if due {
            self.heard.insert(door, now);
        }
        due || self.lag.map(|it| it.0) != shown.map(|it| it.0)
    }

    pub fn is_open(&self, door: Door, now: Timestamp) -> bool {
        // A cloud's export comes in batches, minutes apart.
        let patience = Period::minutes(if door == Door::Audit { 15 } else { 2 });
        door == Door::Admission || self.heard.get(&door).is_some_and(|&at| now < patience.after(at))
    }

    pub fn open(&self, now: Timestamp) -> Vec<Door> {
        [Door::Admission, Door::Authorizer, Door::Audit].into_iter().filter(|&door| self.is_open(door, now)).collect()
    }

    pub fn lag(&self, now: Timestamp) -> Option<Period> {
        self.lag.filter(|_| self.is_open(Door::Audit, now)).map(|(lag, _)| lag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_lag_is_shown_for_a_while_and_a_silent_door_closes() {
        let (mut doors, at) = (Doors::default(), |minute: i64| Timestamp::from_second(60 * minute).unwrap());
        for (minute, lag, shown) in [(0, 3, "10s"), (1, 100, "5m"), (4, 3, "5m"), (7, 3, "10s"), (8, 90_000, "48h")] {
            doors.hear(Door::Audit, Some(Period::seconds(lag)), at(minute));
            assert_eq!(doors.lag(at(minute)).unwrap().to_string(), shown);
        }
        assert_eq!(doors.open(at(22)), [Door::Admission, Door::Audit]);
        assert_eq!((doors.open(at(23)), doors.lag(at(23))), (vec![Door::Admission], None));
    }
}
