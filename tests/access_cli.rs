//! `wardkeep access`, through the real binary.

use std::{
    fs,
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Command, Output},
};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A folder with `files`, in which commands run.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Self(folder)
    }

    fn run(&self, arguments: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wardkeep"));
        command.current_dir(&self.0).arg("access").args(arguments.split(' ')).output().unwrap()
    }

    /// The value of `key` in each line that the command prints.
    fn column(&self, arguments: &str, key: &str) -> Vec<Value> {
        let output = self.run(&format!("{arguments} -o json"));
        assert!(output.status.success(), "{output:?}");
        serde_json::Deserializer::from_slice(&output.stdout)
            .into_iter::<Value>()
            .map(|it| it.unwrap()[key].take())
            .collect()
    }

    fn failure(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), message.lines().count(), output.stdout.len()), (Some(1), 1, 0), "{message}");
        message
    }
}

/// A read by alice, `second`s into the log.
fn get(second: u32, name: &str) -> Value {
    json!({
        "auditID": format!("id-{second}"),
        "stage": "ResponseComplete",
        "verb": "get",
        "user": {"username": "alice"},
        "objectRef": {"resource": "secrets", "namespace": "shop", "name": name},
        "responseStatus": {"code": 200},
        "requestReceivedTimestamp": format!("2027-01-02T10:{:02}:{:02}.000000Z", second / 60, second % 60),
    })
}

fn changed(mut event: Value, patch: Value) -> Value {
    json_patch::merge(&mut event, &patch);
    event
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

/// One habit, a sweep a minute later, and the habit again.
fn sweep() -> Vec<Value> {
    let loot = (60..72).map(|second| get(second, &format!("loot-{second}")));
    [get(0, "db")].into_iter().chain(loot).chain([get(80, "db")]).collect()
}

fn policy(spec: &str) -> String {
    format!("apiVersion: wardkeep.dev/v1alpha1\nkind: RiskPolicy\nmetadata: {{name: p}}\nspec:\n  {spec}\n")
}

#[test]
fn a_sweep_is_denied_once_learning_is_over() {
    let folder = Folder::with(&[("log", &lines(&sweep()))]);
    let verdicts = folder.column("replay log --learn-for 30s", "verdict");
    assert_eq!(verdicts, [["Allow"; 6].as_slice(), &["Deny"; 7], &["Allow"]].concat());

    let output = folder.run("replay log --learn-for 30s --fail-on deny");
    assert_eq!(output.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&output.stdout).contains("Z: asked for 6 unfamiliar objects within 6s"));
    let output = folder.run("replay log --fail-on warn");
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("ends before learning"));
}

#[test]
fn every_form_of_a_log_gives_the_same_verdicts() {
    let events = sweep();
    let list = json!({"kind": "EventList", "items": events});
    let old = |it: &Value| {
        changed(it.clone(), json!({"timestamp": it["requestReceivedTimestamp"], "requestReceivedTimestamp": null}))
    };
    let folder = Folder::with(&[
        ("lines", &lines(&events)),
        ("list", &list.to_string()),
        ("array", &format!("{:#}", list["items"])),
        ("indented", &format!("{list:#}").replace('\n', "\r\n")),
        ("2017", &lines(&Vec::from_iter(events.iter().map(old)))),
        ("older", &lines(&events[..5])),
        ("newer", &lines(&events[5..])),
    ]);
    let risks = |files: &str| folder.column(&format!("replay {files} --learn-for 30s"), "risk");
    let mut expected = risks("lines");
    for files in ["list", "array", "indented", "2017", "lines list"] {
        assert_eq!(risks(files), expected, "{files}");
    }
    expected.rotate_left(5);
    assert_eq!(risks("newer older"), expected);
}

#[test]
fn only_gated_requests_are_listed_and_a_403_makes_no_habit() {
    let events = [
        changed(get(0, "db"), json!({"stage": "RequestReceived", "responseStatus": null})),
        changed(get(1, "web"), json!({"objectRef": {"resource": "pods"}})),
        changed(get(2, "settings"), json!({"objectRef": {"resource": "configmaps"}})),
        changed(get(3, ""), json!({"objectRef": null})),
        changed(get(0, "db"), json!({"responseStatus": {"code": 403}})),
        get(60, "db"),
    ];
    let folder = Folder::with(&[("log", &lines(&events))]);
    assert_eq!(folder.column("replay log --learn-for 30s", "auditID"), ["id-0", "id-60"]);
    assert_eq!(folder.column("replay log --learn-for 30s", "cause"), ["Learning", "UnknownAgent"]);
}

