//! One request held against the history: which of its objects are habits, and how new the others are.

use super::{
    Classifier, HOUR, Seconds,
    conduct::{Conduct, OCCASION_HOURS},
    features::{Circumstances, Evidence},
    history::History,
    key::Key,
    novelty::{Fate, Novelty, WHOLE},
    observation::{Familiarity, Observation, Outcome, Sighting},
    seconds,
    subject::workload_subject,
};
use crate::domain::{AccessRequest, Agent, Answer, DataObject, Verb, Workload};

/// The weight of the next name of a generated Secret that the agent uses.
const SUCCESSOR: u8 = 1;

/// The weight of an object that does not exist. `kubectl apply` and Helm look before they create.
const MISSING: u8 = 3;

/// The weight of changing a workload in a familiar namespace, which a rollout does to many at once.
const REDEPLOY: u8 = 3;

/// The weight of all that a pod holds, to someone who enters it.
const ENTRY: usize = 3 * WHOLE as usize;

/// The weight of the ServiceAccount of a pod that is new for its data too.
const PASSENGER: u8 = 1;

/// How a request stands with one subject's history.
pub struct Appraisal<'a> {
    history: &'a History,
    conduct: Option<&'a Conduct>,
    subject: &'a str,
    key: Key,
    verb: Verb,
    now: Seconds,
    sightings: Vec<(&'a DataObject, Sighting)>,
}

