//! What users, tenants and other programs write.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use wardkeep::{
    cluster::{PodView, Tolerant, protocol::Report},
    domain::{Period, Policy},
    engine::{Gate, Replay},
    formats::{
        audit, injection,
        logs::{self, Entry, Format},
        policy,
        series::{self, Columns},
        trace,
    },
    trust::{self, Census, Corpus, Line, Sampler},
};

use super::{fuzz, gunzip};

const POD: &str = include_str!("samples/pod.json");
const LINES: &str = "\
Jan  2 10:00:00 north sshd[7]: Failed password for invalid user admin from 192.0.2.7
::1 - bob [02/Jan/2027:10:00:00 +0000] \"GET /api/users/42?token=x HTTP/1.1\" 404 9 \"-\" \"curl/8\"
{\"level\":\"warn\",\"msg\":\"body {\\\"passwd\\\":\\\"a\\\"}\",\"tokens\":[\"b\"],\"status\":503}
\x1b[1;32mINFO\x1b[0m method=POST path=/cart/7 dsn=postgres://bob:x@db Größe cGFzcwabcd== curl -u a:b
    at com.shop.Cart.add(Cart.java:12)
";

fn read_log(log: &[u8], format: Option<Format>) -> bool {
    let mut census = Census::default();
    let read = logs::read(log, format, |_, entry| {
        census.add(match entry {
            Entry::Text(text) => Line::Text(text),
            Entry::Name(name) => Line::Name(name),
            Entry::Session(session) => Line::Name(session.events),
        });
        Ok::<_, logs::Error>(())
    });
    _ = census.templates();
    read.is_ok()
}

#[test]
fn logs_and_their_masks() {
    let cri = "2027-01-02T10:00:00.123456789Z stdout P half\n2027-01-02T10:00:01Z stdout F and the rest\n";
    let docker = json!({"log": "ready in 5 ms\n", "stream": "stderr", "time": "2027-01-02T10:00:00Z"});
    let journal = json!({"__REALTIME_TIMESTAMP": "1", "MESSAGE": [[104, 105], "two"], "_COMM": "sshd"});
    let samples = LINES.lines().chain([LINES, cri]).map(String::from).chain([docker, journal].map(|it| it.to_string()));
    fuzz(samples, 3000, |log| read_log(log, None));
}

#[test]
fn sessions() {
    let samples = ["s1,open read 5 close\ns2,open close\n", "open read close\nopen\tclose\n"];
    fuzz(samples, 500, |log| read_log(log, Some(Format::Sessions)));
}

#[test]
fn journal_files() {
    fuzz([gunzip(include_bytes!("../fixtures/earlier.journal.gz"))], 30, |log| read_log(log, None));
}

#[test]
fn audit_events_in_every_envelope() {
    let (gate, events) = (Gate::shipped().unwrap(), include_str!("samples/audit.jsonl"));
    fuzz(events.lines().chain([events]), 3000, move |input| {
        audit::digest(input, drop).unwrap();
        let mut log = audit::Log::default();
        let is_read = log.read(input).is_ok();
        let mut replay = Replay::new(&gate, [Arc::new(Policy::default())].into_iter().collect(), &[]);
        log.requests.iter_mut().for_each(|(_, logged)| _ = replay.step(logged).unwrap());
        is_read && !log.requests.is_empty()
    });
}

#[test]
fn series_and_their_times() {
    let table =
        |header: &str, row: fn(usize) -> String| (1..9).map(row).fold(header.to_owned(), |all, it| all + "\n" + &it);
    let samples = [
        table("time,cpu,wait", |it| format!("2027-01-02T10:0{it}:00+01:00,0.{it},{it} ms")),
        table("Date;Time;load", |it| format!("0{it}.01.2027;10:00;1.234,{it}")),
        table("timestamp\tload", |it| format!("17988840{it}0000\t{it}%")),
        table("\u{feff}\"when\",\"load\"\r", |it| format!("\"1/{it}/2027 3:04 PM\",\"1,20{it}\"\r")),
        table("step,load", |it| format!("{},{it}e3", it * it)),
    ];
    fuzz(samples, 3000, |input| series::read(input, Columns::AtLeast(&[])).is_ok());
}

#[test]
fn tables() {
    let nodes = "name,cpu_milli,memory_mib\na,4000,8192\n\"b\",1e3,512\n";
    let pods =
        "name;tenant;workload;cpu_milli;memory_mib;arrival_s;duration_s\r\np;t;w;100;64;0;60\r\nq;u;w;1;1;5;9\r\n";
    fuzz([nodes, pods], 2000, |input| trace::nodes(input).is_ok() | trace::pods(input).is_ok());
}

#[test]
fn periods() {
    fuzz(["90s", "1h30m", "72h", "0s"], 2000, |input| {
        let Ok(period) = String::from_utf8_lossy(input).parse::<Period>() else { return false };
        assert_eq!(period.to_string().parse().ok(), Some(period));
        period.after(jiff::Timestamp::MAX) == jiff::Timestamp::MAX
    });
}

#[test]
fn policies() {
    let yaml = include_str!("../../manifests/enforce.yaml");
    let json = serde_saphyr::from_str::<serde_json::Value>(yaml).unwrap().to_string();
    fuzz([yaml.into(), json], 1000, |input| policy::parse(&String::from_utf8_lossy(input)).is_ok());
}

#[test]
fn pods_and_their_quantities() {
    fuzz([POD], 2000, |input| {
        if let Ok(pod) = serde_json::from_slice::<serde_json::Value>(input) {
            injection::injected("shop", pod["spec"].clone(), &pod["metadata"]["managedFields"]);
        }
        serde_json::from_slice::<Tolerant<Pod>>(input).map(|pod| PodView::from(pod.0)).is_ok()
    });
}

#[test]
fn agents_reports() {
    let mut sampler = Sampler::default();
    LINES.lines().for_each(|line| sampler.push(line.as_bytes()));
    let (container, sample) = (json!({"pod": "1", "name": "main"}), sampler.take());
    let report = json!({"container": container, "position": [1, 2], "gap": false, "sample": sample});
    fuzz([report.to_string()], 300, |input| {
        let Ok(Report { sample: Some(sample), .. }) = serde_json::from_slice(input) else { return false };
        let mut corpus = Corpus::default();
        corpus.add("pod", sample);
        // Training takes too long for every mutant. With few lines, it is refused after mining.
        corpus.events() >= trust::FEWEST_EVENTS || trust::learn(&corpus, None, 1).is_err()
    });
}
