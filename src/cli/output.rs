//! What every command's output shares: tables for people, JSON lines for programs, progress bars, saved files.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, anyhow, ensure};
use comfy_table::{Attribute, Cell, ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

/// The default of every `--seed`.
pub const SEED: u64 = 1;

/// 3 if `--fail-on` is met, since 1 is a failure and 2 is bad usage.
pub fn exit_code(is_met: bool) -> ExitCode {
    if is_met { 3.into() } else { ExitCode::SUCCESS }
}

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
    io::BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

/// Prints `text`. Where `print!` would panic at a closed pipe, this returns the error.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

/// Says `message` on standard error, on one line and under the program's name.
pub fn warn(message: &str) {
    eprintln!("wardkeep: {}", printable(message));
}

/// Writes `value` as JSON.
pub fn json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut Serializer::with_formatter(out, Inert))?)
}

/// Writes `value` as one line of JSON.
pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    json(out, value)?;
    out.write_all(b"\n")
}

/// Prints each of `values` as one line of JSON.
pub fn json_lines(values: impl IntoIterator<Item = impl Serialize>) -> io::Result<()> {
    let mut out = stdout();
    values.into_iter().try_for_each(|value| json_line(&mut out, &value))?;
    out.flush()
}

/// JSON asks only that C0 controls are escaped. This escapes the others that a terminal acts on.
struct Inert;

impl Formatter for Inert {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, mut text: &str) -> io::Result<()> {
        // Nearly all text is printable ASCII, which needs no decoding.
        let is_plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
        while !is_plain && let Some((place, found)) = text.char_indices().find(|&(_, it)| is_active(it)) {
            write!(out, "{}\\u{:04x}", &text[..place], u32::from(found))?;
            text = &text[place + found.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}

/// The columns that output should fit: `COLUMNS`, or else the terminal's.
pub fn width() -> Option<u16> {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    asked.or_else(|| Table::new().width()).filter(|&columns| columns > 0)
}

/// An empty table with no header, which fits the terminal and heeds `NO_COLOR`.
pub fn grid() -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.force_no_tty().style_text_only();
    if let Some(columns) = width() {
        table.set_width(columns);
    }
    if AutoStream::choice(&io::stdout()) != ColorChoice::Never {
        table.enforce_styling();
    }
    table
}

/// An empty table in the manner of kubectl's.
pub fn table(header: &[&str]) -> Table {
    let mut table = grid();
    table.set_header(header.iter().map(|title| Cell::new(title).add_attribute(Attribute::Bold)));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table
}

/// A bar on standard error, drawn only on a terminal.
pub fn progress(message: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {eta}").expect("the template is valid");
    ProgressBar::new(steps).with_style(style).with_message(message)
}

/// `text` on one line, with nothing that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.chars().map(|it| if is_active(it) { ' ' } else { it }).collect()
}

/// C0 and C1 controls, line separators, and Unicode's Bidi_Control, which reorders the text around it.
fn is_active(it: char) -> bool {
    it.is_control()
        || matches!(it, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// As [`replace`], except that a link is followed, and a pipe or a device, such as `/dev/null`, is written to.
pub fn save(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    // As text, or a pipe that closes early would pass for a reader of standard output that has had enough.
    let failed = |error| anyhow!("cannot write {}: {error}", path.display());
    if is_special(path) {
        return fs::write(path, bytes).map_err(failed);
    }
    replace(&destination(path).map_err(failed)?, bytes)
}

/// Puts a new regular file in place of whatever is at `path`, whole or not at all.
pub fn replace(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::Builder::new().make_in(folder_of(path), |path| fs::File::create_new(path))?;
        file.write_all(bytes)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Says now what `save` would say after minutes of work, and refuses to overwrite an input or another output.
pub fn ensure_writable<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> anyhow::Result<()> {
    let inputs = inputs.into_iter().map(|path| if path == "-" { Path::new("/dev/stdin") } else { path });
    let mut taken: Vec<_> = inputs.flat_map(fs::canonicalize).collect();
    for path in outputs {
        let cannot = || format!("cannot write {}", path.display());
        ensure!(!path.is_dir(), "{}: it is a folder", cannot());
        if !is_special(path) {
            let file = destination(path).with_context(cannot)?;
            tempfile::tempfile_in(folder_of(&file)).with_context(cannot)?;
            ensure!(!taken.contains(&file), "{}: it would overwrite an input or another output", cannot());
            taken.push(file);
        }
    }
    Ok(())
}

/// The file that `path` leads to, which need not exist yet.
fn destination(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|_| Ok(folder_of(path).canonicalize()?.join(path.file_name().unwrap_or_default())))
}

fn is_special(path: &Path) -> bool {
    path.exists() && !path.is_file()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn controls_go_and_other_scripts_stay() {
        assert_eq!(printable("a\x1b[2J\u{9b}b\u{202e}c\u{2066}\r\nשלום 店"), "a [2J b c   שלום 店");
    }

    #[test]
    fn saving_to_a_pipe_fills_it_and_leaves_it_a_pipe() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let reader = std::thread::spawn({
            let pipe = pipe.clone();
            || fs::read(pipe).unwrap()
        });
        save(&pipe, b"model").unwrap();
        assert!(!pipe.is_file());
        assert_eq!(reader.join().unwrap(), b"model");
    }

    #[test]
    fn an_input_is_known_through_a_link_and_a_device_takes_any_number_of_outputs() {
        let folder = tempfile::tempdir().unwrap();
        let [log, link, null] = [folder.path().join("log"), folder.path().join("link"), "/dev/null".into()];
        fs::write(&log, "").unwrap();
        std::os::unix::fs::symlink(&log, &link).unwrap();
        assert!(ensure_writable([&log], [&link]).is_err());
        ensure_writable([&log, &null, &null], [&null]).unwrap();
    }

    #[test]
    fn saving_to_a_link_fills_its_target() {
        let folder = tempfile::tempdir().unwrap();
        let [model, link] = ["model", "link"].map(|name| folder.path().join(name));
        fs::write(&model, "old").unwrap();
        std::os::unix::fs::symlink(&model, &link).unwrap();
        save(&link, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(model).unwrap(), b"new");
    }

    #[test]
    fn replacing_a_link_to_a_device_leaves_a_regular_file() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        std::os::unix::fs::symlink("/dev/null", &link).unwrap();
        replace(&link, b"token").unwrap();
        assert!(link.symlink_metadata().unwrap().is_file());
        assert_eq!(fs::read(link).unwrap(), b"token");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn json_keeps_the_text_and_shows_no_control(text in r"[\x00-\xa0\u{2026}-\u{2070}]{0,20}") {
            let mut line = Vec::new();
            json_line(&mut line, &text).unwrap();
            let line = String::from_utf8(line).unwrap();
            prop_assert!(!line.strip_suffix('\n').unwrap().contains(is_active));
            prop_assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
        }
    }
}
