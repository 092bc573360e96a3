//! Reads the logs that a command names, as a stream or as sessions.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use bstr::ByteSlice;
use foldhash::HashMap;
use regex::bytes::Regex;

use crate::{
    cli::output,
    formats::{
        input,
        logs::{self, Entry, Format, Session},
    },
    trust::{Line, Recording},
};

/// Logs, and how to read them.
#[derive(clap::Args)]
pub struct Source {
    /// Log files, plain or gzipped; - is standard input
    #[arg(required = true, value_name = "LOG")]
    pub logs: Vec<PathBuf>,
    /// The form of the logs [default: each file's own; `sessions` must be named]
    #[arg(long)]
    format: Option<Format>,
    /// Group lines into sessions by this regular expression's whole match
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    session_key: Option<String>,
}

/// Where a session or a window lies.
pub struct Span {
    /// Which of the logs it begins in.
    pub log: usize,
    pub id: String,
    pub first_line: usize,
    pub last_line: usize,
}

/// Sessions, in the order of their first lines.
#[derive(Default)]
pub struct Sessions {
    pub recording: Recording,
    pub spans: Vec<Span>,
}

impl Source {
    pub fn has_sessions(&self) -> bool {
        self.format == Some(Format::Sessions) || self.session_key.is_some()
    }

    /// Hands each line of one log to `each`, with its number.
    pub fn lines(&self, path: &Path, each: impl FnMut(usize, Line<'_>) -> anyhow::Result<()>) -> anyhow::Result<()> {
        lines(path, self.format, each)
    }

    /// The sessions in all logs. One key is one session, also across logs.
    pub fn sessions(&self, mut check: impl FnMut(Line<'_>) -> anyhow::Result<()>) -> anyhow::Result<Sessions> {
        match (&self.session_key, self.format) {
            (Some(_), Some(Format::Sessions)) => {
                bail!("--format sessions already has its sessions; drop --session-key")
            }
            (Some(key), _) => self.keyed(&compile(key)?, check),
            (None, _) => {
                check(Line::Name(""))?;
                self.listed()
            }
        }
    }

    fn listed(&self) -> anyhow::Result<Sessions> {
        let Sessions { mut recording, mut spans } = Sessions::default();
        for (log, path) in self.logs.iter().enumerate() {
            entries(path, self.format, |line, entry| {
                if let Entry::Session(Session { id, events }) = entry {
                    events.split_whitespace().for_each(|name| recording.push(spans.len(), Line::Name(name)));
                    let id = id.map_or_else(|| line.to_string(), Into::into);
                    spans.push(Span { log, id, first_line: line, last_line: line });
                }
                Ok(())
            })?;
        }
        Ok(Sessions { recording, spans })
    }

    fn keyed(&self, key: &Regex, mut check: impl FnMut(Line<'_>) -> anyhow::Result<()>) -> anyhow::Result<Sessions> {
        let Sessions { mut recording, mut spans } = Sessions::default();
        let (mut numbers, mut found, mut keyless) = (HashMap::<Vec<u8>, usize>::default(), Vec::new(), Vec::new());
        for (log, path) in self.logs.iter().enumerate() {
            self.lines(path, |number, line| {
                check(line)?;
                let Line::Text(text) = line else { bail!("its events have no text for --session-key to match") };
                let mut copied = 0;
                found.clear();
                keyless.clear();
                for id in key.find_iter(text).filter(|id| !id.is_empty()) {
                    found.push(numbers.get(id.as_bytes()).copied().unwrap_or_else(|| {
                        let text = id.as_bytes().to_str_lossy().into();
                        spans.push(Span { log, id: text, first_line: number, last_line: number });
                        *numbers.entry(id.as_bytes().into()).or_insert(spans.len() - 1)
                    }));
                    // The key is a value even where it is spelled like a word.
                    keyless.extend_from_slice(&text[copied..id.start()]);
                    keyless.push(b'0');
                    copied = id.end();
                }
                keyless.extend_from_slice(&text[copied..]);
                found.sort_unstable();
                found.dedup();
                for &session in &found {
                    recording.push(session, Line::Text(&keyless));
                    if spans[session].log == log {
                        spans[session].last_line = number;
                    }
                }
                Ok(())
            })?;
        }
        ensure!(!spans.is_empty(), "--session-key {key} matches no line");
        Ok(Sessions { recording, spans })
    }
}

/// Hands each line of a log to `each`, with its number. A session's events count as lines.
pub fn lines(
    path: &Path,
    format: Option<Format>,
    mut each: impl FnMut(usize, Line<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    entries(path, format, |number, entry| match entry {
        Entry::Text(text) => each(number, Line::Text(text)),
        Entry::Name(name) => each(number, Line::Name(name)),
        Entry::Session(session) => {
            session.events.split_whitespace().try_for_each(|name| each(number, Line::Name(name)))
        }
    })
}

fn entries(
    path: &Path,
    format: Option<Format>,
    each: impl FnMut(usize, Entry<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let read = || logs::read(input::open(path)?, format, each);
    if let Some(note) = read().with_context(|| path.display().to_string())? {
        output::warn(&format!("{}: {note}", path.display()));
    }
    Ok(())
}

fn compile(key: &str) -> anyhow::Result<Regex> {
    // The error's other lines draw the pattern with a mark under it.
    Regex::new(key).map_err(|error| {
        let error = error.to_string();
        anyhow::anyhow!(
            "--session-key {key}: {}",
            error.lines().last().unwrap_or_default().trim_start_matches("error: ")
        )
    })
}
