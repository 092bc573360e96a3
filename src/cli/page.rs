//! An answer for people: sections of facts and rows, and then the commands to run next.
//!
//! Commands put text into a page as it comes. It is made printable here, in one place, and fitted to the terminal.

mod words;

use std::{collections::BTreeMap, io};

use comfy_table::{Attribute, Cell, Color, ColumnConstraint, Table};
use serde::{Serialize, Serializer};

pub use self::words::{count, reasons_of, some, span};
use super::{
    connection::Connection,
    output::{self, printable},
    program,
};
use crate::domain::TrustState;

/// A table's last column needs this much, or its rows are written one under another.
const LAST_COLUMN: u16 = 30;

/// How some text should be taken.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Warning,
    Bad,
}

impl From<TrustState> for Tone {
    fn from(state: TrustState) -> Self {
        match state {
            TrustState::Trusted => Self::Good,
            TrustState::Learning | TrustState::Unknown => Self::Plain,
            TrustState::Suspect => Self::Warning,
            TrustState::Untrusted => Self::Bad,
        }
    }
}

/// Text with a tone.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Text(String, #[serde(skip)] Tone);

impl Tone {
    pub fn of(self, text: impl ToString) -> Text {
        Text(text.to_string(), self)
    }
}

impl<T: Into<String>> From<T> for Text {
    fn from(text: T) -> Self {
        Self(text.into(), Tone::Plain)
    }
}

