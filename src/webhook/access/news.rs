//! What decisions leave behind beside the history. Every replica hears every note, and so keeps the same.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    denials::{Denials, List},
    doors::Doors,
    marks::{Mark, Marks},
};
use crate::{
    access::knowledge::{Recent, Scored},
    api::{Denial, Door},
    cluster::Docket,
    domain::Period,
    engine::Observation,
};

/// Activity is counted for this many namespaces, and in each for this many agents.
const COUNTED: usize = 4096;

/// One thing that a replica tells the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Note {
    /// What the history records.
    Observed(Observation),
    /// What the classifier was shown, in case somebody rules on it.
    Scored(Scored),
    /// An entry for a list in the status of the policy with this name.
    Listed(List, String, Denial),
    /// In this namespace, this agent asked for protected data, and whether it was denied.
    Asked(String, Mark, bool),
    /// A door was called, with events that were this late.
    Heard(Door, Option<Period>, Timestamp),
    /// Something was seen that should be known again.
    Marked(Mark, Timestamp),
}

/// The requests for protected data in one namespace.
#[derive(Debug, Default)]
pub struct Activity {
    /// How many there were.
    pub requests: u32,
    /// How many were denied, or would have been.
    pub denials: u32,
    /// Who made them.
    pub agents: HashSet<Mark>,
}

/// What the notes add up to.
#[derive(Default)]
pub struct News {
    /// For the policies' status.
    pub denials: Denials,
    /// The denials that wait for a ruling.
    pub docket: Docket,
    /// The doors that were heard from.
    pub doors: Doors,
    /// By namespace, since it was last taken.
    pub activity: HashMap<String, Activity>,
    /// For the knowledge base.
    pub scored: Recent,
    pub(super) marks: Marks,
}

impl News {
    /// Takes in a note. Observations are the history's.
    pub(super) fn add(&mut self, note: &Note) {
        match note {
            Note::Observed(_) => {}
            Note::Scored(scored) => self.scored.note(scored.clone()),
            Note::Listed(list, policy, denial) => {
                self.denials.add(*list, policy, denial);
                if *list == List::Denials {
                    self.docket.add(policy, denial);
                }
            }
            Note::Heard(door, lag, at) => _ = self.doors.hear(*door, *lag, *at),
            Note::Marked(mark, at) => self.marks.insert(*mark, *at),
            Note::Asked(namespace, agent, denied) => {
                if self.activity.len() < COUNTED && !self.activity.contains_key(namespace) {
                    self.activity.insert(namespace.clone(), Activity::default());
                }
                let Some(activity) = self.activity.get_mut(namespace) else { return };
                activity.requests = activity.requests.saturating_add(1);
                activity.denials = activity.denials.saturating_add((*denied).into());
                if activity.agents.len() < COUNTED {
                    activity.agents.insert(*agent);
                }
            }
        }
    }
}
