//! A namespace's life, at the default horizon, on synthetic readings.

use jiff::SignedDuration;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::{history::KEPT_STEPS, *};
use crate::domain::{Period, Query};

const STEP: i64 = 30;

#[derive(Default)]
struct Namespace {
    watch: Watch,
    policy: ForecastPolicy,
    now: Timestamp,
    writes: usize,
}

impl Namespace {
    /// With `steps` of `reading` behind it.
    fn after(steps: usize, reading: &Reading) -> Self {
        let mut namespace = Self::default();
        namespace.pass(0, reading.clone());
        namespace.steps(steps, reading);
        namespace
    }

    fn pass(&mut self, seconds: i64, reading: Reading) -> (RiskState, i32) {
        self.now += SignedDuration::from_secs(seconds);
        self.watch.observe(&self.policy, reading, self.now);
        if self.watch.is_stale() {
            self.watch.assess(&self.policy).unwrap();
        }
        if self.watch.is_worth_storing() {
            self.watch.mark_stored();
            self.writes += 1;
        }
        (self.watch.outlook.state, self.watch.outlook.probability.unwrap_or(-1))
    }

    fn steps(&mut self, count: usize, reading: &Reading) -> (RiskState, i32) {
        (0..count).map(|_| self.pass(STEP, reading.clone())).reduce(|_, last| last).unwrap()
    }
}

fn quiet() -> Reading {
    Reading::default()
}

fn breach() -> Reading {
    Reading { requests: 1, denials: 1, low_trust_pods: 1, ..quiet() }
}

fn with(value: f64, reading: Reading) -> Reading {
    Reading { queries: vec![value], ..reading }
}

/// A query that makes a step risky by itself, and has been at `usual` for thirty steps.
fn queried(unsafe_above: Option<f64>, usual: f64) -> Namespace {
    let mut namespace = Namespace::default();
    namespace.policy.queries = vec![query(6, unsafe_above)];
    namespace.steps(31, &with(usual, quiet()));
    namespace
}

fn query(weight: i32, unsafe_above: Option<f64>) -> Query {
    Query { name: "ids".into(), query: "alerts".into(), weight, unsafe_above }
}

#[test]
fn too_little_history_gives_unknown_whatever_happens() {
    let mut namespace = Namespace::after(18, &quiet());
    assert_eq!((namespace.pass(STEP, breach()), namespace.writes), ((RiskState::Unknown, -1), 0));
    assert_eq!(namespace.pass(STEP, breach()).0, RiskState::Risky);
}

#[test]
fn a_quiet_constant_or_steadily_busy_namespace_is_safe_and_writes_once() {
    let busy = Reading { requests: 900, agents: (0..40).collect(), restarts: 2, exposure: 77.0, ..quiet() };
    for reading in [quiet(), busy.clone(), Reading { denials: 5, ..busy }] {
        let mut namespace = Namespace::after(20, &reading);
        assert!(namespace.watch.outlook.probability <= Some(5));
        assert_eq!((namespace.steps(100, &reading), namespace.writes), ((RiskState::Safe, 0), 1));
    }
    let (mut namespace, mut random) = (Namespace::default(), ChaCha8Rng::seed_from_u64(1));
    let mut noisy = |_| namespace.pass(STEP, Reading { requests: random.random_range(50..150), ..quiet() });
    assert!((0..200).map(&mut noisy).skip(20).all(|it| it == (RiskState::Safe, 0)));
    assert_eq!(namespace.writes, 1);
}

#[test]
fn a_new_habit_is_stored_and_a_crash_loop_is_not_written_out_each_time() {
    let mut namespace = Namespace::after(20, &quiet());
    namespace.steps(130, &Reading { requests: 500, ..quiet() });
    assert!(Watch::load(&namespace.watch.save()).unwrap().stored_limits[0] > 500.0 && namespace.writes == 2);

    let mut namespace = Namespace::default();
    (0..300).for_each(|step| _ = namespace.pass(STEP, Reading { restarts: (step % 10 == 0).into(), ..quiet() }));
    assert!(namespace.writes <= 4, "{}", namespace.writes);
}

