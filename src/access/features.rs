//! What the classifier is shown. In every feature, more is riskier.

use std::collections::BTreeSet;

use super::{
    DAY, HOUR, Seconds,
    conduct::Conduct,
    decayed,
    novelty::{Fate, Novelty},
};
use crate::domain::{Sensitivity, TrustState};

const WEEK: Seconds = 7 * DAY;

/// An agent's usual burst, and its usual day, count as this many objects at most.
const ORDINARY: f32 = 4.0;

/// The number of features.
pub const FEATURES: usize = 18;

/// One row of the classifier's input.
pub type Row = [f32; FEATURES];

/// What bears on a request beside the agent's history.
#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    /// The trust of the calling pod.
    pub trust: Option<TrustState>,
    /// The highest sensitivity among the classed objects that are new.
    pub sensitivity: Option<Sensitivity>,
}

/// What a group of features is about. Each can be given as a reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concern {
    Burst,
    Accumulation,
    Namespaces,
    Lists,
    ClusterWide,
    Attempts,
    Decoy,
    Trust,
    Sensitivity,
}

impl Concern {
    pub const ALL: [Self; 9] = [
        Self::Burst,
        Self::Accumulation,
        Self::Namespaces,
        Self::Lists,
        Self::ClusterWide,
        Self::Attempts,
        Self::Decoy,
        Self::Trust,
        Self::Sensitivity,
    ];
}

/// The features in the order of a row. Those without a concern describe the agent, and are no reason by themselves.
pub const COLUMNS: [(&str, Option<Concern>); FEATURES] = [
    ("new_seconds_for_breadth", Some(Concern::Burst)),
    ("new_minutes", Some(Concern::Burst)),
    ("new_hour", Some(Concern::Burst)),
    ("new_day", Some(Concern::Accumulation)),
    ("new_week", Some(Concern::Accumulation)),
    ("unshared_week", Some(Concern::Accumulation)),
    ("foreign_objects_day", Some(Concern::Namespaces)),
    ("foreign_namespaces_hour", Some(Concern::Namespaces)),
    ("foreign_namespaces_week", Some(Concern::Namespaces)),
    ("lists_day", Some(Concern::Lists)),
    ("cluster_wide", Some(Concern::ClusterWide)),
    ("attempts_day", Some(Concern::Attempts)),
    ("decoy", Some(Concern::Decoy)),
    ("distrust", Some(Concern::Trust)),
    ("sensitivity", Some(Concern::Sensitivity)),
    ("machine", None),
    ("days_known", None),
    ("narrowness", None),
];

/// The features of one request, and the facts behind them.
#[derive(Debug)]
pub struct Evidence {
    pub(super) row: Row,
    /// The agent's novelties, with those of this request.
    novelties: Vec<Novelty>,
    now: Seconds,
    usual_per_day: f32,
    trust: Option<TrustState>,
}

impl Evidence {
    pub(super) fn gather(
        conduct: &Conduct,
        asked: &[Novelty],
        now: Seconds,
        cluster_wide: bool,
        person: bool,
        circumstances: Circumstances,
    ) -> Self {
        let mut novelties = conduct.novelties.clone();
        asked.iter().for_each(|&novelty| _ = novelties.note(novelty));
        let mut novelties: Vec<_> = novelties.iter().copied().collect();
        // The latest visit to each foreign namespace comes first.
        novelties.sort_by_key(|it| (it.foreign, std::cmp::Reverse(it.at)));

        let usual = conduct.pace.usual(now);
        let hour_scale = (usual.per_burst / ORDINARY).max(1.0);
        let day_scale = hour_scale.max(usual.per_day / ORDINARY);
        let week_scale = hour_scale.max(usual.per_day);

        let [mut seconds, mut minutes, mut hour, mut day, mut week, mut unshared, mut foreign, mut lists, mut attempts] =
            [0.0; 9];
        let (mut namespaces_hour, mut namespaces_week, mut visited) = (0.0, 0.0, None);
        for it in &novelties {
            let in_day = decayed(it.at, now, DAY / 2);
            if !it.is_departure() {
                attempts += f32::from(it.fate == Fate::Unauthorised) * in_day;
                continue;
            }
            let [in_hour, in_day, in_week] =
                [decayed(it.at, now, HOUR), in_day, decayed(it.at, now, WEEK)].map(|left| left * it.objects());
            seconds += decayed(it.at, now, 30) * it.objects();
            minutes += decayed(it.at, now, HOUR / 12) * it.objects();
            hour += in_hour;
            day += in_day;
            week += in_week;
            unshared += f32::from(!it.shared) * in_week;
            lists += f32::from(it.wide) * in_day;
            foreign += f32::from(it.foreign.is_some()) * in_day;
            if it.foreign != visited {
                visited = it.foreign;
                namespaces_hour += in_hour;
                namespaces_week += in_week;
            }
        }
        let days_known = conduct.known_since.map_or(0, |since| now.saturating_sub(since) / DAY);
        // An agent with no habits has none to depart from, so the first feature and the last are 0 for it.
        let row = [
            if conduct.breadth == 0 {
                0.0
            } else {
                seconds / hour_scale * 5.0 / (f32::from(conduct.breadth.max(2)) + 3.0)
            },
            minutes / hour_scale,
            hour / hour_scale,
            day / day_scale,
            week / week_scale,
            unshared / week_scale,
            foreign / day_scale,
            namespaces_hour / hour_scale,
            namespaces_week / week_scale,
            lists / day_scale,
            f32::from(cluster_wide),
            attempts,
            conduct.baited_at.map_or(0.0, |at| 4.0 * decayed(at, now, DAY)),
            match circumstances.trust {
                Some(TrustState::Untrusted) => 2.0,
                Some(TrustState::Suspect) => 1.0,
                _ => 0.0,
            },
            f32::from(circumstances.sensitivity >= Some(Sensitivity::High)),
            f32::from(!person),
            days_known.min(2) as f32,
            conduct.breadth.checked_ilog2().map_or(0.0, |bits| (8 - bits) as f32),
        ];
        // Quarters keep the last bit of `exp2` out of the verdict, and let equal rows be scored once.
        let row = row.map(|value| (value * 4.0).round() / 4.0);
        Self { row, novelties, now, usual_per_day: usual.per_day, trust: circumstances.trust }
    }

