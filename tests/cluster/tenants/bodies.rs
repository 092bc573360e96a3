//! Bodies that are too large, too deep, too slow, too many or garbled, sent straight to every port and path.

#[path = "../../fuzz/mutate.rs"]
mod mutate;

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
    time::Duration,
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};
use wardkeep::cluster::names;

use super::*;
use crate::trust::agent;

const LIMIT: usize = 16 << 20;
const WEBHOOKS: [&str; 7] = ["gate", "backstop", "steer", "isolate", "poser", "aim", "stamp"];

trait Stream: Read + Write {}
impl<S: Read + Write> Stream for S {}

/// A path on loopback, and what opens it.
#[derive(Clone)]
struct Door {
    port: u16,
    tls: Option<Arc<ClientConfig>>,
    path: String,
    token: String,
}

impl Door {
    /// Sends the head of a request, with `framing` as its last field.
    fn open(&self, framing: &str) -> Box<dyn Stream> {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(90))).and(socket.set_nodelay(true)).unwrap();
        let mut stream: Box<dyn Stream> = match self.tls.clone() {
            Some(tls) => {
                let host = names::operator_host(HOME).try_into().unwrap();
                Box::new(StreamOwned::new(ClientConnection::new(tls, host).unwrap(), socket))
            }
            None => Box::new(socket),
        };
        let Self { path, token, .. } = self;
        let head = format!("POST /{path} HTTP/1.1\r\nhost: any\r\nconnection: close\r\nauthorization: Bearer {token}");
        stream.write_all(format!("{head}\r\n{framing}\r\n\r\n").as_bytes()).unwrap();
        stream
    }

    fn announce(&self, length: usize) -> Box<dyn Stream> {
        self.open(&format!("content-length: {length}"))
    }

    fn post(&self, body: &[u8]) -> String {
        let mut stream = self.announce(body.len());
        stream.write_all(body).unwrap();
        answer(stream)
    }

    #[track_caller]
    fn assert_says(&self, answer: String, status: u16, why: &str) {
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains(why), "{}: {answer}", self.path);
    }
}

fn answer(mut stream: Box<dyn Stream>) -> String {
    let mut answer = Vec::new();
    _ = stream.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer).into()
}

fn api_servers_token(cluster: &Cluster) -> String {
    let (folder, port) = (cluster.path("doors").display().to_string(), cluster.port);
    let arguments = format!("api-server-config --write {folder} --mounted-at {folder} --url https://127.0.0.1:{port}");
    cluster.run(WARDKEEP, &arguments, "").unwrap();
    let file = format!("--kubeconfig {folder}/authorizer.kubeconfig");
    cluster.kubectl(&format!("config view --raw {file} -o jsonpath={{.users[0].user.token}}")).unwrap()
}

/// The operator's doors, and last the extender's.
fn doors(cluster: &Cluster) -> Vec<Door> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(cluster.leader_field(r"ca\.crt").as_bytes()).unwrap()).unwrap();
    #[expect(deprecated, reason = "ring is what the operator uses")]
    let tls = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
    let tls = Some(Arc::new(tls));
    drop(agent(cluster, "one"));
    let agent = fs::read_to_string(cluster.path("agent-one.token")).unwrap();
    let tokens = [
        ("authorize", api_servers_token(cluster)),
        ("audit", forwarder(cluster)),
        ("agent/sync", agent.clone()),
        ("agent/model", agent),
    ];
    // Only hard isolation has every webhook registered.
    cluster.namespace("bank");
    cluster.govern("bank", json!({"mode": "Enforce", "placement": {"isolation": "Dedicated"}}));
    let paths = WEBHOOKS.map(|name| (path_of(cluster, name), "none".to_owned())).into_iter();
    let paths = paths.chain(tokens.map(|(path, token)| (path.to_owned(), token)));
    let extender = Door { port: cluster.extender_port, tls: None, path: "prioritize".into(), token: "none".into() };
    let doors = Vec::from_iter(
        paths.map(|(path, token)| Door { port: cluster.port, tls: tls.clone(), path, token }).chain([extender]),
    );
    eventually("the agent's pod is known", || doors.iter().all(|door| !door.post(b"").contains(" 401 ")));
    doors
}