impl<'a> Appraisal<'a> {
    /// Appraises the protected `objects` of `request` as those of `subject`.
    pub fn new(
        history: &'a History,
        subject: &'a str,
        request: &AccessRequest,
        objects: &[&'a DataObject],
        answer: Answer,
    ) -> Self {
        Self::holding(history, subject, request, objects, answer, &[])
    }

    /// As [`new`](Self::new), where the request's workload is known to hold `held`, whatever its record says.
    pub fn holding(
        history: &'a History,
        subject: &'a str,
        request: &AccessRequest,
        objects: &[&'a DataObject],
        answer: Answer,
        held: &[DataObject],
    ) -> Self {
        let (key, now, verb) = (Key::subject(subject), seconds(request.at), request.verb);
        let mut this = Self { history, conduct: history.conduct(key), subject, key, verb, now, sightings: Vec::new() };
        let workload = request.workload.as_ref().filter(|_| matches!(verb, Verb::Mount | Verb::Enter));
        let own = workload.map(|it| Key::subject(&workload_subject(it)));
        let record = own.and_then(|own| history.conduct(own));
        for &object in objects {
            let mut sighting = this.sight(object, answer);
            if let Familiarity::New(novelty) = &mut sighting.familiarity {
                sighting.held = record.is_some_and(|own| own.habits.has(novelty.key, now))
                    || held.contains(object) && (verb == Verb::Enter || !history.doubts(novelty.key, now));
                // A pod's ServiceAccount comes after its data, and is no second thing to get used to.
                let rides = object.kind.is_identity() && objects.len() > 1;
                match workload.filter(|_| sighting.held) {
                    Some(_) if rides || own == Some(key) => continue,
                    Some(workload) if verb == Verb::Mount => {
                        sighting = this.redeploy(workload, *novelty, sighting.namespace)
                    }
                    None if rides && this.novelties().next().is_some() => novelty.weight = PASSENGER,
                    _ => {}
                }
            }
            this.sightings.push((object, sighting));
        }
        if verb == Verb::Enter {
            this.share_entry();
        }
        this
    }

    /// Whoever enters a pod does not choose what it holds.
    fn share_entry(&mut self) {
        let held = self.sightings.iter().filter(|(_, sighting)| sighting.held).count();
        let share = (ENTRY / held.max(1)).clamp(1, WHOLE.into()) as u8;
        for (_, sighting) in self.sightings.iter_mut().filter(|(_, sighting)| sighting.held) {
            if let Familiarity::New(novelty) = &mut sighting.familiarity {
                novelty.weight = novelty.weight.min(share);
            }
        }
    }

    /// However much a workload holds, changing it is one thing, and gives no habit of its data.
    fn redeploy(&self, workload: &Workload, held: Novelty, namespace: Key) -> Sighting {
        let (key, weight) = (Key::redeploy(workload), if held.foreign.is_some() { WHOLE } else { REDEPLOY });
        let novelty = Novelty { key, weight, lineage: None, shared: self.history.is_shared(key, self.now), ..held };
        let familiarity = if self.has(key) { Familiarity::Habit(key) } else { Familiarity::New(novelty) };
        Sighting { familiarity, namespace, family: None, lineage: None, held: true }
    }

    fn has(&self, key: Key) -> bool {
        self.conduct.is_some_and(|conduct| conduct.habits.has(key, self.now))
    }

    fn sight(&self, object: &DataObject, answer: Answer) -> Sighting {
        let (key, namespace, family) = (Key::object(object, self.verb), Key::namespace(object), Key::family(object));
        let lineage = Key::lineage(object);
        let sighting = |familiarity| Sighting { familiarity, namespace, family, lineage, held: false };
        if let Some(habit) = std::iter::once(key).chain(Key::covering(object)).find(|&key| self.has(key)) {
            return sighting(Familiarity::Habit(habit));
        }
        let earlier = self.conduct.and_then(|conduct| conduct.novelties.get(key));
        let refused = earlier.is_some_and(|it| it.fate == Fate::Refused);
        if !refused && self.conduct.zip(family).is_some_and(|(conduct, family)| conduct.rotates(family, self.now)) {
            return sighting(Familiarity::Rotated(key));
        }
        let succeeds = match earlier {
            Some(earlier) => earlier.weight == SUCCESSOR,
            None => lineage.is_some_and(|lineage| self.awaits_successor(lineage)),
        };
        let home = Agent::service_account_of(self.subject).map(|(namespace, _)| namespace);
        let familiar = self.has(namespace) || home.is_some() && home == object.namespace.as_deref();
        sighting(Familiarity::New(Novelty {
            key,
            foreign: (!familiar).then(|| namespace.short()),
            lineage: lineage.map(Key::short),
            at: self.now,
            weight: match answer {
                _ if succeeds => SUCCESSOR,
                Answer::Missing => MISSING,
                Answer::Served | Answer::Forbidden => WHOLE,
            },
            shared: self.history.is_shared(key, self.now) || self.has(Key::listing(object)),
            wide: object.is_wide(),
            fate: if answer == Answer::Forbidden { Fate::Unauthorised } else { Fate::Allowed },
        }))
    }

    /// A generated name is replaced by one other at a time; many at once are a sweep.
    fn awaits_successor(&self, lineage: Key) -> bool {
        let earlier = self.conduct.into_iter().flat_map(|conduct| conduct.novelties.iter());
        let mut others = earlier.filter(|it| it.is_departure()).chain(self.novelties());
        self.has(lineage)
            && !others.any(|it| it.lineage == Some(lineage.short()) && self.now.saturating_sub(it.at) < HOUR)
    }

    fn new_ones(&self) -> impl Iterator<Item = (&'a DataObject, &Novelty)> {
        self.sightings.iter().filter_map(|(object, sighting)| match &sighting.familiarity {
            Familiarity::New(novelty) => Some((*object, novelty)),
            _ => None,
        })
    }

    fn novelties(&self) -> impl Iterator<Item = &Novelty> {
        self.new_ones().map(|(_, novelty)| novelty)
    }

    fn is_person(&self) -> bool {
        !self.subject.starts_with("system:") && !self.subject.starts_with("workload:")
    }

    /// The objects that are not habits.
    pub fn new_objects(&self) -> impl Iterator<Item = &'a DataObject> {
        self.new_ones().map(|(object, _)| object)
    }

    /// Whether the subject was ever allowed anything: (6).
    pub fn is_known(&self) -> bool {
        self.conduct.is_some_and(|conduct| conduct.known_since.is_some())
    }

    /// What is left of the risk of the subject's recent requests, short of a denial.
    pub fn lingering_risk(&self) -> u8 {
        self.conduct.map_or(0, |conduct| conduct.lingering_risk(self.now).round() as u8).min(Classifier::DENY_FROM - 1)
    }

    /// What the classifier is shown.
    pub fn evidence(&self, circumstances: Circumstances) -> Evidence {
        let blank = Conduct::default();
        let cluster_wide = self.new_objects().any(|it| it.namespace.is_none() && it.name.is_none());
        let asked: Vec<_> = self.novelties().copied().collect();
        // A workload that held leaked data must be free to get its replacement.
        let is_workload = self.subject.starts_with("workload:");
        let blameless = self.conduct.filter(|it| is_workload && it.baited_at.is_some()).map(Conduct::blameless);
        let conduct = blameless.as_ref().or(self.conduct).unwrap_or(&blank);
        Evidence::gather(conduct, &asked, self.now, cluster_wide, self.is_person(), circumstances)
    }

    /// What to remember if the request ends in `outcome`: nothing, for habits that were used a moment ago.
    pub fn observation(&self, outcome: Outcome, risk: Option<u8>) -> Option<Observation> {
        let fresh = |key| {
            let habit = self.conduct.and_then(|conduct| conduct.habits.get(key, self.now));
            habit.is_some_and(|habit| habit.idle_hours(self.now) < OCCASION_HOURS)
        };
        let sightings: Vec<_> = (self.sightings.iter().map(|&(_, sighting)| sighting))
            .filter(|sighting| !matches!(sighting.familiarity, Familiarity::Habit(key) if fresh(key)))
            .collect();
        (!sightings.is_empty() || outcome == Outcome::Baited).then(|| Observation {
            subject: self.key,
            home: Key::home(self.subject),
            person: self.is_person(),
            at: self.now,
            verb: self.verb,
            outcome,
            risk,
            sightings,
        })
    }
}
