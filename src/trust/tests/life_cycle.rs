//! A model's life after it is first learned: rollouts, quiet services, short runs and drift.

use super::*;

const SHELL: &str = "uid=0(root) gid=0(root) groups=0(root)";
const NEWS: &str = "cache was warmed in 3 ms";

fn times(count: usize, line: &str) -> Vec<String> {
    vec![line.into(); count]
}

/// A line of a kind of its own for each `number`.
fn kind(number: usize) -> String {
    let mut words = Web::new(number as u64);
    words.lines(3, Web::word).join(" ")
}

/// `lines`, with `extra` after each `gap` of them.
fn sprinkled(lines: &[String], gap: usize, extra: &str) -> Vec<String> {
    lines.chunks(gap).flat_map(|chunk| [chunk, &[extra.into()]].concat()).collect()
}

#[test]
fn a_rollout_keeps_the_old_models_rare_lines_and_their_limits() {
    let nightly: Vec<_> = (0..20).map(kind).collect();
    let old = learned(&[jobs(50, |_| ()), nightly.clone(), jobs(50, |_| ())].concat());
    let new_order = jobs(100, |steps| steps.swap(1, 2));
    let model = relearned(&new_order, Some(&old));

    let night = [&new_order[..90], &nightly, &new_order];
    assert_eq!(worst(&watch(&learned(&new_order), &night)), Untrusted);
    assert_eq!(worst(&watch(&model, &night)), Trusted);
    assert_eq!(worst(&watch(&model, &[&sprinkled(&new_order, 20, &nightly[0])])), Trusted);
    for odd in [times(30, &nightly[0]), times(20, SHELL), jobs(20, |steps| steps.reverse())] {
        assert_eq!(worst(&watch(&model, &[&new_order, &odd])), Untrusted);
    }
}

#[test]
fn a_rollout_starts_from_the_old_weights_whatever_the_new_ids() {
    // Reversed, the events are the same but each has another id.
    let events = (0..STEPS.len() as u16).rev();
    let weights =
        WORKER.predictor.network.weights().handed_on(&events.clone().map(Some).collect::<Vec<_>>(), &mut Web::new(0).0);
    let id_of =
        |step: &str| events.clone().position(|it| WORKER.predictor.vocabulary.shape(it).contains(step)).unwrap();
    let job = STEPS.map(|step| lstm::Class::of(id_of(step) as u16));
    let network = lstm::Network::new(&weights);
    let forecasts = network.predict(&job.repeat(2), &mut lstm::State::new(1)).unwrap();
    assert!(forecasts.chunks(network.classes()).skip(5).take(6).map(lstm::Class::likeliest).eq(job));
}

#[test]
fn many_rollouts_keep_the_latest_events_in_bounded_room() {
    let release = |number: usize| [jobs(10, |_| ()), (100 * number..100 * (number + 1)).map(kind).collect()].concat();
    let mut models = vec![learned(&release(0))];
    (1..8).for_each(|number| models.push(relearned(&release(number), Some(&models[number - 1]))));
    assert_eq!(models[7].summary().templates, models[5].summary().templates);
    assert!(models[7].to_bytes().len() < 48 << 10);

    let knows = |number: usize| models[7].predictor.vocabulary.find(&kind(100 * number + 1)).is_some();
    assert_eq!([0, 4, 5, 6, 7].map(knows), [false, true, true, true, true]);
}

#[test]
fn a_model_from_the_fewest_lines_is_not_trigger_happy_nor_blind() {
    for seed in 0..6 {
        // Forty kinds of line by Zipf's law, of which 50 lines show about half.
        let zipf = |web: &mut Web| kind(41f64.powf(web.0.random()) as usize);
        let line: &dyn Fn(&mut Web) -> String = if seed % 2 == 0 { &zipf } else { &Web::normal };
        let mut web = Web::new(seed);
        let (model, later) = (learned(&web.lines(FEWEST_EVENTS, line)), web.lines(2000, line));
        assert_eq!(worst(&watch(&model, &[&later])), Trusted, "seed {seed}");
        assert_eq!(worst(&watch(&model, &[&later, &times(90, SHELL)])), Untrusted, "seed {seed}");
    }
    let mut corpus = Corpus::default();
    corpus.add("pod", sample(&times(FEWEST_EVENTS - 1, NEWS)));
    assert!(matches!(learn(&corpus, None, 1), Err(Error::TooLittle { .. })));
}

