//! `wardkeep propose`: prints a RiskPolicy drawn from what runs in the cluster. It applies nothing.

mod draft;

use std::{io::Write, process::ExitCode};

use anyhow::Context;
use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::json;

use self::draft::{Draft, Observed};
use super::{
    connection::{self, Connection, plain},
    installation::Installation,
    output::{self, printable},
    status::readiness::{self, Verdict},
};
use crate::{api::RiskPolicy, domain::Mode};

#[derive(clap::Args)]
pub struct Arguments {
    /// The RiskPolicy that the new one outranks, and whose settings it keeps.
    #[arg(value_name = "POLICY", default_value = "default")]
    from: String,
    /// Propose for this namespace alone, from the policy that governs it.
    #[arg(short, long, conflicts_with = "from")]
    namespace: Option<String>,
    /// The new policy's mode.
    #[arg(long, default_value = "Warn", value_parser = ["Audit", "Warn", "Enforce"], ignore_case = true)]
    mode: String,
    /// The new policy's name [default: the namespace, or the old name and the mode].
    #[arg(long)]
    name: Option<String>,
    /// YAML with the reasons as comments, or JSON with them on standard error.
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

impl Arguments {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let client = self.connection.client().await?;
        let installation = Installation::require(&client).await?;
        let base = match &self.namespace {
            Some(name) => {
                installation.governing(&client, name).await?.with_context(|| format!("no policy covers {name}"))?
            }
            None => installation.policy(&self.from)?,
        };
        let (pods, bindings) =
            tokio::try_join!(connection::pods(&client, &[]), connection::all(&client)).map_err(plain)?;
        let observed =
            Observed { landscape: installation.landscape(&client).await?, pods, bindings, now: Timestamp::now() };
        let mode = [Mode::Audit, Mode::Warn, Mode::Enforce]
            .into_iter()
            .find(|it| it.to_string().eq_ignore_ascii_case(&self.mode));
        let mode = mode.context("there is no such mode")?;
        let Draft { spec, mut notes } = Draft::new(base, self.namespace.as_deref(), mode, &observed);

        let readiness = readiness::assess(base, installation.is_led(&client).await?, observed.now);
        if mode != Mode::Audit && readiness.verdict == Verdict::NotYet {
            let warning = format!("NOT YET SAFE to enforce: {}.", readiness.blockers.join("; "));
            // Standard output may be on its way into kubectl.
            output::warn(&warning);
            notes.insert(0, warning);
        }
        let usual = || format!("{}-{}", base.name_any(), mode.to_string().to_lowercase());
        let name = self.name.or(self.namespace).unwrap_or_else(usual);
        let policy = json!({
            "apiVersion": RiskPolicy::api_version(&()), "kind": RiskPolicy::kind(&()),
            "metadata": {"name": name}, "spec": spec,
        });
        let mut out = output::stdout();
        if self.output == Format::Json {
            notes.iter().for_each(|note| eprintln!("{}", printable(note)));
            output::json_line(&mut out, &policy)?;
        } else {
            notes.iter().try_for_each(|note| writeln!(out, "# {}", printable(note)))?;
            out.write_all(serde_saphyr::to_string(&policy)?.as_bytes())?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
