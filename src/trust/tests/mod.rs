//! The method from end to end, on synthetic logs: sampled, learned, stored, loaded and monitored.

mod life_cycle;

use std::sync::{Arc, LazyLock};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::SliceRandom};

use super::*;
use crate::domain::TrustState::{self, Trusted, Untrusted};

/// Makes up the lines of a web server.
struct Web(ChaCha8Rng);

impl Web {
    fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    fn word(&mut self) -> String {
        (0..self.0.random_range(4..9)).map(|_| self.0.random_range('g'..='z')).collect()
    }

    fn request(&mut self, request: &str, status: u16) -> String {
        let [client, second, bytes] = [255, 60, 9000].map(|bound| self.0.random_range(0..bound));
        let agent = ["curl/8.5.0", "Mozilla/5.0 (X11; Linux x86_64) Firefox/121.0", "Wget"][client % 3];
        format!(
            r#"10.0.3.{client} - - [02/Jan/2027:10:00:{second:02} +0000] "{request} HTTP/1.1" {status} {bytes} "-" "{agent}""#
        )
    }

    fn normal(&mut self) -> String {
        let id = self.0.random_range(1..100_000);
        match self.0.random_range(0..100) {
            0..35 => self.request("GET /", 200),
            35..60 => self.request(&format!("GET /products/{id}?page={id}"), 200),
            60..80 => self.request("GET /static/app.css", 304),
            80..95 => self.request(&format!("POST /cart/{id}"), 201),
            95..98 => self.request("GET /healthz", 200),
            _ => self.request("GET /favicon.ico", 404),
        }
    }

    fn scan(&mut self) -> String {
        let path = self.word();
        match self.0.random_range(0..3) {
            0 => self.request(&format!("GET /{path}"), 404),
            1 => self.request(&format!("POST /{path}.php"), 405),
            _ => format!(
                r#"2027/01/02 10:00:00 [error] 7#7: *31 open() "/srv/{path}" failed (2: No such file or directory), client: 10.0.0.9, server: , request: "GET /{path} HTTP/1.1", host: "shop""#
            ),
        }
    }

    fn lines(&mut self, count: usize, mut line: impl FnMut(&mut Self) -> String) -> Vec<String> {
        (0..count).map(|_| line(self)).collect()
    }

    /// Normal lines, of which a `share` is replaced by `odd` ones.
    fn mixed(&mut self, count: usize, share: f64, mut odd: impl FnMut(&mut Self) -> String) -> Vec<String> {
        self.lines(count, |web| if web.0.random_bool(share) { odd(web) } else { web.normal() })
    }
}

const STEPS: [&str; 6] = ["fetched", "parsed", "validated", "priced", "stored", "acknowledged"];

fn jobs(count: usize, mut reorder: impl FnMut(&mut [&str])) -> Vec<String> {
    let job = |id| {
        let mut steps = STEPS;
        reorder(&mut steps);
        steps.map(|step| format!("2027-01-02T10:00:00Z INFO order {id} {step} in 3 ms"))
    };
    (0..count).flat_map(job).collect()
}

fn sample(lines: &[String]) -> Sample {
    let mut sampler = Sampler::default();
    lines.iter().for_each(|line| sampler.push(line.as_bytes()));
    serde_json::from_slice(&serde_json::to_vec(&sampler.take()).unwrap()).unwrap()
}

fn learned(lines: &[String]) -> Arc<Model> {
    relearned(lines, None)
}

fn relearned(lines: &[String], previous: Option<&Model>) -> Arc<Model> {
    let mut corpus = Corpus::default();
    lines.chunks(60).for_each(|lines| corpus.add("pod", sample(lines)));
    stored(&learn(&corpus, previous, 1).unwrap())
}

fn stored(model: &Model) -> Arc<Model> {
    Arc::new(Model::from_bytes(&model.to_bytes()).unwrap())
}

static WEB: LazyLock<Arc<Model>> = LazyLock::new(|| learned(&Web::new(0).lines(600, Web::normal)));
static WORKER: LazyLock<Arc<Model>> = LazyLock::new(|| learned(&jobs(100, |_| ())));

/// An assessment for each 30 lines: one a second, at a modest load.
fn watch(model: &Arc<Model>, parts: &[&[String]]) -> Vec<Assessment> {
    let mut monitor = Monitor::new(model.clone()).unwrap();
    let second = |lines: &[String]| {
        lines.iter().for_each(|line| monitor.push(line.as_bytes()));
        monitor.assess().unwrap().unwrap()
    };
    parts.concat().chunks(30).map(second).collect()
}

fn worst(assessments: &[Assessment]) -> TrustState {
    assessments.iter().map(|it| it.state).max().unwrap()
}