    /// The row with only the features of `concern`, if any of them is raised.
    pub(super) fn only(&self, concern: Concern) -> Option<Row> {
        // Every scored request is for one new object, perhaps in one new namespace.
        let counts = matches!(concern, Concern::Burst | Concern::Accumulation | Concern::Namespaces | Concern::Lists);
        let plain = if counts { 1.0 } else { 0.0 };
        let raised = COLUMNS.iter().zip(self.row).any(|(column, value)| column.1 == Some(concern) && value > plain);
        let kept = |index: usize| COLUMNS[index].1.is_none_or(|it| it == concern);
        raised.then(|| std::array::from_fn(|index| if kept(index) { self.row[index] } else { 0.0 }))
    }

    /// `concern` in words, with the agent as their subject.
    pub(super) fn describe(&self, concern: Concern) -> String {
        let departures = || self.novelties.iter().filter(|it| it.is_departure());
        let lately = |what: &str, found: &mut dyn Iterator<Item = &Novelty>| {
            let (count, first) = found.fold((0, self.now), |(count, first), it| (count + 1, first.min(it.at)));
            let plural = if count == 1 { "" } else { "s" };
            format!("{count} {} within {}", what.replace("(s)", plural), span(self.now - first))
        };
        let within = |window| move |it: &&Novelty| self.now.saturating_sub(it.at) <= window;
        match concern {
            Concern::Burst => {
                format!("asked for {}", lately("unfamiliar object(s)", &mut departures().filter(within(2 * HOUR))))
            }
            Concern::Accumulation => format!(
                "asked for {}, against a usual {:.0} a day",
                lately("unfamiliar object(s)", &mut departures()),
                self.usual_per_day
            ),
            Concern::Namespaces => {
                let mut objects = departures().filter(|it| it.foreign.is_some());
                let namespaces = BTreeSet::from_iter(objects.clone().map(|it| it.foreign)).len();
                let place = if namespaces == 1 { "a namespace".into() } else { format!("{namespaces} namespaces") };
                format!("asked for {}", lately(&format!("object(s) in {place} new to it"), &mut objects))
            }
            Concern::Lists => format!("made {}", lately("unfamiliar list(s)", &mut departures().filter(|it| it.wide))),
            Concern::ClusterWide => "has no habit of reading across the whole cluster".to_owned(),
            Concern::Attempts => {
                let mut attempts = self.novelties.iter().filter(|it| it.fate == Fate::Unauthorised);
                format!("tried {}", lately("forbidden object(s)", &mut attempts))
            }
            Concern::Decoy => "touched a decoy, or was charged with a leak, in the last days".to_owned(),
            Concern::Trust => format!("calls from a pod that is {}", self.trust.unwrap_or(TrustState::Unknown)),
            Concern::Sensitivity => "asks for highly sensitive data".to_owned(),
        }
    }
}

/// A length of time, rounded up to one unit.
fn span(seconds: Seconds) -> String {
    match seconds {
        0..120 => format!("{}s", seconds + 1),
        120..7200 => format!("{}m", seconds.div_ceil(60)),
        7200..172_800 => format!("{}h", seconds.div_ceil(HOUR)),
        _ => format!("{} days", seconds.div_ceil(DAY)),
    }
}