#[test]
fn mounts_execs_and_impersonation_reach_the_policys_classes() {
    let pod = |secret| json!({"spec": {"template": {"spec": {"volumes": [{"name": "v", "secret": {"secretName": secret}}]}}}});
    let deploy = |second, name, secret| {
        let target = json!({"apiGroup": "apps", "resource": "deployments"});
        changed(get(second, name), json!({"verb": "create", "objectRef": target, "requestObject": pod(secret)}))
    };
    let exec = json!({"user": {"username": "bob"}, "objectRef": {"resource": "pods", "subresource": "exec"}});
    let events = [
        deploy(0, "pay", "stripe-live"),
        deploy(1, "blog", "bait"),
        changed(get(2, "pay-5d8f7b-x2x4z"), exec),
        changed(get(3, "stripe-live"), json!({"user": {"username": "bob"}, "impersonatedUser": {"username": "alice"}})),
        changed(get(4, "bait"), json!({"objectRef": {"namespace": "other"}})),
    ];
    let spec = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}
  access:
    dataClasses:
    - {name: bait, resource: secrets, names: [bait], sensitivity: Decoy}
    - {name: cards, resource: secrets, names: [stripe-*], sensitivity: High, grantedTo: [{kind: User, name: alice}]}";
    let by_label = policy(&spec.replace("kubernetes.io/metadata.name", "tier"));
    let folder = Folder::with(&[("log", &lines(&events)), ("named", &policy(spec)), ("labelled", &by_label)]);
    assert_eq!(folder.column("replay log --policy named", "cause"), ["Learning", "Decoy", "Grant", "Grant", "Exempt"]);
    assert_eq!(folder.column("replay log --policy labelled", "cause")[4], "Decoy");
    assert!(String::from_utf8_lossy(&folder.run("replay log --policy labelled").stderr).contains("label tier"));
}

#[test]
fn a_list_of_helms_releases_is_no_list_of_every_secret() {
    let list = |second, query| {
        changed(
            get(second, ""),
            json!({"verb": "list", "requestURI": format!("/api/v1/namespaces/shop/secrets{query}")}),
        )
    };
    let events =
        [list(0, "?labelSelector=name%3Dweb%2Cowner%3Dhelm"), get(1, "sh.helm.release.v1.web.v3"), list(2, "")];
    let folder = Folder::with(&[("log", &lines(&events))]);
    assert_eq!(folder.column("replay log", "cause"), ["Learning", "Habit", "Learning"]);
}

#[test]
fn a_dry_run_makes_no_habit() {
    let patch = json!({"verb": "patch", "requestURI": "/api/v1/namespaces/shop/secrets/db?dryRun=All"});
    let folder = Folder::with(&[("log", &lines(&[changed(get(0, "db"), patch), get(1, "db"), get(2, "db")]))]);
    assert_eq!(folder.column("replay log", "cause"), ["Learning", "Learning", "Habit"]);
}

#[test]
fn bad_input_is_named_in_one_line() {
    let log = lines(&sweep()[..2]);
    let folder = Folder::with(&[
        ("log", &log),
        ("cut", &log[..log.len() - 20]),
        ("other", "{\"level\": \"info\"}\n"),
        ("empty", ""),
        ("misspelt", &policy("namespaceSelector: {}\n  access: {lernFor: 1h}")),
        ("wrong", &policy("namespaceSelector: {}\n  mode: Block")),
    ]);
    for (arguments, expected) in [
        ("replay cut", "cut: line 2: not an audit event"),
        ("replay other", "line 1: not an audit event: it has no auditID"),
        ("replay empty", "no audit events"),
        ("replay absent", "cannot read absent"),
        ("replay log --policy misspelt", "unknown field spec.access.lernFor"),
        ("replay log --policy wrong", "Block"),
        ("replay log --policy empty", "no RiskPolicy"),
        ("predict log --model log", "not a model"),
    ] {
        let message = folder.failure(arguments);
        assert!(message.contains(expected), "{arguments}: {message}");
    }
}

#[test]
fn a_table_is_learned_and_its_columns_are_found_by_name() {
    let row = |index| format!("user-{index},{},{},{}\n", index % 10, index % 7, index % 10 < 3);
    let table = format!("user,logins,mails,insider\n{}", String::from_iter((0..200).map(row)));
    let folder = Folder::with(&[("table", &table), ("new", "mails,logins\n3,1\n,8\n"), ("less", "mails\n3\n")]);
    assert!(folder.run("train table --label insider --model model").status.success());
    let probabilities = folder.column("predict new --model model", "probability");
    assert!(probabilities[0].as_f64() > Some(0.9) && probabilities[1].as_f64().unwrap() < 0.1, "{probabilities:?}");
    assert!(folder.failure("predict less --model model").contains("no column \"logins\""));
    assert!(folder.failure("train table --label mails --model model").contains("line 4: mails \"2\""));
}

// Elsewhere the last bit of `exp` may differ.
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
#[test]
fn the_shipped_model_is_what_its_command_builds() {
    let folder = Folder::with(&[]);
    assert!(folder.run("train-gate --model model").status.success());
    assert!(fs::read(folder.0.path().join("model")).unwrap() == include_bytes!("../models/access.onnx"));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly_and_never_passes_for_a_verdict() {
    let folder = Folder::with(&[("log", &lines(&sweep()))]);
    for (flags, code) in [("-o table", 0), ("-o json", 0), ("--fail-on deny", 141), ("--fail-on deny -o json", 141)] {
        // A real pipe would stay open while a process that another test is starting holds a copy of its other end.
        let (closed, _reader) = UnixStream::pair().unwrap();
        closed.shutdown(Shutdown::Write).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_wardkeep"));
        command.current_dir(&folder.0).args(format!("access replay log --learn-for 30s {flags}").split(' '));
        let output = command.stdout(OwnedFd::from(closed)).output().unwrap();
        assert_eq!((output.status.code(), output.stderr.len()), (Some(code), 0), "{flags}: {output:?}");
    }
}
