//! The forecaster as a whole, on synthetic series whose true probabilities are known.

use proptest::prelude::*;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::*;

fn steps(rows: &[Vec<f64>]) -> Vec<Step<'_>> {
    rows.iter().map(|row| Step { row, gap: 0 }).collect()
}

/// Risky when the first column is above 1.
fn fit(rows: &[Vec<f64>]) -> Model {
    let signal = |column: usize| match (column, rows.iter().map(move |row| row[column])) {
        (0, values) => Signal::limited("load", values, 1.0, 1.0),
        (_, values) => Signal::bystander("other", values),
    };
    let rule = Rule { signals: (0..rows[0].len()).map(signal).collect(), threshold: 0.0 };
    Model::fit(rule, &steps(rows), &Settings::default()).unwrap()
}

/// Fits the first half of `rows` and forecasts the second.
fn forecasts(rows: &[Vec<f64>], ahead: usize) -> Vec<(bool, f64)> {
    let (past, future) = rows.split_at(rows.len() / 2);
    let mut model = fit(past);
    let forecast = |step: Step| {
        model.observe(step);
        (model.rule().is_risky(step.row), model.tree(ahead).probability)
    };
    steps(future).into_iter().map(forecast).collect()
}

fn series(length: usize, mut row: impl FnMut(usize, &mut ChaCha8Rng) -> Vec<f64>) -> Vec<Vec<f64>> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    (0..length).map(|index| row(index, &mut random)).collect()
}

#[test]
fn independent_rows_are_given_about_their_true_probability() {
    let rows = forecasts(&series(4000, |_, random| vec![random.random_range(0.0..1.0) / 0.95]), 6);
    let mean = rows.iter().map(|(_, probability)| probability).sum::<f64>() / rows.len() as f64;
    let skill = Skill::of(&rows, 6).unwrap();
    assert!((mean - (1.0 - 0.95_f64.powi(6))).abs() < 0.05, "{mean}");
    assert!(skill.brier < 1.08 * skill.base_rate, "{skill:?}");
}

#[test]
fn a_scheduled_spike_is_foreseen_though_no_level_announces_it() {
    let rows = series(2000, |row, random| vec![if row % 50 == 0 { 2.0 } else { random.random() }]);
    let skill = Skill::of(&forecasts(&rows, 3), 3).unwrap();
    assert!(skill.brier < 0.05 * skill.base_rate, "{skill:?}");
}

#[test]
fn a_gap_keeps_a_schedule_in_phase() {
    let rows = series(401, |row, _| vec![if row % 50 == 0 { 2.0 } else { 0.0 }]);
    let after = |gap| {
        let mut model = fit(&rows);
        model.observe(Step { row: &[0.0], gap });
        model.tree(1).probability
    };
    assert!(after(48) > 0.5 && after(20) < 0.05, "{} {}", after(48), after(20));
}

#[test]
fn a_column_that_leads_is_used_among_thirty_that_are_noise() {
    let mut warned = false;
    let rows = series(3000, |_, random| {
        let load = if warned { 2.0 } else { random.random() };
        warned = !warned && random.random_bool(0.05);
        [load, f64::from(warned)].into_iter().chain((0..30).map(|_| random.random())).collect()
    });
    let skill = Skill::of(&forecasts(&rows, 1), 1).unwrap();
    assert!(skill.brier < 0.1 * skill.base_rate, "{skill:?}");
}

#[test]
fn it_keeps_learning_when_a_quiet_series_turns_spiky() {
    let rows = series(1200, |row, random| vec![if row >= 600 && random.random_bool(0.3) { 2.0 } else { 0.0 }]);
    assert!(fit(&rows[..600]).tree(6).probability < 0.01);
    assert!(forecasts(&rows, 6)[100..].iter().all(|(_, probability)| *probability > 0.6));
}

#[test]
fn the_likeliest_path_climbs_through_the_states_that_came_before_risk() {
    let mut stage = 0;
    let mut model = fit(&series(800, |_, random| {
        stage = if stage > 0 || random.random_bool(0.2) { (stage + 1) % 4 } else { 0 };
        vec![[0.0, 0.5, 0.9, 2.0][stage]]
    }));
    model.observe(Step { row: &[0.0], gap: 1 });
    let tree = model.tree(6);
    let levels: Vec<_> = tree.path.iter().map(|&state| (10.0 * model.states()[state].typical[0]).round()).collect();
    assert_eq!(levels, [0.0, 5.0, 9.0, 20.0]);
    assert!((tree.probability - (1.0 - 0.8_f64.powi(4))).abs() < 0.15 && model.tree(2).probability < 0.05, "{tree:?}");
    assert_eq!(model.drivers(&tree), [(0, 1.0)]);
}

#[test]
fn a_hundred_signals_take_no_more_states_than_asked_for() {
    let rows = series(300, |_, random| (0..100).map(|_| random.random()).collect());
    let signal = |column: usize| Signal::halved("noise", rows.iter().map(|row| row[column]), 1.0);
    let settings = Settings { states: Some(20), ..Settings::default() };
    let model = Model::fit(Rule::weighted((0..100).map(signal).collect()), &steps(&rows), &settings).unwrap();
    assert_eq!((model.visited(), model.states().len(), model.accuracy()), (300, 20, 1.0));
}

#[test]
fn a_saved_model_forecasts_the_same_and_a_changed_file_is_refused() {
    let model = fit(&series(200, |_, random| vec![random.random_range(0.0..1.2), f64::NAN]));
    let mut bytes = model.save(&Source::default());
    assert_eq!(Model::load(&bytes).unwrap().0.tree(6), model.tree(6));
    assert_eq!(Model::load(&bytes[..bytes.len() - 1]).unwrap_err(), Error::Damaged);
    assert!(matches!(Model::load(b"time,load\n"), Err(Error::Foreign(_))));
    bytes["wardkeep forecast".len()] = 9;
    assert_eq!(Model::load(&bytes).unwrap_err(), Error::Version { found: 9, known: 2 });
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(48) })]

    #[test]
    fn any_rows_give_a_probability_that_grows_with_the_horizon(
        rows in prop::collection::vec(prop::collection::vec(prop_oneof![Just(f64::NAN), Just(0.0), -2.0..3.0, Just(1e300)], 3), 2..60),
        abstraction in prop::sample::select(&[Abstraction::Euclidean, Abstraction::Mahalanobis, Abstraction::Mixture][..]),
        states in 2..20usize,
    ) {
        let (past, future) = rows.split_at(rows.len() / 2);
        let signal = |column: usize| Signal::limited("any", past.iter().map(|row| row[column]), 1.0, 1.0);
        let settings = Settings { states: Some(states), abstraction, ..Settings::default() };
        let mut model = Model::fit(Rule::weighted((0..3).map(signal).collect()), &steps(past), &settings).unwrap();
        prop_assert_eq!(model.accuracy(), 1.0);
        for step in steps(future) {
            model.observe(step);
            let [near, far] = [1, 4].map(|ahead| model.tree(ahead).probability);
            prop_assert!(0.0 <= near && near <= far && far <= 1.0);
        }
    }
}
