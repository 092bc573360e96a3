//! How many new objects an agent meets in ordinary life.

use serde::{Deserialize, Serialize};

use super::{DAY, Seconds, novelty::WHOLE};

const DAYS: usize = 15;

/// New objects, in the units of a novelty's weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Day {
    total: u16,
    busiest_hour: u16,
}

/// The last days on which new objects were allowed, counted from the first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    start: Seconds,
    days: Vec<Day>,
}

/// What is ordinary for an agent, in new objects.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usual {
    pub per_day: f32,
    pub per_burst: f32,
}

impl Pace {
    fn today(&self, now: Seconds) -> usize {
        (now.saturating_sub(self.start) / DAY) as usize
    }

    /// Leaves out today, which is being judged, and the busiest day, on which the agent first met its habits.
    ///
    /// That may take two days, so once there are enough of them a usual burst is one that has come three times.
    pub fn usual(&self, now: Seconds) -> Usual {
        let today = self.today(now);
        let past = today.saturating_sub(DAYS - 1)..today;
        let (mut sum, mut most, mut bursts) = (0, 0, [0; 3]);
        for day in self.days.iter().take(past.end).skip(past.start) {
            sum += u32::from(day.total);
            most = most.max(u32::from(day.total));
            bursts[2] = bursts[2].max(day.busiest_hour);
            bursts.sort_by_key(|&burst| std::cmp::Reverse(burst));
        }
        Usual {
            per_day: (sum - most) as f32 / (past.len().max(2) - 1) as f32 / f32::from(WHOLE),
            per_burst: f32::from(bursts[if past.len() < 4 { 1 } else { 2 }]) / f32::from(WHOLE),
        }
    }

    /// Counts an allowed new object, which brings the last hour's to `burst`.
    ///
    /// Once learning is over, a day counts as little more than usual, so that a sweep cannot raise its own bar.
    pub fn count(&mut self, now: Seconds, weight: u8, burst: u16, learning: bool) {
        if self.days.is_empty() {
            self.start = now;
        }
        let usual = self.usual(now);
        let ceiling = |usual: f32| if learning { u16::MAX } else { ((1.5 * usual + 0.25) * f32::from(WHOLE)) as u16 };
        let past = self.today(now).saturating_sub(DAYS - 1);
        self.days.drain(..past.min(self.days.len()));
        self.start += past as Seconds * DAY;
        let today = self.today(now);
        self.days.resize(self.days.len().max(today + 1), Day::default());
        let day = &mut self.days[today];
        let most = ceiling(usual.per_day);
        day.total = day.total.max(day.total.saturating_add(weight.into()).min(most));
        day.busiest_hour = day.busiest_hour.max(burst.min(ceiling(usual.per_burst)));
    }

    /// Whether stored bytes decoded to a pace that this code could have written.
    pub fn is_sound(&self) -> bool {
        self.days.len() <= DAYS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(days: &[u16], learning: bool) -> Usual {
        let mut pace = Pace::default();
        for (day, &objects) in (0..).zip(days) {
            (1..=objects).for_each(|count| pace.count(day * DAY, WHOLE, count * u16::from(WHOLE), learning));
        }
        pace.usual(days.len() as Seconds * DAY)
    }

    #[test]
    fn one_busy_day_is_not_a_pace() {
        let usual = after(&[40, 0, 0], true);
        assert_eq!((usual.per_day, usual.per_burst), (0.0, 0.0));
        let usual = after(&[40, 10, 20], true);
        assert_eq!((usual.per_day, usual.per_burst), (15.0, 20.0));
    }

    #[test]
    fn two_days_of_meeting_ones_habits_leave_no_lasting_allowance() {
        assert_eq!(after(&[40, 20, 0, 0], true).per_burst, 0.0);
        assert_eq!(after(&[40, 20, 0, 20], true).per_burst, 20.0);
    }

    #[test]
    fn after_learning_the_pace_rises_slowly() {
        assert!(after(&[8; 7], false).per_day < 2.0);
        assert!(after(&[8; 90], false).per_day > 6.0);
    }
}