#[test]
fn a_body_past_a_limit_is_refused_with_the_reason_and_in_bounded_memory() {
    let cluster = Cluster::start();
    let (operator, extender) = (cluster.operator(1, 1), cluster.extender());
    cluster.namespace("shop");
    cluster.govern("shop", guarded("0s"));
    let doors = doors(&cluster);
    let slow: Vec<_> = doors.iter().map(|door| door.announce(100)).collect();

    // No body is sent here, so an answer shows that none was waited for.
    for door in &doors {
        door.assert_says(answer(door.open(&format!("padding: {}", "x".repeat(40 << 10)))), 431, "");
        door.assert_says(answer(door.announce(LIMIT + 1)), 413, "16 MiB");
        door.assert_says(answer(door.open("transfer-encoding: chunked")), 411, "");
        door.assert_says(door.post(&[b'['; 20_000]), 400, "nested deeper");
        let stranger = Door { token: "guess".into(), path: door.path.replace("admit/", "admit/x"), ..door.clone() };
        let refusal = || answer(stranger.announce(LIMIT));
        assert!(door.tls.is_none() || [" 401 ", " 404 "].iter().any(|it| refusal().contains(it)), "{}", door.path);
    }
    let peer = Door { path: "peer/notes".into(), ..doors[0].clone() };
    peer.assert_says(answer(peer.announce(LIMIT)), 404, "");
    let metrics = Door { port: operator.metrics_port, tls: None, path: "readyz".into(), token: "none".into() };
    metrics.assert_says(answer(metrics.announce(usize::MAX / 2)), 200, "");
    doors.iter().zip(slow).for_each(|(door, stream)| door.assert_says(answer(stream), 408, ""));

    // Each process is sent 400 MiB of bodies that never end.
    let (before, most) = ([&operator, &extender].map(Daemon::peak_mib), vec![b' '; LIMIT - 1]);
    let hold = |door: &Door| {
        let mut stream = door.announce(LIMIT);
        _ = stream.write_all(&most);
        stream
    };
    let held: Vec<_> = [&doors[1], &doors[doors.len() - 1]].into_iter().flat_map(|door| [door; 25]).map(hold).collect();
    assert_refused(cluster.send(&format!("create {}", by("eve")), &pod(mounting("bait"))), "is a decoy");
    drop(held);
    for (daemon, before) in [&operator, &extender].into_iter().zip(before) {
        assert!(daemon.peak_mib() < before + 200, "from {before} to {} MiB", daemon.peak_mib());
    }

    // The smallest objects, at the two paths that an outage shows to tenants.
    let endless = "{},".repeat(2_000_000) + "{}";
    let body =
        review(&workload("Pod", "endless", json!({"volumes": ["here"]}))).to_string().replace(r#""here""#, &endless);
    for door in doors.iter().filter(|door| ["/backstop/", "/isolate/"].iter().any(|it| door.path.contains(it))) {
        eventually("there is room again", || {
            let mut stream = door.announce(body.len());
            stream.write_all(body.as_bytes()).is_ok() && answer(stream).starts_with("HTTP/1.1 200")
        });
    }
    assert!(operator.peak_mib() < before[0] + 250, "from {before:?} to {} MiB", operator.peak_mib());
}

#[test]
fn mutated_bodies_are_answered_without_a_panic() {
    let cluster = Cluster::start();
    let (operator, extender) = (cluster.operator(1, 1), cluster.extender());
    cluster.namespace("shop");
    let mut spec = guarded("0s");
    spec["placement"] = json!({"isolation": "Dedicated"});
    cluster.govern("shop", spec);

    let pod: Value = serde_json::from_str(include_str!("../../fuzz/samples/pod.json")).unwrap();
    let varied = |request: Value| {
        let mut review = review(&pod);
        json_patch::merge(&mut review["request"], &request);
        review
    };
    let reviews = [
        review(&pod),
        review(&workload("StatefulSet", "db", pod["spec"].clone())),
        varied(json!({"userInfo": {"username": "system:serviceaccount:kube-system:job-controller"}})),
        varied(json!({"operation": "UPDATE", "subResource": "ephemeralcontainers", "oldObject": pod})),
    ];
    let asked = json!({"verb": "get", "version": "v1", "resource": "secrets", "namespace": "shop", "name": "db-1"});
    let container = json!({"pod": "1", "name": "main"});
    for door in doors(&cluster) {
        let samples = match door.path.as_str() {
            "authorize" => vec![json!({"spec": {"user": "eve", "groups": ["staff"], "resourceAttributes": asked}})],
            "audit" => include_str!("../../fuzz/samples/audit.jsonl").lines().map(|it| it.parse().unwrap()).collect(),
            "agent/sync" => vec![json!([{"container": container, "position": [1, 2], "gap": true}])],
            "agent/model" => vec![container.clone()],
            "prioritize" => vec![json!({"Pod": pod, "NodeNames": ["one", "control"]})],
            _ => reviews.to_vec(),
        };
        let samples = Vec::from_iter(samples.iter().map(|sample| sample.to_string().into_bytes()));
        let mut is_taken = false;
        for body in mutate::mutants(samples, 100) {
            let answer = door.post(&body);
            assert!(
                answer.starts_with("HTTP/1.1"),
                "{} gave no answer to {}",
                door.path,
                String::from_utf8_lossy(&body)
            );
            is_taken |= !answer.starts_with("HTTP/1.1 400");
        }
        assert!(is_taken, "{} took no mutant", door.path);
    }
    assert!(!(operator.log() + &extender.log()).contains("panicked"));
}
