//! Files of one session a line.

use foldhash::HashSet;

/// A title's last word, above a column of ids.
const ID_TITLES: [&str; 4] = ["id", "key", "name", "session"];
/// It takes this many sessions to show what the others look like.
const FEWEST_COMPARED: usize = 3;

/// A whole session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Session<'a> {
    /// Its id, if it has one.
    pub id: Option<&'a str>,
    /// The names of its events, between spaces.
    pub events: &'a str,
}

/// What a line at the top of the file is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likeness {
    Session,
    /// A title, or just as well a session in which everything is new.
    Doubtful,
    Title,
}

impl<'a> Session<'a> {
    /// A spreadsheet may save the two columns in quotes, and with a semicolon or a tab between them.
    pub(super) fn parse(line: &'a str) -> Self {
        let is_two_columns = |(id, events): &(&str, &str)| !id.contains(' ') && !events.contains([';', '\t']);
        let columns = line
            .split_once(',')
            .or_else(|| line.split_once(';').filter(is_two_columns))
            // A tab may also stand between events, so only spaces after it show that it ends an id.
            .or_else(|| line.split_once('\t').filter(is_two_columns).filter(|(_, events)| events.trim().contains(' ')));
        let (id, events) = columns.unwrap_or(("", line));
        Self {
            id: Some(unquoted(id)).filter(|id| !id.is_empty()),
            events: unquoted(events.trim_end_matches([',', ';'])),
        }
    }

    /// New events alone make no title: a session of nothing else is the first that must be scored.
    pub(super) fn likeness(self, below: &[Self]) -> Likeness {
        let known: HashSet<_> = below.iter().flat_map(|session| session.events.split_whitespace()).collect();
        let is_comment = self.id.unwrap_or(self.events).starts_with("# ");
        let names_ids = |id: &str| ID_TITLES.iter().any(|title| id.to_ascii_lowercase().ends_with(title));
        match self.id {
            _ if is_comment => Likeness::Title,
            _ if below.len() < FEWEST_COMPARED => Likeness::Session,
            _ if self.events.split_whitespace().any(|event| known.contains(event)) => Likeness::Session,
            None if below.iter().all(|session| session.id.is_some()) => Likeness::Title,
            Some(id) if names_ids(id) && !below.iter().filter_map(|it| it.id).any(names_ids) => Likeness::Title,
            _ => Likeness::Doubtful,
        }
    }
}

fn unquoted(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_the_same_however_a_spreadsheet_saved_it() {
        for line in ["s1,a b", "s1,a b,", "s1;a b", "s1\ta b", r#""s1","a b""#, r#""s1";"a b""#] {
            assert_eq!(Session::parse(line), Session { id: Some("s1"), events: "a b" }, "{line}");
        }
        for line in ["a b", "a\tb", "a\tb\tc d", "a b;c"] {
            assert_eq!(Session::parse(line), Session { id: None, events: line });
        }
    }

    #[test]
    fn only_its_form_makes_a_line_a_title() {
        for (line, below, expected) in [
            ("# a, as of Monday", "a b", Likeness::Title),
            ("Monday's jobs", "s1,a b", Likeness::Title),
            ("BlockId,Events", "s1,a b", Likeness::Title),
            ("Monday's jobs", "a b", Likeness::Doubtful),
            ("s0,wipe", "s1,a b", Likeness::Doubtful),
            ("a wipe", "s1,a b", Likeness::Session),
        ] {
            assert_eq!(Session::parse(line).likeness(&[Session::parse(below); 3]), expected, "{line}");
        }
    }
}
