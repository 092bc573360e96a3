//! `wardkeep trust templates`.

use std::{
    cmp::Reverse,
    io::{Read, Write},
    path::PathBuf,
};

use super::source;
use crate::{
    cli::{
        output::{self, Output},
        scratch::Scratch,
    },
    formats::logs::Format,
    trust::Census,
};

/// This many bytes of the lines' numbers stay in memory.
const SPOOLED: usize = 2 << 20;

/// The arguments of `trust templates`.
#[derive(clap::Args)]
pub struct Templates {
    /// A log file, plain or gzipped; - is standard input
    log: PathBuf,
    /// The form of the log [default: the file's own; `sessions` must be named]
    #[arg(long)]
    format: Option<Format>,
    /// A table of the templates, or JSON with the template of each line
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

impl Templates {
    pub fn run(self) -> anyhow::Result<()> {
        let mut out = output::stdout();
        match self.output {
            Output::Table => self.table(&mut out)?,
            Output::Json => self.json(&mut out)?,
        }
        Ok(out.flush()?)
    }

    fn table(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let mut census = Census::default();
        source::lines(&self.log, self.format, |_, line| {
            census.add(line);
            Ok(())
        })?;
        let mut rows: Vec<_> = (1..).zip(census.templates().0).collect();
        rows.sort_by_key(|(_, template)| Reverse(template.lines));
        let mut table = output::table(&["ID", "LINES", "TEMPLATE"]);
        for (id, template) in rows {
            table.add_row([format!("{id}"), template.lines.to_string(), output::printable(&template.text)]);
        }
        Ok(writeln!(out, "{}", table.trim_fmt())?)
    }

    /// A line's template is known only at the end, so its number and its shape's wait in a temporary file.
    fn json(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let (mut census, mut waiting, mut lines) = (Census::default(), Scratch::new(SPOOLED), 0_u64);
        source::lines(&self.log, self.format, |number, line| {
            let Some(shape) = census.add(line) else { return Ok(()) };
            lines += 1;
            waiting.append(&(number as u64).to_le_bytes())?;
            Ok(waiting.append(&shape.to_le_bytes())?)
        })?;
        let mut waiting = waiting.finish()?;

        // There are few templates and many lines, so each one's part of a line is made once.
        let (templates, of_shapes) = census.templates();
        let mut parts = vec![Vec::new(); templates.len()];
        for ((id, template), part) in (1..).zip(templates).zip(&mut parts) {
            write!(part, r#"{{"template":{id},"text":"#)?;
            output::json(part, &template.text)?;
            part.extend(br#","line":"#);
        }
        let (mut number, mut shape) = ([0; 8], [0; 4]);
        for _ in 0..lines {
            waiting.read_exact(&mut number).and_then(|()| waiting.read_exact(&mut shape))?;
            out.write_all(&parts[of_shapes[u32::from_le_bytes(shape) as usize]])?;
            output::json(out, &u64::from_le_bytes(number))?;
            out.write_all(b"}\n")?;
        }
        Ok(())
    }
}
