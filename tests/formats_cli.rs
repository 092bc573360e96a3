//! What earlier versions stored still opens, and decides as it did. The files are in `tests/fixtures/formats`.

use std::{fs, process::Command, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wardkeep::{
    access::{Classifier, knowledge::Knowledge},
    api::{Action, RiskPolicy, TrustOverride, TrustProfile},
    cluster::Docket,
    domain::{AccessRequest, Agent, Cause, DataKind, DataObject, Policy, RiskState, TrustState, Verb, Verdict},
    engine::{Exceptions, Gate, History, Inquiry},
    forecast::Watch,
    placement::live::Ledger,
};

const FOLDER: &str = "tests/fixtures/formats";

/// A moment after the cluster's objects were written. Habits and penalties decay from then.
fn then() -> Timestamp {
    "2027-01-04T14:00:00Z".parse().unwrap()
}

fn objects<T: DeserializeOwned>(file: &str, kind: &str) -> Vec<T> {
    let list: Value = serde_json::from_slice(&fs::read(format!("{FOLDER}/{file}")).unwrap()).unwrap();
    let of_kind = list["items"].as_array().unwrap().iter().filter(|it| it["kind"] == kind);
    of_kind.map(|it| T::deserialize(it).unwrap()).collect()
}

/// The blobs of the ConfigMaps `wardkeep-PREFIX*`.
fn blobs(prefix: &str) -> Vec<Vec<u8>> {
    let maps = objects::<ConfigMap>("state.json", "ConfigMap").into_iter();
    let named = maps.filter(|it| it.name_any().starts_with(&format!("wardkeep-{prefix}")));
    named.map(|it| it.binary_data.unwrap().remove("data").unwrap().0).collect()
}

fn policy() -> RiskPolicy {
    objects("resources.json", "RiskPolicy").remove(0)
}

fn mount(gate: &Gate, user: &str, secrets: &[&str]) -> (Verdict, Cause) {
    let mut history = History::default();
    blobs("history").iter().for_each(|shard| history.import(shard).unwrap());
    let objects = secrets.iter().map(|name| DataObject::named(DataKind::Secrets, "shop", name)).collect();
    let agent = Agent { name: user.into(), groups: Vec::new() };
    let request = AccessRequest { at: then(), agent, verb: Verb::Mount, objects, workload: None };
    let policies = [Arc::new(Policy::from(&policy()))];
    let hearing = gate.hear(&history, &Exceptions::default(), &policies, Inquiry::of(&request)).unwrap().unwrap();
    (hearing.judgement.decision.verdict, hearing.judgement.decision.cause)
}

/// The value of `key` in each line that a command prints, given the files `input` and `model`.
fn column(arguments: &str, input: &str, model: &[u8], key: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let nodes = b"name,cpu_milli,memory_mib\nn0,4000,8192\nn1,4000,8192\n";
    for (name, contents) in [("input", input.as_bytes()), ("model", model), ("nodes", nodes)] {
        fs::write(folder.path().join(name), contents).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_wardkeep"));
    let output = command.current_dir(&folder).args(format!("{arguments} --model model -o json").split(' ')).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map(|it| it.unwrap()[key].take())
        .collect()
}

fn file(name: &str) -> Vec<u8> {
    fs::read(format!("{FOLDER}/{name}")).unwrap()
}

fn percent(probabilities: &Value) -> Vec<u8> {
    probabilities.as_array().unwrap().iter().map(|it| (100.0 * it.as_f64().unwrap()).round() as u8).collect()
}

#[test]
fn the_resources_keep_their_meaning() {
    assert_eq!(mount(&Gate::shipped().unwrap(), "alice", &["bait"]), (Verdict::Deny, Cause::Decoy));
    assert!(Policy::from(&policy()).rotates());

    let rulings = objects::<TrustOverride>("resources.json", "TrustOverride");
    assert_eq!(Vec::from_iter(rulings.iter().map(|it| it.spec.action)), [Action::Quarantine, Action::Accept]);
    assert_eq!(rulings[0].expires().to_string(), "2027-01-11T13:59:21Z");

    let profiles = objects::<TrustProfile>("resources.json", "TrustProfile").into_iter();
    let held = profiles.flat_map(|it| it.status).map(|it| (it.state, it.findings[0].evidence.len()));
    assert_eq!(Vec::from_iter(held), [(TrustState::Untrusted, 0), (TrustState::Untrusted, 2)]);
}

#[test]
fn the_history_knows_its_habits_and_the_retrained_classifier_its_rulings() {
    let (gate, release) = (Gate::shipped().unwrap(), ["db", "mail", "queue", "cache", "search", "vault"]);
    assert_eq!(mount(&gate, "alice", &release), (Verdict::Allow, Cause::Habit));
    assert_eq!(mount(&gate, "bystander", &release), (Verdict::Deny, Cause::Classifier));

    let knowledge = Knowledge::from_bytes(&blobs("knowledge")[0]).unwrap();
    assert_eq!(knowledge.counts(), (9, 0));
    gate.serve(Classifier::load(&knowledge.serving().unwrap().onnx).unwrap());
    assert_eq!(mount(&gate, "bystander", &release), (Verdict::Allow, Cause::Classifier));
}

#[test]
fn denials_stay_open_a_budget_stays_spent_and_a_forecast_stands() {
    let mut docket = Docket::default();
    docket.import(&blobs("denials")[0]).unwrap();
    docket.settle(&objects::<TrustOverride>("resources.json", "TrustOverride"), &[policy()], then());
    assert_eq!(Vec::from_iter(docket.cases().map(|it| it.denial.identity.as_str())), ["bystander", "eve"]);

    assert_eq!(Ledger::from_bytes(&blobs("rotation")[0]).unwrap().spent("shop", then()), 1);

    assert_eq!(Watch::load(&blobs("forecast-bank")[0]).unwrap().outlook().state, RiskState::Safe);
}

#[test]
fn trust_models_tell_what_they_learned_from_an_intrusion() {
    let usual = (0..100).map(|order| format!("received order {order}\ncharged order {order}\norder complete\n"));
    let log = String::from_iter(usual) + &"sh: cannot open shadow file\nuploading archive 7\n".repeat(40);
    for model in [file("trust-stream.onnx"), blobs("model").remove(0)] {
        let states = column("trust score input", &log, &model, "state");
        assert_eq!(states, json!(["Trusted", "Trusted", "Trusted", "Untrusted"]));
    }
    let (sessions, model) = ("a,open read read close\nb,open delete close\n", file("trust-sessions.onnx"));
    assert_eq!(
        column("trust score input --format sessions", sessions, &model, "state"),
        json!(["Trusted", "Untrusted"])
    );
}

#[test]
fn the_other_commands_models_give_the_figures_that_they_gave() {
    let table = column("access predict input", "logons,copies\n3,5\n3,45\n", &file("access-table.onnx"), "probability");
    assert_eq!(percent(&table), [1, 97]);

    let series = "cpu,requests\n55,100\n56,101\n89,102\n90,103\n91,104\n";
    let forecast = column("forecast predict input --steps 3", series, &file("forecast.model"), "probability");
    assert_eq!(percent(&forecast), [0, 0, 21, 20, 85]);

    let pods = (0..6).map(|it| format!("pod-{it},tenant-{0},app-{0},500,512,{1},3600\n", it % 2, it * 60));
    let pods = "name,tenant,workload,cpu_milli,memory_mib,arrival_s,duration_s\n".to_owned() + &String::from_iter(pods);
    let simulate = "placement simulate --nodes nodes --pods input --strategy learned";
    assert_eq!(column(simulate, &pods, &file("placement.onnx"), "node"), json!(["n0", "n1", "n1", "n0", "n0", "n1"]));
}