/// A monitor that was given `lines` and then asked for a number of `seconds`, in which it saw nothing wrong.
fn running(model: &Arc<Model>, lines: &[String], seconds: usize) -> Monitor {
    let mut monitor = Monitor::new(model.clone()).unwrap();
    lines.iter().for_each(|line| monitor.push(line.as_bytes()));
    assert!((0..seconds).filter_map(|_| monitor.assess().unwrap()).all(|it| it.state == Trusted));
    monitor
}

#[test]
fn a_short_run_of_foreign_lines_is_an_alarm_when_it_ends() {
    let quiet = learned(&jobs(9, |_| ()));
    for (model, seconds) in [(&*WORKER, 0), (&*WORKER, 3), (&*WORKER, 90), (&quiet, 3)] {
        let mut monitor = running(model, &times(15, SHELL), seconds);
        let alarm = monitor.finish().unwrap().unwrap();
        assert!(alarm.state == Untrusted && alarm.evidence[0].count == 15 && alarm.window.is_some());
        assert!(monitor.finish().unwrap().is_none() && monitor.take_drift().is_none());
    }
}

#[test]
fn a_normal_run_is_no_alarm_when_it_ends() {
    let state = |lines: &[String], seconds| running(&WORKER, lines, seconds).finish().unwrap().map(|it| it.state);
    assert_eq!(state(&jobs(1, |_| ()), 0), Some(Trusted));
    assert_eq!(state(&[times(2, NEWS), jobs(1, |_| ())].concat(), 0), Some(Trusted));
    assert_eq!(state(&[times(30, NEWS), jobs(2, |_| ())].concat(), 0), Some(Trusted));
    assert_eq!(state(&[], 0), None);
    // A service that printed a banner and then nothing for an hour.
    assert_eq!(state(&times(30, NEWS), 3600), None);
}

#[test]
fn lines_after_the_end_are_still_judged() {
    let mut monitor = running(&WORKER, &times(6, SHELL), 0);
    assert_eq!(monitor.finish().unwrap().unwrap().state, Trusted);
    (0..9).for_each(|_| monitor.push(SHELL.as_bytes()));
    assert_eq!(monitor.finish().unwrap().unwrap().state, Untrusted);
}

/// The drift of a container that prints `parts` and goes on running.
fn drift(model: &Arc<Model>, parts: &[&[String]]) -> Corpus {
    let (mut monitor, mut drift) = (Monitor::new(model.clone()).unwrap(), Corpus::default());
    for lines in parts.concat().chunks(60) {
        lines.iter().for_each(|line| monitor.push(line.as_bytes()));
        monitor.assess().unwrap();
        monitor.take_drift().into_iter().for_each(|sample| drift.add("pod", sample));
    }
    drift
}

fn following(model: &Arc<Model>, lines: &[String]) -> Option<Arc<Model>> {
    model.follow(&drift(model, &[lines]), 1).unwrap().as_ref().map(stored)
}

#[test]
fn a_steady_log_has_no_drift() {
    assert_eq!(drift(&WEB, &[&Web::new(1).lines(20_000, Web::normal)]).events(), 0);
    assert_eq!(drift(&WORKER, &[&jobs(1000, |_| ())]).events(), 0);
    assert!(WEB.follow(&Corpus::default(), 1).unwrap().is_none());
}

#[test]
fn lines_that_do_not_recur_are_not_followed() {
    let with_one_off = |number| [jobs(16, |_| ()), vec![kind(number)]].concat();
    let lines = [(0..20).flat_map(with_one_off).collect(), times(6, NEWS), jobs(60, |_| ())].concat();
    assert!(drift(&WORKER, &[&lines]).events() > 1000 && following(&WORKER, &lines).is_none());
}

#[test]
fn a_line_that_slowly_grows_common_is_followed_and_nothing_else_gets_easier() {
    let normal = jobs(200, |_| ());
    let (model, common) = (following(&WORKER, &sprinkled(&normal, 33, NEWS)).unwrap(), sprinkled(&normal, 2, NEWS));
    assert_eq!([&WORKER, &model].map(|model| worst(&watch(model, &[&common]))), [Untrusted, Trusted]);
    assert_eq!(drift(&model, &[&common]).events(), 0);

    let scores = |model, odd: &[String]| watch(model, &[&normal, odd]).iter().map(|it| it.score).collect::<Vec<_>>();
    for odd in [times(12, SHELL), jobs(10, |steps| steps.swap(2, 4))] {
        assert_eq!(scores(&model, &odd), scores(&WORKER, &odd));
    }
}