#[test]
fn a_first_restart_or_rollout_raises_no_alarm() {
    for reading in [
        Reading { restarts: 3, ..quiet() },
        Reading { requests: 200, agents: (0..9).collect(), restarts: 1, ..quiet() },
    ] {
        let mut namespace = Namespace::after(30, &quiet());
        assert!((0..5).all(|_| namespace.pass(STEP, reading.clone()).0 == RiskState::Safe));
    }
}

#[test]
fn a_breach_shows_within_the_second_and_dies_down_by_itself() {
    let mut namespace = Namespace::after(100, &quiet());
    let (state, untrusted) = namespace.pass(1, Reading { low_trust_pods: 1, ..quiet() });
    assert!(state == RiskState::Safe && untrusted > 0, "{untrusted}");
    let (state, denied) = namespace.pass(1, breach());
    assert!(state == RiskState::Risky && denied >= 80, "{denied}");
    assert!(namespace.watch.outlook.to_string().ends_with(
        "driven by denials, lowTrustPods; likeliest path: denials+lowTrustPods now → denials+lowTrustPods in 30s"
    ));
    assert_eq!(namespace.pass(1, quiet()), (state, denied));

    namespace.steps(4, &breach());
    assert_eq!(namespace.steps(9, &quiet()).0, RiskState::Risky);
    assert_eq!(namespace.steps(1, &quiet()).0, RiskState::Safe);
    assert_eq!(namespace.steps(300, &quiet()), (RiskState::Safe, 0));
    assert!(namespace.writes < 20, "{}", namespace.writes);
}

#[test]
fn it_learns_what_comes_before_a_breach_and_warns_while_still_safe() {
    let (mut namespace, crash) = (Namespace::after(20, &quiet()), Reading { restarts: 1, ..quiet() });
    let mut warnings = Vec::new();
    for calm in [31, 45, 38, 52, 35] {
        warnings.push(namespace.pass(STEP, crash.clone()).0);
        namespace.steps(1, &breach());
        namespace.steps(calm, &quiet());
    }
    assert_eq!((warnings[0], warnings[4]), (RiskState::Safe, RiskState::AtRisk));
    namespace.pass(1, crash);
    let outlook = namespace.watch.outlook.to_string();
    assert!(
        outlook.ends_with("driven by restarts; likeliest path: restarts now → denials+lowTrustPods in 30s"),
        "{outlook}"
    );
}

#[test]
fn a_query_adds_to_the_risk_and_one_that_fails_hides_nothing() {
    let mut namespace = Namespace::after(30, &quiet());
    namespace.policy.queries = vec![query(6, Some(0.1))];
    assert_eq!(namespace.steps(1, &with(0.1, quiet())), (RiskState::Safe, 0));
    assert_eq!(namespace.pass(1, with(0.2, quiet())).0, RiskState::Risky);
    assert_eq!(namespace.watch.outlook.drivers, ["ids"]);
    namespace.steps(2, &with(0.1, quiet()));
    assert_eq!(namespace.steps(10, &with(f64::NAN, quiet())).0, RiskState::Safe);
    assert_eq!(namespace.pass(1, with(f64::NAN, breach())).0, RiskState::Risky);
}

#[test]
fn a_restored_watch_says_the_same_without_a_write_and_a_new_horizon_starts_anew() {
    let mut namespace = Namespace::after(40, &quiet());
    namespace.steps(2, &breach());
    let (before, writes) = (namespace.steps(2, &quiet()), namespace.writes);
    namespace.watch = Watch::load(&namespace.watch.save()).unwrap();
    assert_eq!((namespace.pass(5, quiet()), namespace.writes), (before, writes));
    namespace.policy.horizon = Period::minutes(1);
    assert_eq!(namespace.pass(1, quiet()).0, RiskState::Unknown);
}

