//! What every command's output shares: tables for people, JSON lines for programs, progress bars, saved files.

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::Context;
use comfy_table::{Attribute, Cell, ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

/// The default of every `--seed`.
pub const SEED: u64 = 1;

/// The exit code when `--fail-on` is met; 1 is a failure and 2 is bad usage.
pub const FINDINGS: u8 = 3;

/// The values of `-o`.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Output {
    /// For people.
    #[default]
    Table,
    /// One JSON object a line.
    Json,
}

/// Buffered standard output.
pub fn stdout() -> impl Write {
    io::BufWriter::new(io::stdout().lock())
}

/// Writes `value` as one line of JSON.
pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

/// An empty table in the manner of kubectl's.
pub fn table(header: &[&str]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(header.iter().map(|title| Cell::new(title).add_attribute(Attribute::Bold)));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        table.force_no_tty();
    }
    table
}

/// A bar on standard error, drawn only on a terminal.
pub fn progress(message: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {eta}").expect("the template is valid");
    ProgressBar::new(steps).with_style(style).with_message(message)
}

/// `text` on one line, with nothing that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { ' ' } else { it }).collect()
}

/// Replaces the file at `path` whole or not at all.
pub fn save(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        file.write_all(bytes)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
