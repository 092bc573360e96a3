//! One tenant's endless workloads beside another's few.

use super::*;
use crate::{
    cluster::{PodView, protocol::Log},
    domain::{TrustPolicy, Workload},
    operator::trust::member::Member,
    trust::Sampler,
};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Gathers enough lines of a new workload, and returns its stream.
fn begin(lessons: &mut Lessons, namespace: &str, second: i64) -> Arc<Stream> {
    let workload = Workload { namespace: namespace.into(), kind: "Deployment".into(), name: second.to_string() };
    let stream = Arc::new(Stream { workload, container: "main".into(), image: "app".into(), launch: None });
    let (member, log) = (Member::Pod(PodView::default().into()), Log::Container(String::new()));
    let target = Target { member, log, stream, policy: TrustPolicy::default(), model: None, teaches: true };
    let mut sampler = Sampler::default();
    (0..MIN_EVENTS).for_each(|_| sampler.push(b"heartbeat"));
    lessons.gather(&target, sampler.take(), at(second));
    target.stream
}

#[test]
fn a_tenant_with_endless_workloads_fills_only_its_own_share_of_the_room() {
    let mut lessons = Lessons { room: 64 << 10, ..Lessons::default() };
    let flood: Vec<_> = (0..100).map(|second| begin(&mut lessons, "flood", second)).collect();
    let late: Vec<_> = (100..105).map(|second| begin(&mut lessons, "late", second)).collect();
    (105..200).for_each(|second| _ = begin(&mut lessons, "flood", second));

    assert!(lessons.gatherings.values().map(|it| it.corpus.bytes()).sum::<usize>() <= lessons.room);
    assert!(late.iter().chain(&flood[..5]).all(|stream| lessons.progress(stream, at(200)).is_some()));
}

#[test]
fn namespaces_take_turns_at_training() {
    let mut lessons = Lessons::default();
    (0..50).for_each(|second| _ = begin(&mut lessons, "flood", second));
    (50..52).for_each(|second| _ = begin(&mut lessons, "late", second));
    let order = [0, 1, 2, 3, 4].map(|second| lessons.next(at(86_400 + second)).unwrap().0.workload.namespace.clone());
    assert_eq!(order, ["flood", "late", "flood", "late", "flood"]);
}
