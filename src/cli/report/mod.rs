//! `wardkeep report`: a replay of audit logs and a scan of a cluster, as one HTML file.

mod html;

use std::{path::PathBuf, process::ExitCode};

use anyhow::ensure;

use super::{
    access::rules::Rules,
    exposure::Scanner,
    output::{self, printable},
};
use crate::domain::Verdict;

#[derive(clap::Args)]
pub struct Arguments {
    /// Audit logs, as for `access replay`.
    #[arg(value_name = "AUDIT", required_unless_present = "scan")]
    logs: Vec<PathBuf>,
    /// Add a read-only exposure scan of the cluster. Without this, no cluster is contacted.
    #[arg(long)]
    scan: bool,
    /// The file to write; `-` is standard output.
    #[arg(long, value_name = "FILE", default_value = "wardkeep-report.html")]
    html: PathBuf,
    /// Exit with 3, once the file is written, if it has such a finding. It can be repeated.
    #[arg(long, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    fail_on: Vec<FailOn>,
    #[command(flatten, next_help_heading = "Replay")]
    rules: Rules,
    #[command(flatten, next_help_heading = "Scan")]
    scanner: Scanner,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    /// Enforce would warn of a request, or deny it.
    Warn,
    /// Enforce would deny a request.
    Deny,
    /// Two tenants are on one node.
    Shared,
    /// They have been for the attack time.
    Exposed,
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let file = Some(&self.html).filter(|path| path.as_os_str() != "-");
        let inputs = self.logs.iter().chain(&self.rules.policy).chain(&self.scanner.connection.kubeconfig);
        output::ensure_writable(file, inputs)?;
        let judged = (!self.logs.is_empty()).then(|| self.rules.judge(&self.logs, |_, _| Ok(()))).transpose()?;
        let scan = self.scan.then(|| self.scanner.scan()).transpose()?;
        let met = self.fail_on.iter().map(|it| match it {
            FailOn::Warn => judged.as_ref().map(|it| it.reaches(Verdict::Warn)),
            FailOn::Deny => judged.as_ref().map(|it| it.reaches(Verdict::Deny)),
            FailOn::Shared => scan.as_ref().map(|it| it.total.all > 0),
            FailOn::Exposed => scan.as_ref().map(|it| it.total.launch > 0),
        });
        let met: Vec<_> = met.collect();
        ensure!(!met.contains(&None), "--fail-on warn and deny need an audit log; shared and exposed need --scan");

        let html = html::render(judged.as_ref(), scan.as_ref())?;
        if let Some(file) = file {
            output::save(file, html.as_bytes())?;
            eprintln!("Wrote {}.", printable(&file.display().to_string()));
        } else {
            output::print(&html)?;
        }
        Ok(output::exit_code(met.contains(&Some(true))))
    }
}
