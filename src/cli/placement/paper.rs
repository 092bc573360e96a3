//! `wardkeep placement paper`: runs the paper's experiment, and prints its results beside the paper's.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde_json::{Map, json};

use crate::{
    cli::{
        output::{self, Output},
        plot::Chart,
    },
    placement::paper::{self, MITIGATIONS, Measures, Method, Mitigation, Report},
};

#[derive(clap::Args)]
pub struct Paper {
    /// How many gradient steps each learner takes.
    #[arg(long, default_value_t = 2500, value_parser = clap::value_parser!(u32).range(1..))]
    iterations: u32,
    /// The seed of the jobs and the learners.
    #[arg(long, default_value_t = output::SEED)]
    seed: u64,
    /// Also draw reward.svg, slowdown.svg and attacks.svg in this folder.
    #[arg(long, value_name = "FOLDER")]
    plots: Option<PathBuf>,
    /// How to print.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

impl Paper {
    pub fn run(self, out: &mut impl Write) -> anyhow::Result<()> {
        if let Some(folder) = &self.plots {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot write {}", folder.display()))?;
        }
        let progress = output::progress("Training", u64::from(self.iterations) * MITIGATIONS.len() as u64);
        let reports = paper::run(self.seed, self.iterations, || progress.inc(1));
        progress.finish_and_clear();
        self.plots.iter().try_for_each(|folder| draw(&reports, folder))?;

        if self.output == Output::Json {
            for Report { method, measures: Measures { rewards, slowdown, attacks }, .. } in &reports {
                let rewards: Map<_, _> =
                    MITIGATIONS.iter().zip(rewards).map(|(k, it)| (k.to_string(), json!(it))).collect();
                let line =
                    json!({"method": name(*method), "rewards": rewards, "slowdown": slowdown, "attacks": attacks});
                output::json_line(out, &line)?;
            }
            return Ok(());
        }
        writeln!(out, "Total reward of an episode, under each setting\n\n{}\n", rewards(&reports))?;
        writeln!(out, "Slowdown, and the pairs in an episode that reach t2\n\n{}", costs(&reports))?;
        Ok(())
    }
}

fn name(method: Method) -> String {
    match method {
        Method::Random => "Random".into(),
        Method::Sjf => "SJF".into(),
        Method::Tetris => "Tetris".into(),
        Method::Drl(mitigation) => format!("DRL {mitigation}"),
    }
}

fn rewards(reports: &[Report]) -> String {
    let settings = MITIGATIONS.map(|it| it.to_string());
    let mut table = output::table(
        &[&["METHOD"][..], &settings.each_ref().map(String::as_str), &["PAPER, CASE 1", "CASE 2"]].concat(),
    );
    for Report { method, measures, .. } in reports {
        // Its Table 3, which does not say what k was.
        let published = match method {
            Method::Random => ["-426.81", "-167.50"],
            Method::Sjf => ["-501.40", "-187.33"],
            Method::Tetris => ["-644.94", "-267.88"],
            Method::Drl(_) => ["-320.17", "-142.69"],
        };
        let ours = measures.rewards.map(|reward| format!("{reward:.1}"));
        table.add_row([name(*method)].into_iter().chain(ours).chain(published.map(Into::into)));
    }
    table.trim_fmt()
}

fn costs(reports: &[Report]) -> String {
    let mut table = output::table(&["METHOD", "SLOWDOWN", "BELOW RANDOM'S", "PAPER", "ATTACKS"]);
    let random = reports.iter().find(|it| it.method == Method::Random).map_or(f64::NAN, |it| it.measures.slowdown);
    for Report { method, measures: Measures { slowdown, attacks, .. }, .. } in reports {
        // Its Table 4.
        let published = match method {
            Method::Sjf => "60%",
            Method::Tetris => "63%",
            Method::Drl(Mitigation { k: 0.0, k2: 0.0 }) => "72%",
            Method::Drl(Mitigation { k: 1.0, k2: 0.0 }) => "71%",
            Method::Drl(Mitigation { k: 2.0, k2: 0.0 }) => "68%",
            Method::Random | Method::Drl(_) => "-",
        };
        let cut = format!("{:.0}%", 100.0 * (1.0 - slowdown / random));
        table.add_row([name(*method), format!("{slowdown:.2}"), cut, published.into(), format!("{attacks:.3}")]);
    }
    table.trim_fmt()
}

fn draw(reports: &[Report], folder: &Path) -> anyhow::Result<()> {
    let plot = |file: &str, title, label, value: fn(&Measures, usize) -> f64| {
        let learners = reports.iter().filter(|it| matches!(it.method, Method::Drl(_))).enumerate();
        let chart = learners.fold(Chart::new(title, "iteration", label), |chart, (setting, report)| {
            chart.line(&name(report.method), report.curve.iter().map(|(at, it)| ((*at).into(), value(it, setting))))
        });
        chart.save(&folder.join(file))
    };
    plot("reward.svg", "Each learner's own reward", "total reward", |it, setting| it.rewards[setting])?;
    plot("slowdown.svg", "Slowdown", "mean slowdown", |it, _| it.slowdown)?;
    plot("attacks.svg", "Pairs that reach t2", "attacks in an episode", |it, _| it.attacks)
}
