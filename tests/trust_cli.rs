//! `wardkeep trust`, driven as a user would, on synthetic logs.

use std::{
    fs,
    io::{Read, Write},
    process::{Command, Output},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};
use tempfile::TempDir;

const STEPS: [&str; 5] = ["received", "checked", "charged", "packed", "shipped"];

/// A folder in which commands run.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    /// Standard input is the file `stdin`, if there is one.
    fn run(&self, arguments: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wardkeep"));
        command.current_dir(self.0.path()).arg("trust").args(arguments.split(' '));
        if let Ok(file) = fs::File::open(self.0.path().join("stdin")) {
            command.stdin(file);
        }
        command.output().unwrap()
    }

    fn text(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The value of `key` in each line of JSON output.
    fn column(&self, arguments: &str, key: &str) -> Vec<Value> {
        let text = self.text(&format!("{arguments} -o json"));
        text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[key].take()).collect()
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, message: &str) {
        let output = self.run(arguments);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && error.lines().count() == 1 && error.contains(message), "{error}");
    }
}

fn order(id: usize, steps: &[&str]) -> String {
    steps.iter().map(|step| format!("2027-01-02 10:00:00 INFO order-{id} was {step} in {id} ms\n")).collect()
}

fn orders(count: usize) -> String {
    (0..count).map(|id| order(id, &STEPS)).collect()
}

#[test]
fn every_form_of_a_log_gives_the_same_templates() {
    let lines = ["app took 3 ms", "app lost 10.0.0.1", "app took 71 ms"];
    let each = |form: &dyn Fn(&str) -> String| lines.map(form).concat().into_bytes();
    let docker = |log: &str| format!("{}\n", json!({"log": log, "stream": "stdout", "time": "2027"}));
    let journal =
        |message: Value| format!("{}\n", json!({"__REALTIME_TIMESTAMP": "1", "_COMM": "app", "MESSAGE": message}));
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(lines.join("\n").as_bytes()).unwrap();
    let forms = [
        ("text", lines.join("\n").into_bytes()),
        ("text", format!("\u{feff}\r\n{}\r\n", lines.join("\r\n\r\n")).into_bytes()),
        ("text", each(&|line| format!("\x1b[32m{line}\x1b[0m\n"))),
        ("text", gzip.finish().unwrap()),
        (
            "cri",
            each(&|line| format!("2027-01-02T10:00:00Z stdout P {}\r\n2027 stdout F {}\r\n", &line[..6], &line[6..])),
        ),
        ("docker", each(&|line| docker(&line[..6]) + &docker(&format!("{}\n", &line[6..])))),
        ("journal", each(&|line| journal(json!(line[4..])))),
        ("journal", each(&|line| journal(json!(line.as_bytes()[4..])))),
    ];
    for (format, contents) in forms {
        let folder = Folder::new();
        folder.write("stdin", contents);
        assert_eq!(folder.column("templates -", "template"), [1, 2, 1], "{format}");
        let texts = folder.column(&format!("templates stdin --format {format}"), "text");
        assert_eq!(texts, ["app took *", "app lost *", "app took *"], "{format}");
    }
}

#[test]
fn a_title_is_left_out_with_a_note_and_a_quoted_record_is_not_a_format() {
    let docker = format!("{}\n", json!({"log": "took 3 ms\n", "stream": "stdout"}));
    let folder = Folder::new();
    folder.write("docker", format!("# From node 7\n\n{}", docker.repeat(2)));
    folder.write("sessions", "Monday's jobs\n".to_owned() + &"job,open\n".repeat(6));
    for (arguments, text, note) in [
        ("templates docker", "took *", "above line 3"),
        ("templates docker --format docker", "took *", "above line 3"),
        ("templates sessions --format sessions", "#open", "above line 2"),
    ] {
        assert_eq!(folder.column(arguments, "text")[0], text);
        assert!(String::from_utf8(folder.run(arguments).stderr).unwrap().contains(note), "{arguments}");
    }
    folder.write("text", format!("cannot ship\n{docker}retrying\n"));
    assert_eq!(folder.column("templates text", "line"), [1, 2, 3]);
}

