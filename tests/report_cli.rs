//! `wardkeep report`, and the names that the binary runs under, with no cluster.

use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Command, Output},
};

use serde_json::json;
use tempfile::TempDir;

const HOSTILE: &str = "<script>alert(1)</script>\"'><img src=x onerror=alert(2)>\u{202e}\u{9b}";
const POLICY: &str = "kind: RiskPolicy
spec:
  namespaceSelector: {}
  access: {dataClasses: [{name: bait, resource: secrets, names: ['bait*'], sensitivity: Decoy}]}";

/// Runs the binary as `name`, beside a log in which a hostile name takes a decoy. It has no kubeconfig that works.
fn run(name: &str, arguments: &str, environment: &[(&str, &str)]) -> (Output, TempDir) {
    let event = |minute: u32, user: &str, secret: &str| {
        let event = json!({
            "auditID": format!("id-{minute}"), "stage": "ResponseComplete", "verb": "get", "user": {"username": user},
            "objectRef": {"resource": "secrets", "namespace": "shop", "name": secret}, "responseStatus": {"code": 200},
            "requestReceivedTimestamp": format!("2027-01-02T10:{minute:02}:00.000000Z"),
        });
        format!("{event}\n")
    };
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("audit.log"), event(0, "alice", "db") + &event(9, HOSTILE, &format!("bait{HOSTILE}")))
        .unwrap();
    fs::write(folder.path().join("policy.yaml"), POLICY).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_wardkeep"));
    command.arg0(name).args(shlex::split(arguments).unwrap()).current_dir(&folder);
    (command.env_clear().env("KUBECONFIG", "absent").envs(environment.iter().copied()).output().unwrap(), folder)
}

fn printed(name: &str, arguments: &str, environment: &[(&str, &str)]) -> String {
    let (output, _) = run(name, arguments, environment);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_report_stands_alone_and_keeps_names_as_text() {
    let (output, folder) = run("wardkeep", "report audit.log --policy policy.yaml --fail-on deny", &[]);
    assert_eq!(output.status.code(), Some(3), "{output:?}");
    let html = fs::read_to_string(folder.path().join("wardkeep-report.html")).unwrap();
    assert!(html.contains("<svg") && html.contains("<b>1 of 2</b>identities denied"), "{html}");
    assert_eq!(html.matches("&lt;script&gt;alert(1)").count(), 2, "{html}");
    for foreign in ["<script", "<img", "<link", "href=", "url(", "\u{202e}", "\u{9b}"] {
        assert!(!html.contains(foreign), "{foreign}");
    }
}

#[test]
fn findings_fail_a_report_only_when_asked_and_an_unanswerable_question_always_does() {
    let code = |arguments| run("wardkeep", arguments, &[]).0.status.code().unwrap();
    assert_eq!(code("report audit.log --policy policy.yaml"), 0);
    assert_eq!(code("report audit.log --fail-on warn,deny"), 0);
    assert_eq!(code("report audit.log --fail-on exposed"), 1);
    assert_eq!(code("report policy.yaml"), 1);
    assert_eq!(code("report"), 2);
}

#[test]
fn no_color_drops_the_colour_and_keeps_the_wrapping() {
    let replay = |environment| printed("wardkeep", "access replay audit.log --policy policy.yaml", environment);
    assert!(replay(&[("CLICOLOR_FORCE", "1")]).contains('\x1b'));
    let plain = replay(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1"), ("COLUMNS", "90")]);
    assert!(!plain.contains(['\x1b', '\u{9b}', '\u{202e}']), "{plain:?}");
    assert!(plain.lines().take_while(|line| !line.is_empty()).all(|line| line.chars().count() <= 90), "{plain}");
}

#[test]
fn as_a_plugin_it_goes_by_kubectls_name_and_completes() {
    assert!(printed("/bin/kubectl-wardkeep", "explain --help", &[]).contains("Usage: kubectl wardkeep explain"));
    let complete = |words| printed("kubectl_complete-wardkeep", words, &[]);
    assert_eq!(complete("doc"), "doctor\n:4\n");
    assert_eq!(complete("accept --all --dry"), "--dry-run\n:4\n");
    assert_eq!(complete("status -o ''"), "table\njson\n:4\n");
    assert_eq!(complete("access replay ''"), ":0\n");
    for shell in ["bash", "zsh", "fish"] {
        assert!(printed("wardkeep", &format!("completions {shell}"), &[]).contains("report-leak"));
    }
}

#[test]
fn no_command_overwrites_its_input_or_writes_one_file_twice() {
    for arguments in [
        "report audit.log --html ./audit.log",
        "report audit.log --policy policy.yaml --html policy.yaml",
        "access train audit.log --label misuse --model audit.log",
        "forecast fit audit.log --model audit.log",
        "forecast predict audit.log --model policy.yaml --steps 1 --plot policy.yaml",
        "forecast predict audit.log --model policy.yaml --steps 1 --plot new --calibration new",
        "placement train --nodes policy.yaml --pods audit.log --model audit.log",
        "placement train --steps 1 --model new --plot new",
        "placement export --nodes new --pods ./new",
    ] {
        let (output, _) = run("wardkeep", arguments, &[]);
        let is_refused = String::from_utf8_lossy(&output.stderr).contains("would overwrite");
        assert!(is_refused && output.status.code() == Some(1), "{arguments}: {output:?}");
    }
}
