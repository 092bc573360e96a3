//! Status conditions whose transition time moves only on a transition.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

/// A time as the API stores it, so that a status compares equal to its stored copy.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Makes the conditions of one status update.
pub struct Conditions<'a> {
    /// The conditions that the object has.
    pub previous: &'a [Condition],
    /// The generation that the update describes.
    pub generation: Option<i64>,
    /// The time, in whole seconds.
    pub now: Timestamp,
}

impl Conditions<'_> {
    /// The condition `kind`, which is `Unknown` where `holds` is `None`.
    pub fn make(&self, kind: &str, holds: Option<bool>, reason: &str, message: impl Into<String>) -> Condition {
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let unchanged = self.previous.iter().find(|it| it.type_ == kind && it.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: self.generation,
            last_transition_time: unchanged.map_or(Time(self.now), |it| it.last_transition_time.clone()),
        }
    }
}