#[test]
fn normal_traffic_keeps_a_steady_high_score() {
    let assessments = watch(&WEB, &[&Web::new(1).lines(20_000, Web::normal)]);
    assert!(assessments.iter().all(|it| it.score.get() >= 95 && it.evidence.is_empty() && it.window.is_none()));
    assert!(WEB.to_bytes().len() < 32 << 10);
}

#[test]
fn a_change_of_load_is_no_alarm() {
    let mut web = Web::new(2);
    let [day, night] = [web.lines(90, Web::normal), web.lines(600, |web| web.request("GET /healthz", 200))];
    assert_eq!(worst(&watch(&WEB, &[&day, &night, &day])), Trusted);
}

#[test]
fn a_scan_among_normal_traffic_is_an_alarm_within_seconds_and_then_passes() {
    let mut web = Web::new(3);
    let assessments =
        watch(&WEB, &[&web.lines(90, Web::normal), &web.mixed(150, 0.3, Web::scan), &web.lines(150, Web::normal)]);
    assert_eq!([2, 5, 12].map(|second| assessments[second].state), [Trusted, Untrusted, Trusted]);

    let alarm = &assessments[7];
    assert!(alarm.score < WEB.summary().threshold);
    let found = alarm.evidence.iter().find(|it| it.observed == "GET /* 404").unwrap();
    assert!(found.why == "never seen before" && found.count >= 5 && found.expected.is_some(), "{found:?}");
}

#[test]
fn a_trickle_of_shell_output_is_an_alarm() {
    let mut web = Web::new(4);
    let lines = web.mixed(600, 0.1, |_| "uid=0(root) gid=0(root) groups=0(root)".into());
    assert_eq!(worst(&watch(&WEB, &[&lines])), Untrusted);
}

#[test]
fn a_flood_of_a_known_error_is_an_alarm() {
    let mut web = Web::new(5);
    let assessments =
        watch(&WEB, &[&web.lines(90, Web::normal), &web.mixed(90, 0.6, |web| web.request("GET /favicon.ico", 404))]);
    assert_eq!((assessments[5].state, &*assessments[5].evidence[0].why), (Untrusted, "far more often than usual"));
}

#[test]
fn one_odd_line_a_stack_trace_and_a_start_up_are_no_alarm() {
    let mut web = Web::new(6);
    let [normal, start_up] =
        [web.lines(200, Web::normal), web.lines(60, |web| format!("{} {}", web.word(), web.word()))];
    let mut trace = vec!["java.lang.IllegalStateException: no stock".to_owned()];
    trace.extend(web.lines(60, |web| format!("\tat com.shop.Cart.{}(Cart.java:12)", web.word())));
    assert_eq!(worst(&watch(&WEB, &[&start_up, &normal, &[web.scan()], &normal, &trace, &normal])), Trusted);
}

#[test]
fn a_stream_that_is_strange_from_its_start_is_an_alarm() {
    assert_eq!(watch(&WEB, &[&Web::new(7).lines(120, Web::scan)])[3].state, Untrusted);
}

#[test]
fn known_events_in_a_new_order_are_an_alarm() {
    assert_eq!(worst(&watch(&WORKER, &[&jobs(500, |_| ())])), Trusted);

    // Every event is known and exactly as frequent as ever, so only the LSTM can tell.
    let swapped = watch(&WORKER, &[&jobs(10, |_| ()), &jobs(15, |steps| steps.swap(2, 4))]).pop().unwrap();
    assert_eq!(swapped.state, Untrusted);
    let expected = Some("* INFO order * validated in *".to_owned());
    assert!(swapped.evidence.iter().any(|it| it.why == "out of order" && it.expected == expected), "{swapped:?}");
}

/// `count` lines of jobs that `workers` run side by side.
fn overlapping(workers: usize, count: usize) -> Vec<String> {
    let (mut random, lines) = (ChaCha8Rng::seed_from_u64(11), jobs(1, |_| ()));
    let (mut workers, mut busy) = (vec![lines.iter().cycle(); workers], 0);
    let next = |_| {
        busy =
            if random.random_bool(0.1 * workers.len() as f64) { random.random_range(0..workers.len()) } else { busy };
        workers[busy].next().unwrap().clone()
    };
    (0..count).map(next).collect()
}

#[test]
fn more_overlap_than_in_training_stays_trusted() {
    let model = learned(&overlapping(2, 1500));
    assert_eq!(worst(&watch(&model, &[&overlapping(10, 3000)])), Trusted);
    let assessments =
        watch(&model, &[&overlapping(10, 300), &Web::new(12).lines(90, Web::scan), &overlapping(10, 300)]);
    assert!(assessments[12].state == Untrusted && assessments[22].state != Untrusted);
}

