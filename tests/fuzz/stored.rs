//! What Wardkeep stores. A checksum would stop nearly every mutant, so they are given a right one.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use sha2::{Digest, Sha256};
use wardkeep::{
    access::{Appraisal, Circumstances, History, Outcome, knowledge::Knowledge},
    cluster::Docket,
    domain::{AccessRequest, Agent, Answer, DataKind, DataObject, ForecastPolicy, Verb},
    forecast::{self, Reading, Rule, Signal, Step, Watch},
    ml::onnx,
    trust::{self, Corpus, Monitor, Sampler},
};

use super::{fuzz, gunzip, gzip};

fn hour(number: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + 3600 * number).unwrap()
}

fn read_a_secret(history: &mut History, number: i64, outcome: Outcome) {
    let agent = Agent { name: Agent::service_account_name("shop", "web"), groups: Vec::new() };
    let object = DataObject::named(DataKind::Secrets, "shop", &format!("db-{number}"));
    let request = AccessRequest { at: hour(9 * number), agent, verb: Verb::Get, objects: Vec::new(), workload: None };
    let appraisal = Appraisal::new(history, &request.agent.name, &request, &[&object], Answer::Served);
    appraisal.evidence(Circumstances::default());
    appraisal.observation(outcome, Some(10)).inspect(|observation| history.record(observation));
}

#[test]
fn history_shards() {
    let mut history = History::default();
    (0..8).for_each(|number| {
        read_a_secret(&mut history, number, [Outcome::Learned, Outcome::Allowed][number as usize / 4])
    });
    let shard = (0..History::SHARDS).map(|shard| history.export(shard)).max_by_key(Vec::len).unwrap();
    fuzz([&shard[..shard.len() - 4]], 3000, |body| {
        let mut history = History::default();
        let is_read = history.import(&[body, &Sha256::digest(body)[..4]].concat()).is_ok();
        [1, 5, 99].into_iter().for_each(|number| read_a_secret(&mut history, number, Outcome::Allowed));
        is_read
    });
}

#[test]
fn open_denials_and_the_knowledge_base() {
    let mut docket = Docket::default();
    let denial = json!({"time": hour(0), "identity": "eve", "mode": "Audit", "cause": "Decoy", "message": "why"});
    docket.add("policy", &serde_json::from_value(denial).unwrap());
    fuzz([docket.export(), Knowledge::default().to_bytes()], 1000, |bytes| {
        Docket::default().import(bytes).is_ok() | Knowledge::from_bytes(bytes).map(|it| it.syllabus()).is_ok()
    });
}

#[test]
fn onnx_files() {
    fuzz([&include_bytes!("../../models/placement.onnx")[..]], 1000, |bytes| {
        onnx::Model::from_bytes(bytes).map(|model| model.to_bytes()).is_ok()
    });
}

#[test]
fn trust_models() {
    const KEYS: [&str; 3] = ["wardkeep.trust.version", "wardkeep.trust.profile", "wardkeep.trust.sha256"];
    let lines = || ["order received", "GET /cart 200", "payment failed"].into_iter().cycle().map(str::as_bytes);
    let (mut sampler, mut corpus) = (Sampler::default(), Corpus::default());
    lines().take(600).for_each(|line| sampler.push(line));
    corpus.add("pod", sampler.take().unwrap());
    let whole = trust::learn(&corpus, None, 1).unwrap().to_bytes();
    let judge = move |bytes: &[u8]| {
        let Ok(model) = trust::Model::from_bytes(bytes) else { return false };
        Monitor::midway(Arc::new(model)).is_ok_and(|mut monitor| {
            lines().take(20).chain([&b"never seen"[..]; 20]).for_each(|line| monitor.push(line));
            monitor.finish().is_ok()
        })
    };

    // The metadata come last, and the first of them has four bytes of framing.
    let network = whole[..memchr::memmem::find(&whole, KEYS[0].as_bytes()).unwrap() - 4].to_vec();
    let stored = onnx::Model::from_bytes(&whole).unwrap();
    let [version, profile, _] = KEYS.map(|key| stored.metadata(key).unwrap().to_owned());
    fuzz([profile.into_bytes(), whole], 300, move |input| {
        let Ok(profile) = str::from_utf8(input) else { return judge(input) };
        let digest = BASE64_STANDARD.encode(Sha256::new().chain_update(&network).chain_update(profile).finalize());
        let mut model = onnx::Model::from_bytes(&network).unwrap();
        judge(
            &model
                .set_metadata(KEYS[0], &version)
                .set_metadata(KEYS[1], profile)
                .set_metadata(KEYS[2], digest)
                .to_bytes(),
        )
    });
}

/// Fuzzes what is inside the gzip of `stored`.
fn fuzz_packed(stored: &[u8], cases: u64, read: impl Fn(&[u8]) -> bool + Send + 'static) {
    let (head, packed) = stored.split_at(memchr::memmem::find(stored, &[0x1f, 0x8b]).unwrap());
    let head = head.to_vec();
    fuzz([gunzip(packed)], cases, move |plain| read(&gzip(&head, plain)));
}

#[test]
fn forecast_models() {
    let rows: Vec<_> = (0..200).map(|step| [f64::from(step % 7) / 5.0]).collect();
    let rule = Rule { signals: vec![Signal::limited("load", rows.iter().map(|row| row[0]), 1.0, 1.0)], threshold: 0.0 };
    let steps: Vec<_> = rows.iter().map(|row| Step { row, gap: 0 }).collect();
    let model = forecast::Model::fit(rule, &steps, &Default::default()).unwrap();
    fuzz_packed(&model.save(&Default::default()), 500, |bytes| {
        let Ok((mut model, _)) = forecast::Model::load(bytes) else { return false };
        for value in [0.0, 0.9, 2.0, f64::NAN] {
            model.observe(Step { row: &vec![value; model.rule().signals.len()], gap: 0 });
            model.drivers(&model.tree(6));
        }
        true
    });
}

#[test]
fn a_namespaces_signals() {
    let step = |watch: &mut Watch, step: i64| {
        let reading =
            Reading { requests: step.unsigned_abs() % 5, denials: u64::from(step % 9 == 0), ..Reading::default() };
        watch.observe(&ForecastPolicy::default(), reading, hour(0) + SignedDuration::from_secs(30 * step));
    };
    let mut watch = Watch::default();
    (0..60).for_each(|number| step(&mut watch, number));
    fuzz_packed(&watch.save(), 300, move |bytes| {
        let Ok(mut watch) = Watch::load(bytes) else { return false };
        (60..63).for_each(|number| step(&mut watch, number));
        watch.assess(&ForecastPolicy::default()).is_ok()
    });
}
