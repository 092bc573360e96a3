//! Publishes Kubernetes Events, at a rate that a flood of denials or alarms cannot raise.

use std::{
    collections::HashMap,
    sync::LazyLock,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube_runtime::events::{Event, Recorder};
use parking_lot::Mutex;
use prometheus::IntCounter;

use super::{metric, names};

/// For one reason on one object, so that a noisy one cannot use up what all share.
const EACH: Rate = Rate { burst: 20, then_every: Duration::from_secs(60) };
/// For one namespace, so that one tenant cannot either.
const NAMESPACE: Rate = Rate { burst: 50, then_every: Duration::from_secs(5) };
const ALL: Rate = Rate { burst: 200, then_every: Duration::from_secs(1) };
/// The API server refuses an Event with a longer note.
const NOTE_LIMIT: usize = 1024;

static LIMITER: LazyLock<Mutex<Limiter>> = LazyLock::new(Mutex::default);
static DROPPED: LazyLock<IntCounter> =
    LazyLock::new(|| metric(IntCounter::new("wardkeep_events_dropped_total", "Events that the rate limit held back")));

/// A source of Events. All in a process share one limit.
pub struct Events(Recorder);

impl Events {
    /// Publishes through `client`.
    pub fn new(client: &Client) -> Self {
        LazyLock::force(&DROPPED);
        Self(Recorder::new(client.clone(), names::WARDKEEP.into()))
    }

    /// Publishes `event` if the limit allows. It is never tried again: the status and the decision log are the record.
    pub async fn publish(&self, mut event: Event, about: &ObjectReference) {
        let topic = format!("{:?}", (&about.kind, &about.namespace, &about.name, &event.reason));
        if !LIMITER.lock().admits(about.namespace.clone(), topic, Instant::now()) {
            return DROPPED.inc();
        }
        event.note.iter_mut().for_each(|note| note.truncate(note.floor_char_boundary(NOTE_LIMIT)));
        if let Err(error) = self.0.publish(&event, about).await {
            tracing::warn!(%error, "cannot publish an Event");
        }
    }
}

/// A token bucket, whose whole state is the time at which it will be full again.
struct Rate {
    burst: u32,
    then_every: Duration,
}

impl Rate {
    /// When the bucket is full again after one more token is taken, if it has one.
    fn take(&self, full_at: Option<Instant>, now: Instant) -> Option<Instant> {
        let next = full_at.map_or(now, |it| it.max(now)) + self.then_every;
        (next <= now + self.then_every * self.burst).then_some(next)
    }
}

#[derive(Default)]
struct Limiter {
    all: Option<Instant>,
    namespaces: HashMap<Option<String>, Instant>,
    each: HashMap<String, Instant>,
}

impl Limiter {
    fn admits(&mut self, namespace: Option<String>, topic: String, now: Instant) -> bool {
        let taken = EACH.take(self.each.get(&topic).copied(), now).zip(ALL.take(self.all, now));
        let taken = taken.zip(NAMESPACE.take(self.namespaces.get(&namespace).copied(), now));
        let Some(((each, all), own)) = taken else { return false };
        self.namespaces.retain(|_, full_at| now < *full_at);
        self.namespaces.insert(namespace, own);
        self.each.retain(|_, full_at| now < *full_at);
        self.each.insert(topic, each);
        self.all = Some(all);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of a hundred Events a second are admitted in ten minutes.
    fn flood(limiter: &mut Limiter, start: Instant, about: impl Fn(u32) -> [u32; 2]) -> usize {
        let admitted = |&number: &u32| {
            let [namespace, topic] = about(number).map(|it| it.to_string());
            limiter.admits(Some(namespace), topic, start + Duration::from_millis(10) * number)
        };
        (0..60_000).filter(admitted).count()
    }

    #[test]
    fn a_flood_about_one_object_or_one_namespace_silences_no_other() {
        for (objects, admitted, neighbour) in [(1, 20 + 9, "0"), (u32::MAX, 50 + 119, "1")] {
            let (mut limiter, start) = (Limiter::default(), Instant::now());
            assert_eq!(flood(&mut limiter, start, |it| [0, it % objects]), admitted);
            assert!(limiter.admits(Some(neighbour.into()), "quiet".into(), start + Duration::from_millis(599_995)));
        }
    }

    #[test]
    fn a_flood_about_many_objects_is_bounded_in_events_and_in_memory() {
        let mut limiter = Limiter::default();
        assert_eq!(flood(&mut limiter, Instant::now(), |it| [it, it]), 200 + 599);
        assert!(limiter.each.len() <= 61 && limiter.namespaces.len() <= 6);
    }
}