#[test]
fn the_score_does_not_depend_on_how_often_it_is_asked_for() {
    let mut random = ChaCha8Rng::seed_from_u64(8);
    let lines = [jobs(200, |_| ()), jobs(3, |steps| steps.shuffle(&mut random))].concat();
    let mut monitor = Monitor::new(WORKER.clone()).unwrap();
    lines.iter().for_each(|line| monitor.push(line.as_bytes()));
    let at_once = monitor.assess().unwrap().unwrap().score;
    assert_eq!(Some(at_once), watch(&WORKER, &[&lines]).iter().map(|it| it.score).min());
    assert!(at_once.get() < 95 && monitor.assess().unwrap().is_none());
}

/// `model` after accepting the last alarm that `lines` raise.
fn accepting(model: &Arc<Model>, lines: &[&[String]]) -> Arc<Model> {
    let window = watch(model, lines).pop().unwrap().window.unwrap();
    stored(&model.accept(&[window], 1).unwrap())
}

#[test]
fn an_accepted_scan_is_trusted_and_other_behaviour_still_is_not() {
    let mut web = Web::new(9);
    let normal = web.lines(300, Web::normal);
    let model = accepting(&WEB, &[&normal, &web.mixed(90, 0.5, Web::scan)]);
    assert_eq!(
        worst(&watch(&model, &[&normal, &web.mixed(900, 0.5, Web::scan), &web.lines(300, Web::scan), &normal])),
        Trusted
    );
    assert_eq!(
        worst(&watch(&model, &[&normal, &web.lines(30, |web| format!("sh: {}: not found", web.word()))])),
        Untrusted
    );
}

#[test]
fn an_accepted_order_is_trusted_without_forgetting_the_old_or_trusting_any() {
    let (old, new) = (jobs(100, |_| ()), jobs(100, |steps| steps.swap(2, 4)));
    let model = accepting(&WORKER, &[&old, &new[..120]]);
    assert_eq!(worst(&watch(&model, &[&old, &new, &old])), Trusted);
    assert_eq!(worst(&watch(&model, &[&old, &jobs(20, |steps| steps.reverse())])), Untrusted);
}

#[test]
fn planted_secrets_reach_no_sample_evidence_or_model() {
    let planted: Vec<String> =
        text::LEAKS.iter().map(|line| line.replace("{}", "swordfish")).cycle().take(600).collect();
    let evidence = watch(&WEB, &[&planted]);
    assert_eq!(worst(&evidence), Untrusted);
    let stored = [
        serde_json::to_vec(&sample(&planted)).unwrap(),
        serde_json::to_vec(&evidence).unwrap(),
        learned(&planted).to_bytes(),
    ];
    assert!(stored.iter().all(|bytes| !String::from_utf8_lossy(bytes).contains("swordfish")));
}

#[test]
fn a_sample_of_a_flood_is_small_and_has_the_rare_line() {
    let mut web = Web::new(10);
    let mut lines = web.lines(20_000, |web| format!("served {} to {} quickly", web.word(), web.word()));
    lines.insert(15_000, "disk is nearly full".into());
    let json = serde_json::to_string(&sample(&lines)).unwrap();
    assert!(json.len() < 64 << 10 && json.contains("disk is nearly full"));
}

#[test]
fn replicas_are_separate_sequences() {
    let (mut corpus, lines) = (Corpus::default(), jobs(60, |_| ()));
    for line in lines.chunks(1) {
        ["a", "b"].iter().for_each(|pod| corpus.add(pod, sample(line)));
    }
    assert_eq!(corpus.events(), 720);
    assert_eq!(worst(&watch(&Arc::new(learn(&corpus, None, 1).unwrap()), &[&lines])), Trusted);
}

#[test]
fn forged_samples_are_ignored() {
    let shapes = [("a\u{1b}[2J", 1), ("", 1), ("two  spaces", 1), (&"long".repeat(200), u32::MAX)];
    let forged = serde_json::json!({"shapes": shapes, "run": [0, 1, 2, 3, 4_000_000], "cut": false});
    let mut corpus = Corpus::default();
    corpus.add("pod", serde_json::from_value(forged).unwrap());
    assert!(corpus.events() == 0 && matches!(learn(&corpus, None, 1), Err(Error::TooLittle { .. })));
}

#[test]
fn a_damaged_or_newer_model_is_an_error() {
    let bytes = WEB.to_bytes();
    for at in (0..bytes.len()).step_by(97) {
        let mut changed = bytes.clone();
        changed[at] ^= 0x15;
        // Bytes that only describe the graph do not matter, since it is rebuilt.
        assert!(Model::from_bytes(&changed).ok().is_none_or(|model| model.to_bytes() == bytes));
        assert!(Model::from_bytes(&bytes[..at]).is_err());
    }
    let newer = crate::ml::onnx::Model::new("trust").set_metadata("wardkeep.trust.version", "99").to_bytes();
    assert!(matches!(Model::from_bytes(&newer), Err(Error::Version(99))));
}