#[test]
fn a_value_just_over_its_limit_or_infinite_is_unsafe_and_one_at_it_is_not() {
    for (limit, over) in
        [(0.999, 1.0), (99.9, 100.0), (1000.0, 1000.5), (-1000.0, -999.5), (0.0, 1e-60), (5.0, f64::INFINITY)]
    {
        let mut namespace = queried(Some(limit), limit);
        assert_eq!(namespace.watch.outlook.state, RiskState::Safe, "{limit}");
        assert_eq!(namespace.steps(12, &with(over, quiet())).0, RiskState::Risky, "{limit}");
    }
}

#[test]
fn an_outage_during_an_alarm_is_no_all_clear_and_teaches_no_recovery() {
    let mut namespace = queried(Some(1.0), 0.0);
    let alarm = namespace.steps(3, &with(2.0, quiet()));
    let silent = with(f64::NAN, quiet());
    assert_eq!((namespace.steps(9, &silent).0, alarm.0), (RiskState::Risky, RiskState::Risky));
    assert_eq!(namespace.steps(30, &silent), (RiskState::Unknown, -1));
    assert_eq!(namespace.watch.outlook.to_string(), "no forecast until there are values again for ids");
    assert!(namespace.steps(1, &with(2.0, quiet())).1 >= 80);
    let (rule, _) = namespace.watch.judged.as_ref().unwrap();
    assert_eq!(namespace.watch.history.lessons(rule).gaps[30..], [0, 0, 0, 39]);
    assert_eq!(namespace.steps(12, &with(0.0, quiet())).0, RiskState::Safe);
}

#[test]
fn an_incident_in_a_young_namespace_takes_over_an_hour_to_become_usual() {
    let mut namespace = queried(None, 1.0);
    assert!((0..HABIT_STEPS).all(|_| namespace.pass(STEP, with(9.0, quiet())).0 == RiskState::Risky));
    assert_eq!(namespace.steps(30, &with(9.0, quiet())).0, RiskState::Safe);
}

#[test]
fn a_denial_every_minute_is_one_alarm_and_one_write() {
    let mut namespace = Namespace::after(30, &quiet());
    for step in 1..60 {
        assert_eq!(namespace.pass(STEP, Reading { denials: step % 2, ..breach() }).0, RiskState::Risky);
    }
    assert_eq!(namespace.writes, 2);
}

#[test]
fn downtime_is_a_gap_that_keeps_a_schedule_in_phase_and_a_late_pass_is_none() {
    let mut namespace = Namespace::after(20, &quiet());
    for _ in 0..8 {
        namespace.steps(39, &quiet());
        namespace.steps(1, &breach());
    }
    let stored = namespace.watch.save();
    let after = |steps: i64| {
        let mut restored =
            Namespace { watch: Watch::load(&stored).unwrap(), now: namespace.now, ..Namespace::default() };
        (restored.pass(steps * STEP + 5, quiet()).1, *restored.watch.history.gaps.last().unwrap())
    };
    let (early, due) = (after(15), after(35));
    assert!(early.0 < 50 && due.0 >= 50 && (early.1, due.1) == (14, 34), "{early:?} {due:?}");
    namespace.pass(2 * STEP + 1, quiet());
    assert_eq!(namespace.watch.history.gaps.last(), Some(&0));
}

#[test]
fn stored_state_is_bounded_however_long_and_noisy_the_history() {
    let (mut watch, mut random) = (Watch::default(), ChaCha8Rng::seed_from_u64(1));
    let policy = ForecastPolicy { queries: vec![query(1, None); 6], ..ForecastPolicy::default() };
    for step in 0..2 * KEPT_STEPS as i64 {
        let [requests, denials, restarts, low_trust_pods] = random.random::<[u16; 4]>().map(u64::from);
        let (exposure, queries) = (random.random(), random.random::<[f64; 6]>().into());
        let reading = Reading { requests, denials, restarts, low_trust_pods, exposure, queries, ..quiet() };
        watch.observe(&policy, reading, Timestamp::from_second(STEP * step).unwrap());
    }
    assert!(watch.history.steps() == KEPT_STEPS && watch.save().len() < 80 << 10, "{}", watch.save().len());
}