#[test]
fn a_followed_error_is_limited_and_its_limit_does_not_creep() {
    let (normal, error) = (jobs(200, |_| ()), "ERROR login was refused");
    let model = following(&WORKER, &sprinkled(&normal, 33, error)).unwrap();
    let more = sprinkled(&sprinkled(&normal, 12, error), 50, NEWS);
    let model = following(&model, &more).unwrap();
    assert_eq!(worst(&watch(&model, &[&more])), Trusted);
    assert_eq!(worst(&watch(&model, &[&normal, &times(25, error)])), Untrusted);
}

#[test]
fn a_new_order_that_recurs_is_followed_without_trusting_any() {
    let mut job = 0..;
    let lines = jobs(400, |steps| steps.swap(2, if job.next().unwrap() % 14 == 0 { 4 } else { 2 }));
    let model = following(&WORKER, &lines).unwrap();
    assert!(2 * drift(&model, &[&lines]).events() < drift(&WORKER, &[&lines]).events());
    assert_eq!(worst(&watch(&model, &[&lines, &jobs(100, |_| ())])), Trusted);
    assert_eq!(worst(&watch(&model, &[&lines, &jobs(10, |steps| steps.reverse())])), Untrusted);
}

#[test]
fn misbehaviour_that_raised_an_alarm_is_no_drift_before_during_or_after() {
    let normal = jobs(200, |_| ());
    let [before, after] = [NEWS, "job was rescheduled"].map(|line| sprinkled(&normal[..180], 60, line));
    let trickle = sprinkled(&normal, 50, SHELL);
    for burst in [9, 40].map(|count| times(count, SHELL)) {
        let parts = [&normal, &before, &burst, &after, &normal, &trickle, &normal].map(Vec::as_slice);
        assert_ne!(worst(&watch(&WORKER, &parts)), Trusted);
        assert_eq!(drift(&WORKER, &parts).events(), 0);
    }
    for alone in [before, after, trickle] {
        assert_ne!(drift(&WORKER, &[&normal, &alone, &normal]).events(), 0);
    }
}

#[test]
fn what_only_start_up_excuses_is_no_drift() {
    assert_eq!(drift(&WORKER, &[&times(40, SHELL), &jobs(5, |_| ()), &times(1, NEWS), &jobs(99, |_| ())]).events(), 0);
}

#[test]
fn a_line_in_every_short_run_is_followed() {
    let (lines, mut drift) = ([jobs(1, |_| ()), times(1, NEWS)].concat(), Corpus::default());
    for _ in 0..5 {
        assert!(WORKER.follow(&drift, 1).unwrap().is_none());
        let mut monitor = running(&WORKER, &lines, 1);
        monitor.finish().unwrap();
        drift.add("pod", monitor.take_drift().unwrap());
    }
    assert_eq!(WORKER.follow(&drift, 1).unwrap().unwrap().summary().templates, STEPS.len() + 1);
}

#[test]
fn a_quiet_model_is_tightened_by_the_trusted_windows_that_follow() {
    let (quiet, normal) = (learned(&jobs(10, |_| ())), jobs(300, |_| ()));
    let gathered = drift(&quiet, &[&normal[..300], &times(60, SHELL), &normal]);
    let firm = stored(&learn(&gathered, Some(&quiet), 1).unwrap());
    assert!(quiet.is_provisional() && !firm.is_provisional());
    assert_eq!(worst(&watch(&firm, &[&normal])), Trusted);
    for odd in [jobs(15, |steps| steps.swap(2, 4)), times(12, SHELL)] {
        assert_eq!([&quiet, &firm].map(|model| worst(&watch(model, &[&normal, &odd]))), [Trusted, Untrusted]);
    }
}

#[test]
fn what_comes_after_ten_silent_minutes_is_no_start_up() {
    for (seconds, state) in [(590, Trusted), (600, Untrusted)] {
        let mut monitor = running(&WORKER, &[], seconds);
        (0..40).for_each(|_| monitor.push(SHELL.as_bytes()));
        assert_eq!(monitor.assess().unwrap().unwrap().state, state);
    }
}
