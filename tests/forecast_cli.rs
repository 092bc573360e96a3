//! Drives `wardkeep forecast` as a user does, on a synthetic series.

use std::{
    fs,
    process::{Command, Output},
};

use jiff::{SignedDuration, civil::DateTime};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::Value;
use tempfile::TempDir;

const FIT: &str = "fit past.csv --model model --risky-above load=90 --risky-above errors=3";

struct Folder(TempDir);

/// A load that wanders and spikes every hour, and errors that are rare.
fn rows() -> Vec<(DateTime, f64, u8)> {
    let (mut random, mut level) = (ChaCha8Rng::seed_from_u64(1), 50.0_f64);
    let row = |step: i64| {
        level = (level + random.random_range(-4.0..4.0)).clamp(10.0, 95.0);
        let time = jiff::civil::date(2026, 1, 31).at(0, 0, 0, 0) + SignedDuration::from_mins(5 * step);
        let load = if step % 12 == 0 { 99.125 } else { (8.0 * level).round() / 8.0 };
        (time, load, if random.random_bool(0.01) { 7 } else { 0 })
    };
    (0..1200).filter(|step| !(700..705).contains(step)).map(row).collect()
}

fn csv(rows: &[(DateTime, f64, u8)]) -> String {
    rows.iter()
        .fold("time,load,errors\n".into(), |text, (time, load, errors)| text + &format!("{time},{load},{errors}\n"))
}

impl Folder {
    fn fitted() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("past.csv", csv(&rows()[..600]));
        folder.write("future.csv", csv(&rows()[600..]));
        folder.text(FIT);
        folder
    }

    fn write(&self, name: &str, contents: String) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn run(&self, arguments: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wardkeep"));
        command.current_dir(&self.0).arg("forecast").args(arguments.split(' ')).output().unwrap()
    }

    fn text(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn predict(&self, series: String) -> Vec<(bool, f64)> {
        self.write("series.csv", series);
        let text = self.text("predict series.csv --model model --steps 3 -o json");
        let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.map(|line| (line["risky"].as_bool().unwrap(), line["probability"].as_f64().unwrap())).collect()
    }
}

#[test]
fn every_row_is_labelled_by_any_named_column_and_forecast_better_than_by_persistence() {
    let future = &rows()[600..];
    let lines = Folder::fitted().predict(csv(future));
    assert!(lines.iter().map(|line| line.0).eq(future.iter().map(|&(_, load, errors)| load > 90.0 || errors > 3)));
    let error = |of: fn((bool, f64)) -> f64| -> f64 {
        lines.windows(4).map(|rows| (of(rows[0]) - f64::from(rows[1..].iter().any(|row| row.0))).powi(2)).sum()
    };
    assert!(error(|line| line.1) < 0.25 * error(|line| line.0.into()));
}

#[test]
fn a_row_s_probability_does_not_depend_on_later_rows() {
    let (folder, future) = (Folder::fitted(), &rows()[600..]);
    let whole = folder.predict(csv(future));
    for kept in [1, 2, 101, 333] {
        assert_eq!(folder.predict(csv(&future[..kept])), whole[..kept]);
        let mut changed = future.to_vec();
        changed[kept..].iter_mut().for_each(|row| row.1 = 1e6);
        let changed = folder.predict(csv(&changed));
        assert!(changed[..kept] == whole[..kept] && changed[kept..] != whole[kept..]);
    }
}

#[test]
fn a_german_spreadsheet_with_the_newest_row_first_gives_the_same_forecasts() {
    let (folder, future) = (Folder::fitted(), &rows()[600..]);
    let line = |(time, load, errors): &(DateTime, f64, u8)| {
        format!("{};{errors};{}\r\n", time.strftime("%d.%m.%Y %H:%M"), load.to_string().replace('.', ","))
    };
    let mut lines =
        folder.predict(format!("\u{feff}Zeit;Errors;Load\r\n{}", future.iter().rev().map(line).collect::<String>()));
    lines.reverse();
    assert_eq!(lines, folder.predict(csv(future)));
}

