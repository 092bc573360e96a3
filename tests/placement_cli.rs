//! Drives `wardkeep placement` as a user does.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
    fs,
    process::{Command, Output},
};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::{Value, json};
use tempfile::TempDir;

const NODES: &str = "name,cpu_milli,memory_mib\n";
const PODS: &str = "name,tenant,workload,cpu_milli,memory_mib,arrival_s,duration_s\n";
const SIMULATE: &str = "simulate --nodes nodes.csv --pods pods.csv";

struct Folder(TempDir);

impl Folder {
    fn with(nodes: &str, pods: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("nodes.csv", format!("{NODES}{nodes}"));
        folder.write("pods.csv", format!("{PODS}{pods}"));
        folder
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn run(&self, arguments: &str, threads: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wardkeep"));
        command.current_dir(&self.0).env("RAYON_NUM_THREADS", threads);
        command.arg("placement").args(arguments.split(' ')).output().unwrap()
    }

    fn text(&self, arguments: &str) -> String {
        let output = self.run(arguments, "2");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn json(&self, arguments: &str) -> Vec<Value> {
        self.text(&format!("{arguments} -o json")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn failure(&self, arguments: &str) -> String {
        let output = self.run(arguments, "2");
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1), "{message}");
        assert!(output.stdout.is_empty());
        message
    }
}

#[test]
fn pods_wait_only_while_nothing_fits_and_print_in_input_order() {
    let pods =
        "late,a,w,600,1,5,10\nfirst,b,w,600,1,0,20\nhuge,a,x,2000,1,0,10\nsmall,c,w,400,1,6,1\nnext,c,w,1000,1,30,1\n";
    assert_eq!(
        Folder::with("n,1000,1000\n", pods).json(&format!("{SIMULATE} --strategy learned")),
        [
            json!({"pod": "late", "node": "n", "start_s": 20}),
            json!({"pod": "first", "node": "n", "start_s": 0}),
            json!({"pod": "huge", "node": null, "start_s": null}),
            json!({"pod": "small", "node": "n", "start_s": 6}),
            json!({"pod": "next", "node": "n", "start_s": 30}),
        ]
    );
}

#[test]
fn each_heuristic_picks_the_node_that_it_is_defined_by() {
    let folder = Folder::with("x,10,10\ny,10,10\nz,10,10\n", "1,a,p,6,6,0,9\n2,b,p,5,5,1,9\n3,b,q,1,1,2,9\n");
    for (strategy, nodes) in [("greedy", ["x", "y", "y"]), ("spread", ["x", "y", "z"]), ("pack", ["x", "y", "x"])] {
        let lines = folder.json(&format!("{SIMULATE} --strategy {strategy}"));
        assert_eq!(lines.iter().map(|line| &line["node"]).collect::<Vec<_>>(), nodes, "{strategy}");
    }
}

/// Checks the printed placements of a crowded trace against the rules, by brute force.
#[test]
fn every_strategy_keeps_the_rules_and_reports_its_true_exposure() {
    const ROOM: i64 = 20;
    let mut rng = ChaCha8Rng::seed_from_u64(7);
    // Workload (two to a tenant), size, arrival and duration.
    let pods: Vec<[i64; 4]> =
        (0..200).map(|_| [0..16, 1..9, 0..120, 1..20].map(|range| rng.random_range(range))).collect();
    let pods: Vec<_> =
        pods.into_iter().map(|[workload, size, at, runs]| [workload, size, at * 100, runs * 100]).collect();
    let mut csv = String::new();
    for (name, [workload, size, arrival, duration]) in pods.iter().enumerate() {
        writeln!(csv, "{name},t{},w{},{size},1,{arrival},{duration}", workload / 2, workload % 2).unwrap();
    }
    let folder = Folder::with(&(0..5).map(|node| format!("{node},{ROOM},999\n")).collect::<String>(), &csv);

    let summaries = folder.json(SIMULATE);
    assert_eq!(summaries.len(), 5);
    for summary in summaries {
        let lines = folder.json(&format!("{SIMULATE} --strategy {}", summary["strategy"].as_str().unwrap()));
        let node = |pod: usize| lines[pod]["node"].as_str().unwrap().parse::<usize>().unwrap();
        let start = |pod: usize| lines[pod]["start_s"].as_i64().unwrap();
        let end = |pod: usize| start(pod) + pods[pod][3];
        // What `pod` finds at second `at`: the pods started earlier, or in that second and ahead of it.
        let found = |pod: usize, at| -> Vec<usize> {
            (0..pods.len())
                .filter(|&it| (start(it), pods[it][2], it) < (at, pods[pod][2], pod) && end(it) > at)
                .collect()
        };
        let fitting = |pod: usize, at| -> Vec<usize> {
            let mut used = [0; 5];
            found(pod, at).into_iter().for_each(|it| used[node(it)] += pods[it][1]);
            (0..5).filter(|&it| used[it] + pods[pod][1] <= ROOM).collect()
        };

        let mut exposure = 0;
        for (pod, &[workload, _, arrival, _]) in pods.iter().enumerate() {
            let (fits, running) = (fitting(pod, start(pod)), found(pod, start(pod)));
            assert!(start(pod) >= arrival && fits.contains(&node(pod)));
            assert!((arrival..start(pod)).step_by(100).all(|at| fitting(pod, at).is_empty()), "{pod} waited in vain");
            let replicas: HashSet<_> =
                running.iter().filter(|&&it| pods[it][0] == workload).map(|&it| node(it)).collect();
            assert!(fits.len() == 1 || replicas != HashSet::from([node(pod)]), "{pod} broke the replica rule");
            for other in running.into_iter().filter(|&it| node(it) == node(pod) && pods[it][0] / 2 != workload / 2) {
                exposure += (end(pod).min(end(other)) - start(pod) - 300).max(0);
            }
        }
        assert_eq!(summary["exposure_s"], exposure as f64);
        assert!(summary["waited"].as_u64() > Some(0), "the trace is too light to test waiting");
    }
}

#[test]
fn without_a_strategy_a_table_compares_them_all() {
    let text = Folder::with("x,9,9\ny,9,9\n", "1,a,w,1,1,0,3900\n2,b,w,1,1,0,3900\n").text(SIMULATE);
    let cells = |line: &str| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    let hours: HashMap<_, _> =
        text.lines().map(cells).filter(|row| row.len() == 7).map(|it| (it[0].clone(), it[1].clone())).collect();
    assert_eq!(
        ["learned", "greedy", "spread", "pack"].map(|name| &hours[name]),
        ["0.0", "0.0", "0.0", "1.0"],
        "{text}"
    );
    assert!(hours.contains_key("random"));
}

#[test]
fn a_spreadsheet_export_replays_like_the_clean_file() {
    let folder = Folder::with("x,2000,9\ny,2000,9\n", "1,a,w,1500,1,0,900\n2,b,w,500,1,0,900\n3,b,w,1500,1,7,900\n");
    let clean = folder.json(&format!("{SIMULATE} --strategy greedy"));
    folder.write("nodes.csv", "\u{feff}Nodes;;\r\nMemory MiB;Name;CPU milli\r\n9;x;2000,0\r\n;;\r\n9; y ;2000\r\n");
    assert_eq!(folder.json(&format!("{SIMULATE} --strategy greedy")), clean);
}

#[test]
fn bad_input_gets_one_line_that_names_the_cause() {
    for (nodes, pods, cause) in [
        ("", "", "nodes.csv has a header but no nodes"),
        ("x,1,1\nx,1,1\n", "", "nodes.csv: line 3: name \"x\" is also an earlier node's"),
        ("x,1,1\n", "p,a,w,500m,1,0,1\n", "pods.csv: line 2: cpu_milli \"500m\" is not a number"),
        ("x,1,1\n", "p,a,w,1,1,0,-1\n", "line 2: duration_s \"-1\" is not a whole number"),
        ("x,1,1\n", "p,,w,1,1,0,1\n", "line 2: tenant is empty"),
    ] {
        let message = Folder::with(nodes, pods).failure(SIMULATE);
        assert!(message.contains(cause), "{message}");
    }
    let folder = Folder::with("x,1,1\n", "");
    assert!(folder.failure("simulate --nodes nodes.csv --pods nodes.csv").contains("no column \"tenant\""));
    assert!(folder.failure(&format!("{SIMULATE} --model nodes.csv")).contains("not a placement model"));
    assert!(folder.failure("train --model missing/model.onnx").contains("cannot write"));
}

#[test]
fn training_depends_on_the_seed_but_not_on_threads_and_its_model_replays() {
    let folder = Folder::with("x,9,9\ny,9,9\n", "1,a,w,1,1,0,900\n");
    for (model, seed, threads) in [("one", 1, "1"), ("three", 1, "3"), ("other", 2, "2")] {
        let output = folder.run(&format!("train --model {model} --steps 1 --seed {seed}"), threads);
        assert!(String::from_utf8(output.stdout).unwrap().contains("Saved the model"));
    }
    assert_eq!(folder.read("one"), folder.read("three"));
    assert_ne!(folder.read("one"), folder.read("other"));
    assert_eq!(folder.json(&format!("{SIMULATE} --strategy learned --model one"))[0]["start_s"], 0);
}

#[test]
fn fine_tuning_on_a_trace_draws_its_curve_and_never_ends_worse_than_it_began() {
    let pods: String =
        (0..160).map(|it| format!("{it},t{},w{},{},1,{},9000\n", it % 13, it % 2, 1 + it % 3, it * 10)).collect();
    let folder = Folder::with(&(0..16).map(|node| format!("{node},24,99\n")).collect::<String>(), &pods);
    let curve = folder.json("train --model tuned --nodes nodes.csv --pods pods.csv --steps 4 --plot curve.svg");
    let cost = |point: &Value| point["versus_greedy"].as_f64().unwrap();
    let kept = curve.iter().find(|point| point["kept"] == true).unwrap();
    assert!(curve.len() == 5 && curve.iter().all(|point| cost(kept) <= cost(point)), "{curve:?}");
    assert!(curve.iter().any(|point| cost(point) != cost(&curve[0])), "training changed nothing");
    assert!(String::from_utf8(folder.read("curve.svg")).unwrap().contains("<polyline"));
    assert_eq!(folder.json(&format!("{SIMULATE} --strategy learned --model tuned")).len(), 160);

    let lonely = Folder::with("x,9,9\ny,9,9\n", "1,a,w,1,1,0,900\n");
    assert!(lonely.failure("train --model m --nodes nodes.csv --pods pods.csv").contains("two tenants"));
}

#[test]
fn an_autoscaler_trades_exposure_for_nodes() {
    let folder = Folder::with("x,9,9\ny,9,9\n", "1,a,w,1,1,0,3900\n2,b,w,1,1,0,3900\n");
    let learned = |flag| folder.json(&format!("{SIMULATE}{flag}")).swap_remove(0);
    let measures = ["", " --autoscale"].map(learned).map(|it| json!([it["exposure_s"], it["nodes_used"]]));
    assert_eq!(measures, [json!([0.0, 2.0]), json!([3600.0, 1.0])]);
}

#[test]
fn the_papers_experiment_reports_every_method_and_draws_three_plots() {
    let folder = Folder::with("", "");
    let lines = folder.json("paper --iterations 2 --plots plots");
    let methods: Vec<_> = lines.iter().map(|line| line["method"].as_str().unwrap()).collect();
    assert_eq!(methods[..5], ["Random", "SJF", "Tetris", "DRL k=0", "DRL k=1"]);
    assert!(lines[1]["slowdown"].as_f64() < lines[0]["slowdown"].as_f64(), "SJF is no quicker than chance");
    for plot in ["reward", "slowdown", "attacks"] {
        assert!(String::from_utf8(folder.read(&format!("plots/{plot}.svg"))).unwrap().contains("DRL k=2 k2=1"));
    }
}
