//! `wardkeep access model`.

use std::{io::Write, process::ExitCode};

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use serde_json::json;

use crate::{
    access::knowledge::{Errors, Knowledge},
    cli::{
        connection::{Connection, plain, plain_in},
        installation::DEFAULT_HOME,
        output::{self, Output},
    },
    cluster::{KnowledgeStore, names},
};

/// The arguments of `wardkeep access model`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Go back to the model before, and forget the rulings that only the serving one has learned from.
    #[arg(long)]
    rollback: bool,
    /// The namespace that Wardkeep is installed in.
    #[arg(short, long, default_value = DEFAULT_HOME)]
    namespace: String,
    /// A summary for people, or one JSON line.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let client = arguments.connection.client().await?;
    let store = KnowledgeStore::new(&client, &arguments.namespace);
    let in_words = |error: anyhow::Error| error.downcast().map_or_else(|other| other, plain);
    // Without this, a cluster that lacks Wardkeep would seem to serve the shipped model.
    let maps = Api::<ConfigMap>::namespaced(client, &arguments.namespace);
    maps.get_metadata(names::LEADER).await.map_err(|it| plain_in(&arguments.namespace, it))?;
    if arguments.rollback {
        let withdrawn = store.update(Knowledge::roll_back).await.map_err(in_words)?;
        let withdrawn = withdrawn.context("the shipped model serves, so there is none to go back to")?;
        eprintln!("Model {} is withdrawn.", withdrawn.number);
    }
    let knowledge = store.get().await.map_err(in_words)?;
    let mut out = output::stdout();
    match arguments.output {
        Output::Json => output::json_line(&mut out, &as_json(&knowledge))?,
        Output::Table => describe(&mut out, &knowledge)?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn as_json(knowledge: &Knowledge) -> serde_json::Value {
    let (benign, misuse) = knowledge.counts();
    let pair = |[serving, retrained]: [Errors; 2]| json!({"serving": serving, "retrained": retrained});
    json!({
        "model": knowledge.serving().map_or(0, |model| model.number),
        "promoted": knowledge.serving().map(|model| model.at),
        "cases": {"benign": benign, "misuse": misuse},
        "retraining": knowledge.attempt().map(|it| json!({
            "time": it.at,
            "passed": it.trial.is_passed(),
            "labelled": pair(it.trial.labelled),
            "generated": pair(it.trial.generated),
        })),
    })
}

fn describe(out: &mut impl Write, knowledge: &Knowledge) -> std::io::Result<()> {
    match knowledge.serving() {
        Some(model) => writeln!(out, "Serving:     model {}, promoted at {:.0}", model.number, model.at)?,
        None => writeln!(out, "Serving:     the shipped model")?,
    }
    let (benign, misuse) = knowledge.counts();
    writeln!(out, "Knowledge:   {benign} requests ruled benign, {misuse} ruled misuse")?;
    let Some(attempt) = knowledge.attempt() else {
        return writeln!(out, "Retraining:  none yet; it needs rulings on a few identities, since some are held out");
    };
    let verdict =
        if attempt.trial.is_passed() { "did no worse, and was promoted" } else { "did worse, and was refused" };
    writeln!(out, "Retraining:  last at {:.0}; its model {verdict}\n", attempt.at)?;
    let mut table = output::table(&["HELD OUT", "REQUESTS", "FALSE DENIALS", "MISSES"]);
    for (name, [old, new]) in [("ruled on", attempt.trial.labelled), ("generated", attempt.trial.generated)] {
        let change = |old, new| format!("{old} -> {new}");
        let (denials, misses) = (change(old.false_denials, new.false_denials), change(old.misses, new.misses));
        table.add_row([name.to_owned(), new.requests.to_string(), denials, misses]);
    }
    writeln!(out, "{}", table.trim_fmt())
}