impl Text {
    fn cell(&self) -> Cell {
        let cell = Cell::new(printable(&program::reword(&self.0)));
        match self.1 {
            Tone::Plain => cell,
            Tone::Good => cell.fg(Color::Green),
            Tone::Warning => cell.fg(Color::Yellow),
            Tone::Bad => cell.fg(Color::Red),
        }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Page {
    sections: Vec<Section>,
    next: Vec<Step>,
}

#[derive(Debug, Default, Serialize)]
pub struct Section {
    title: String,
    facts: Vec<Fact>,
    rows: Rows,
}

#[derive(Debug, Serialize)]
struct Fact {
    label: String,
    text: Text,
}

#[derive(Debug, Default)]
struct Rows {
    header: Vec<String>,
    cells: Vec<Vec<Text>>,
}

#[derive(Debug, Serialize)]
struct Step {
    command: String,
    why: String,
}

impl Page {
    /// Starts a section. One that stays empty shows its title only.
    pub fn section(&mut self, title: impl Into<String>) -> &mut Section {
        self.sections.push_mut(Section { title: title.into(), ..Section::default() })
    }

    /// Adds a section that is one table, unless that has no rows.
    pub fn table(&mut self, title: impl Into<String>, header: &[&str], rows: impl IntoIterator<Item = Vec<Text>>) {
        let cells = Vec::from_iter(rows);
        if !cells.is_empty() {
            self.section(title).rows = Rows { header: header.iter().map(|&it| it.into()).collect(), cells };
        }
    }

    /// Suggests a command, which begins with `wardkeep` or `kubectl` and is quoted for a shell.
    pub fn next(&mut self, command: impl Into<String>, why: impl Into<String>) {
        let step = Step { command: command.into(), why: why.into() };
        if self.next.iter().all(|it| it.command != step.command) {
            self.next.push(step);
        }
    }

    /// Makes the suggested commands reach the cluster that `connection` does, under the program's own name.
    pub fn aimed(mut self, connection: &Connection) -> Self {
        self.next.iter_mut().for_each(|step| step.command = program::aim(&step.command, &connection.flags()));
        self
    }

    pub fn print(&self) -> io::Result<()> {
        output::print(&self.render(output::width()))
    }

    fn render(&self, width: Option<u16>) -> String {
        let mut blocks: Vec<_> = self.sections.iter().map(|section| section.render(width)).collect();
        if !self.next.is_empty() {
            // A command is never wrapped, so that it can be pasted.
            let step = |it: &Step| {
                let why = lay_out([vec![Cell::new("  #"), Cell::new(printable(&it.why))]], 1, width);
                format!("{why}  {}\n", printable(&it.command))
            };
            blocks.push(heading("Next", width) + &self.next.iter().map(step).collect::<String>());
        }
        blocks.join("\n")
    }
}

impl Section {
    pub fn fact(&mut self, label: impl Into<String>, text: impl Into<Text>) {
        self.facts.push(Fact { label: label.into(), text: text.into() });
    }

    fn render(&self, width: Option<u16>) -> String {
        // A label that repeats is shown once.
        let labels = self.facts.iter().enumerate().map(|(place, fact)| {
            let repeats = place > 0 && self.facts[place - 1].label == fact.label;
            if repeats { "" } else { fact.label.as_str() }
        });
        let facts = labelled(labels.zip(self.facts.iter().map(|fact| &fact.text)), width);
        heading(&self.title, width) + &facts + &self.rows.render(width)
    }
}

impl Rows {
    fn render(&self, width: Option<u16>) -> String {
        if self.cells.is_empty() {
            return String::new();
        }
        let header = self.header.iter().map(|title| Cell::new(printable(title)).add_attribute(Attribute::Dim));
        let rows = || self.cells.iter().map(|row| row.iter().map(Text::cell).collect::<Vec<_>>());
        let mut measured = Table::new();
        measured.set_header(self.header.clone()).add_rows(rows());
        let mut widths = measured.column_max_content_widths();
        let last = widths.pop().unwrap_or_default().min(LAST_COLUMN);
        let needed: usize = widths.into_iter().chain([last]).map(|it| usize::from(it) + 2).sum();
        if width.is_some_and(|width| needed > width.into()) {
            let stacked = |row: &Vec<Text>| labelled(self.header.iter().map(String::as_str).zip(row), width);
            return self.cells.iter().map(stacked).collect::<Vec<_>>().join("\n");
        }
        let indented = [header.collect()].into_iter().chain(rows()).map(|row| [vec![Cell::new("")], row].concat());
        lay_out(indented, 2, width)
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let keys = || self.header.iter().map(|title| title.to_lowercase());
        serializer.collect_seq(self.cells.iter().map(|row| BTreeMap::from_iter(keys().zip(row))))
    }
}

fn heading(title: &str, width: Option<u16>) -> String {
    lay_out([vec![Cell::new(printable(title)).add_attribute(Attribute::Bold)]], 0, width)
}

fn labelled<'a>(facts: impl Iterator<Item = (&'a str, &'a Text)>, width: Option<u16>) -> String {
    lay_out(facts.map(|(label, text)| vec![Cell::new(format!("  {:12}", printable(label))), text.cell()]), 2, width)
}

/// Aligns `rows` with `gap` spaces between columns, and wraps the last column only.
fn lay_out(rows: impl IntoIterator<Item = Vec<Cell>>, gap: u16, width: Option<u16>) -> String {
    let mut table = output::grid();
    table.add_rows(rows).set_width(width.unwrap_or(u16::MAX));
    let (count, widths) = (table.column_count(), table.column_max_content_widths());
    let is_indent = count > 1 && table.column_cells_iter(0).flatten().all(|cell| cell.content().is_empty());
    for (place, column) in table.column_iter_mut().enumerate() {
        // An empty first column, which is one wide, indents the rest.
        column.set_padding((0, if place == 0 && is_indent { 1 } else { gap }));
        if place + 1 < count && widths[place] > 0 {
            column.set_constraint(ColumnConstraint::ContentWidth);
        } else if place + 1 == count {
            column.set_padding((0, 0));
        }
    }
    table.lines().map(|line| line.trim_end().to_owned() + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(name: &str) -> Page {
        let mut page = Page::default();
        page.section(name).fact("Why", format!("{name} is not what it was while it was being learned"));
        let row = vec![name.into(), "Admission".into(), "a long reason that goes on for some time".into()];
        page.table("Denials", &["IDENTITY", "DOOR", "WHY"], [row]);
        page.next(format!("wardkeep explain user/{name} --context a-long-name"), name);
        page
    }

    #[test]
    fn no_text_reaches_the_terminal_as_a_control() {
        let shown = page("a\x1b]0;x\x07\u{9b}2J\u{202e}\nb").render(None);
        let shown = anstream::adapter::strip_str(&shown).to_string();
        assert_eq!(shown.matches("a ]0;x  2J  b").count(), 5, "{shown}");
    }

    #[test]
    fn all_but_commands_fit_a_narrow_terminal() {
        for width in 24..100 {
            let shown = page("system:serviceaccount:shop:builder").render(Some(width));
            let shown = anstream::adapter::strip_str(&shown).to_string();
            let (command, rest): (Vec<_>, Vec<_>) = shown.lines().partition(|line| line.contains("wardkeep"));
            assert!(command[0].ends_with("a-long-name"), "{shown}");
            assert!(rest.iter().all(|line| line.chars().count() <= width.into()), "{width}:\n{shown}");
        }
    }
}