#[test]
fn a_file_that_begins_later_keeps_the_schedule_in_phase() {
    // The load spikes in rows 600 and 612, and a forecast looks three rows ahead.
    let lines = Folder::fitted().predict(csv(&rows()[605..612]));
    assert!(lines[..4].iter().all(|line| line.1 < 0.5) && lines[4..].iter().all(|line| line.1 > 0.5), "{lines:?}");
}

#[test]
fn fitted_rows_get_their_lines_with_a_warning_and_are_not_scored() {
    let folder = Folder::fitted();
    assert_eq!(folder.predict(csv(&rows())).len(), rows().len());
    let output = folder.run("predict series.csv --model model --steps 3");
    assert!(String::from_utf8_lossy(&output.stdout).contains("Brier score over 592 rows"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("600 rows are no later than the fit's last"));
    assert!(folder.run("predict future.csv --model model --steps 3").stderr.is_empty());
}

#[test]
fn an_empty_cell_gets_a_line_and_is_not_risky() {
    let lines = Folder::fitted().predict("time,load,errors\n1,99,0\n2,,0\n3,null,9\n4,,\n".into());
    assert_eq!(lines.iter().map(|line| line.0).collect::<Vec<_>>(), [true, false, true, false]);
}

#[test]
fn without_limits_the_paper_s_weighted_rule_decides_under_every_method() {
    let folder = Folder::fitted();
    let risky = |options: &str| {
        folder.text(&format!("fit past.csv --model model {options}"));
        folder.predict("load,errors\n99,0\n10,7\n99,7\n".into()).iter().map(|line| line.0).collect::<Vec<_>>()
    };
    assert_eq!(risky("--weight errors=2"), [false, true, true]);
    for options in
        ["--states 4", "--abstraction mahalanobis --solver value", "--abstraction mixture --solver gauss-seidel"]
    {
        assert_eq!(risky(options), [false, false, true], "{options}");
    }
}

#[test]
fn people_get_scores_a_path_and_plots_and_the_model_is_repeatable() {
    let folder = Folder::fitted();
    let model = folder.read("model");
    let text = folder.text("predict future.csv --model model --steps 3 --plot plot.svg --calibration calibration.svg");
    for part in
        ["Brier score over 592 rows", "RISK FOLLOWED", "After 2026-02-04T03:55:00", "LIKELIEST PATH", "(unsafe)"]
    {
        assert!(text.contains(part), "{text}");
    }
    assert!(["plot.svg", "calibration.svg"].iter().all(|name| folder.read(name).starts_with(b"<svg")));
    folder.text(FIT);
    assert_eq!(folder.read("model"), model);
}

#[test]
fn a_mistake_gets_one_line_that_names_it() {
    let folder = Folder::fitted();
    folder.write("percent.csv", "load,errors\n5%,0\n".into());
    folder.write("short.csv", "time,load\n1,5\n2,6\n".into());
    for (arguments, message) in [
        (
            "fit past.csv --model m --risky-above cpu=1",
            "cannot read past.csv: the header on line 1 has no column \"cpu\"",
        ),
        ("fit past.csv --model m --risky-above load=1 --risky-above LOAD=2", "\"load\" is named twice"),
        ("fit past.csv --model m --weight load=0 --weight errors=0", "no row could ever be risky"),
        ("fit short.csv --model m", "it takes at least 10 rows, and there are 2"),
        ("predict percent.csv --model model --steps 1", "\"load\" has the unit %, and was fitted with no unit"),
        ("predict short.csv --model model --steps 1", "has no column \"errors\""),
        ("predict past.csv --model past.csv --steps 1", "cannot load past.csv: it is not a model from `forecast fit`"),
    ] {
        let output = folder.run(arguments);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && error.lines().count() == 1 && error.contains(message), "{error}");
    }
}
