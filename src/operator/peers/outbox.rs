//! The notes that other replicas have yet to hear. It does no I/O, and is bounded in bytes.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use serde_json::value::RawValue;

/// A replica that does not answer is owed at most this many bytes of notes, the latest.
const BACKLOG: usize = 8 << 20;
/// A call carries no more, unless one note is longer.
const CALL: usize = 1 << 20;

/// Notes are numbered as they come.
#[derive(Default)]
pub struct Outbox {
    notes: VecDeque<Arc<RawValue>>,
    /// The number of the first of them.
    first: usize,
    bytes: usize,
    /// By pod name, the number of the next note to tell.
    next: HashMap<String, usize>,
}

impl Outbox {
    /// Adds `notes` for `replicas`, and forgets any other.
    pub fn add<'a>(&mut self, replicas: impl Iterator<Item = &'a String>, notes: impl Iterator<Item = Arc<RawValue>>) {
        let end = self.first + self.notes.len();
        self.next = replicas.map(|name| (name.clone(), self.next.get(name).copied().unwrap_or(end))).collect();
        for note in notes {
            self.bytes += note.get().len();
            self.notes.push_back(note);
        }
        let owed_from = self.next.values().min().copied().unwrap_or(usize::MAX);
        while (self.first < owed_from || self.bytes > BACKLOG)
            && let Some(note) = self.notes.pop_front()
        {
            (self.first, self.bytes) = (self.first + 1, self.bytes - note.get().len());
        }
    }

    /// One call's worth of what `replica` is owed, and the number to give to [`heard`](Self::heard) afterwards.
    pub fn owed(&self, replica: &str) -> Option<(Vec<Arc<RawValue>>, usize)> {
        let (from, mut bytes) = (self.first.max(*self.next.get(replica)?), 0);
        let fits = |note: &&Arc<RawValue>| {
            let is_first = bytes == 0;
            bytes += note.get().len();
            is_first || bytes <= CALL
        };
        let notes: Vec<_> = self.notes.range(from - self.first..).take_while(fits).cloned().collect();
        let until = from + notes.len();
        (until > from).then_some((notes, until))
    }

    /// `replica` has every note before number `until`.
    pub fn heard(&mut self, replica: &str, until: usize) {
        self.next.get_mut(replica).into_iter().for_each(|next| *next = until.max(*next));
    }

    /// `replica` has copied the history, which holds every note so far.
    pub fn copied(&mut self, replica: String) {
        self.next.insert(replica, self.first + self.notes.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(outbox: &mut Outbox, notes: impl IntoIterator<Item = String>) {
        let raw = |text: String| serde_json::value::to_raw_value(&text).unwrap().into();
        outbox.add(["a".into(), "b".into()].iter(), notes.into_iter().map(raw));
    }

    /// The first letter of each note, call by call.
    fn tell(outbox: &mut Outbox, replica: &str) -> Vec<String> {
        let call = || {
            let (notes, until) = outbox.owed(replica)?;
            outbox.heard(replica, until);
            Some(notes.iter().map(|note| &note.get()[1..2]).collect())
        };
        std::iter::from_fn(call).collect()
    }

    #[test]
    fn each_replica_hears_each_note_once_but_for_those_in_its_copy() {
        let mut outbox = Outbox::default();
        add(&mut outbox, ["1".into(), "2".into()]);
        assert_eq!(tell(&mut outbox, "a"), ["12"]);
        let (_, under_way) = outbox.owed("b").unwrap();
        add(&mut outbox, ["3".into()]);
        outbox.copied("b".into());
        outbox.heard("b", under_way);
        add(&mut outbox, ["4".into()]);
        assert_eq!([tell(&mut outbox, "a"), tell(&mut outbox, "b")], [["34"], ["4"]]);
        add(&mut outbox, []);
        assert_eq!(outbox.bytes, 0);
    }

    #[test]
    fn a_replica_that_was_away_hears_the_latest_in_calls_that_it_will_take() {
        let mut outbox = Outbox::default();
        add(&mut outbox, ('a'..='z').map(|letter| letter.to_string().repeat(400_000)));
        assert_eq!(tell(&mut outbox, "a").join(" "), "gh ij kl mn op qr st uv wx yz");
        add(&mut outbox, ["L".repeat(2 * CALL)]);
        assert_eq!(tell(&mut outbox, "a"), ["L"]);
    }
}