#[test]
fn every_line_of_a_long_log_gets_its_own_number_and_template() {
    let text = Folder::new().write("log", "up\n\ndown\n".repeat(100_000)).text("templates log -o json");
    assert_eq!(text.lines().count(), 200_000);
    let end = [r#"{"template":2,"text":"down","line":300000}"#, r#"{"template":1,"text":"up","line":299998}"#];
    assert!(text.lines().rev().take(2).eq(end));
}

#[test]
fn the_table_counts_every_finding_and_shows_the_lowest() {
    let (folder, shell) = (Folder::new(), "uid=0(root) gid=0(root)\n");
    folder.write("normal", orders(100)).text("learn normal --model m");
    let window = |foreign| orders(20 - foreign / 5) + &shell.repeat(foreign);
    let table = folder.write("later", window(30).repeat(45) + &window(80).repeat(2)).text("score later --model m");
    assert!(table.contains("47 windows: 0 Trusted, 0 Suspect, 47 Untrusted") && table.contains("4601-4700"), "{table}");
    assert_eq!(table.matches("never seen before").count(), 40);
}

#[test]
fn invalid_utf8_and_a_huge_line_do_not_stop_a_log() {
    let contents = [&b"bad \xff\xfe bytes\n"[..], &b"long ".repeat(4 << 20), b"\nbad \xc0 bytes\n"].concat();
    assert_eq!(Folder::new().write("log", contents).column("templates log", "template"), [1, 2, 1]);
}

#[test]
fn only_the_window_with_foreign_output_is_untrusted() {
    let (folder, shell) = (Folder::new(), "uid=0(root) gid=0(root)\n".repeat(25));
    folder.write("normal", orders(100)).write("later", orders(30) + &shell + &orders(31));
    folder.text("learn normal --model m");

    assert_eq!(folder.column("score later --model m", "state"), ["Trusted", "Untrusted", "Trusted", "Trusted"]);
    assert_eq!(folder.column("score later --model m", "last_line"), [100, 200, 300, 330]);
    assert!(folder.text("score later --model m").contains("25× uid=* gid=* (never seen before"));
    assert_eq!(folder.run("score later --model m --fail-on untrusted").status.code(), Some(3));
    assert_eq!(folder.run("score normal --model m --fail-on Suspect").status.code(), Some(0));
    assert_eq!(folder.write("short", shell).column("score short --model m", "state"), ["Untrusted"]);

    folder.write("empty", "\n").refuses("score empty --model m", "nothing to score");
    folder.refuses("score later --model m --session-key order", "learned from a stream");
    folder.refuses("score later --model m --format sessions", "learned from text");
}

#[test]
fn the_seed_alone_decides_the_model() {
    let folder = Folder::new();
    folder.write("log", orders(20));
    ["a", "b", "c --seed 2"].iter().for_each(|model| _ = folder.text(&format!("learn log --model {model}")));
    assert!(folder.read("a") == folder.read("b") && folder.read("a") != folder.read("c"));
}

#[test]
fn sessions_are_judged_by_novelty_counts_and_order() {
    let folder = Folder::new();
    let session = |reads: usize| format!("open send send {}ack ack close\n", "read ".repeat(reads));
    folder.write("normal", [0, 1, 2, 3, 5].map(session).concat().repeat(30));
    let cases = [
        (session(4), ""),
        ("new,open send send wipe ack ack close\n".into(), "never seen before"),
        ("short,open send send ack close\n".into(), "similar sessions have 2"),
        ("mixed,open ack ack send send close\n".into(), "out of order"),
        (format!("flood,{}", session(500)), "similar sessions have 5"),
    ];
    folder.write("later", cases.iter().map(|(line, _)| &**line).collect::<String>());
    folder.text("learn normal --format sessions --model m");

    let score = "score later --format sessions --model m";
    assert_eq!(folder.column(score, "id"), ["1", "new", "short", "mixed", "flood"]);
    assert_eq!(folder.column(score, "state"), ["Trusted", "Untrusted", "Untrusted", "Untrusted", "Untrusted"]);
    for (evidence, (_, why)) in folder.column(score, "evidence").iter().zip(cases) {
        assert!(evidence.to_string().contains(why), "{evidence}");
    }
    folder.refuses("score later --model m", "give the --format sessions or --session-key");
}

#[test]
fn a_key_gathers_interleaved_lines_into_sessions() {
    let folder = Folder::new();
    let later = order(1, &STEPS[..2]) + &order(2, &STEPS[..3]) + "no key here\n" + &order(1, &STEPS[2..]);
    folder.write("normal", orders(50)).write("later", later).text(r"learn normal --session-key order-\d+ --model m");
    let column = |key| folder.column(r"score later --session-key order-\d+ --model m", key);
    assert_eq!(column("id"), ["order-1", "order-2"]);
    assert_eq!([column("first_line"), column("last_line")], [[1, 3], [9, 5]]);
    assert_eq!(column("state"), ["Trusted", "Untrusted"]);
}

#[test]
fn a_very_rare_error_in_training_is_not_learned_as_normal() {
    let folder = Folder::new();
    let failing = |id| order(id, &STEPS) + &format!("ERROR order-{id} was charged twice\n");
    folder.write("normal", orders(500) + &failing(500) + &failing(501)).write("later", failing(1));
    folder.text(r"learn normal --session-key order-\d+ --model m");
    assert!(folder.text(r"score later --session-key order-\d+ --model m").contains("a very rare error"));
}

#[test]
fn a_journal_file_is_read_packed_or_not_and_refused_if_cut_short() {
    let (folder, packed) = (Folder::new(), fs::read("tests/fixtures/later.journal.gz").unwrap());
    let mut plain = Vec::new();
    GzDecoder::new(&packed[..]).read_to_end(&mut plain).unwrap();
    folder.write("stdin", &packed).write("plain", &plain).write("cut", &plain[..plain.len() / 4]);
    for arguments in ["templates -", "templates plain --format journal"] {
        assert_eq!(folder.column(arguments, "text"), ["sshd Invalid user * from *", "sudo authentication failure"]);
    }
    folder.refuses("templates cut", "cannot read this as a journal file");
}

#[test]
fn a_windows_log_that_is_cut_short_is_refused() {
    let header = |chunks: u8| {
        let mut header = [&b"ElfFile\0"[..], &[0; 4088]].concat();
        // Its own length, the format's version, the room for it, and the number of chunks.
        header[32..44].copy_from_slice(&[128, 0, 0, 0, 1, 0, 3, 0, 0, 16, chunks, 0]);
        header
    };
    let (folder, unused) = (Folder::new(), vec![0; 64 << 10]);
    folder.write("whole", [header(1), unused.clone()].concat()).text("templates whole");
    folder.write("between", [header(2), unused.clone()].concat()).refuses("templates between", "cut short after 69632");
    folder.write("within", [header(1), unused, b"ElfChnk\0".into()].concat()).refuses("templates within", "cut short");
}

#[test]
fn bad_input_gets_one_line_and_loses_nothing() {
    let folder = Folder::new();
    folder.write("log", orders(2)).write("m", "precious").write("commas", "a,b c\nd,e,f\n");
    folder.write("program", b"\x7fELF\0a\0b\0c\0d\0e").write("system.journal", "LPKSHHRH");
    folder.refuses("learn log --model m", "10 lines, and at least 50");
    folder.refuses("learn log --model log", "would overwrite");
    folder.refuses("learn absent --model m", "absent: No such file");
    folder.refuses("learn log --model m --session-key (", "unclosed group");
    folder.refuses("learn log --model m --session-key nowhere", "matches no line");
    folder.refuses("learn commas --model m --format sessions", "commas: line 2 has commas");
    folder.refuses("templates log --format cri", "line 1 is not in the format");
    folder.write("old", "one\rtwo\r").refuses("templates old", "carriage returns");
    folder.write("cut.evtx", "ElfFile\0").refuses("templates cut.evtx", "Windows event log");
    folder.refuses("templates log --format evtx", "Windows event log");
    folder.refuses("templates program", "binary file");
    folder.refuses("templates system.journal", "journalctl");
    folder.refuses("score log --model m", "m: not a trust model");
    assert_eq!(folder.read("m"), b"precious");
}
