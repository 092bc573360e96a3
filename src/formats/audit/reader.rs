//! Cuts a log into JSON documents as it comes, without waiting for its end.

use std::io::{BufRead, Read};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Error,
    envelope::{self, Found},
};

/// The longest line, and the longest document that spans lines.
const LIMIT: u64 = 256 << 20;

pub struct Reader<R> {
    input: R,
    text: Vec<u8>,
    /// How many line ends were read.
    lines: usize,
    /// Whether the last document took one line.
    is_lined: bool,
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R) -> Self {
        Self { input, text: Vec::new(), lines: 0, is_lined: false }
    }

    /// Hands over what is in the next line or indented document, and tells whether there was one.
    ///
    /// After an [`Error::Line`] it can go on with the line that follows.
    pub fn next(&mut self, found: &mut dyn FnMut(Found<'_>)) -> Result<bool, Error> {
        self.text.clear();
        let mut input = self.input.by_ref().take(LIMIT);
        if input.read_until(b'\n', &mut self.text)? == 0 {
            return Ok(false);
        }
        let line = self.lines + 1;
        self.lines += 1;
        let fault = |lines_on: usize, problem| Error::Line { line: line + lines_on, problem };
        let too_long = || fault(0, format!("more than {} MiB in one piece", LIMIT >> 20));
        let text = self.text.trim_ascii();
        let result = match text {
            _ if input.limit() == 0 => return Err(too_long()),
            [] => Ok(()),
            _ if starts_with_date(text) => {
                envelope::message(&text[memchr::memchr(b'{', text).unwrap_or(text.len())..], found);
                Ok(())
            }
            // Among whole lines this one was cut short, and must not take the next with it.
            [b'{', _, ..] if self.is_lined => envelope::open(text, found),
            // The line opens a document that later lines go on with.
            [b'{' | b'['] | [b'{' | b'[', .., b'{' | b'[' | b','] | [b'[', .., b'}'] => {
                self.is_lined = false;
                let mut rest = serde_json::Deserializer::from_reader(self.text.as_slice().chain(&mut input));
                let document = match Box::<RawValue>::deserialize(&mut rest) {
                    Ok(document) => document,
                    Err(_) if input.limit() == 0 => return Err(too_long()),
                    Err(error) if error.is_io() => return Err(Error::Read(error.into())),
                    Err(error) => {
                        let lines_on = error.line().max(1) - 1;
                        self.lines = line - 1 + lines_on.max(1);
                        return Err(fault(lines_on, envelope::Fault::from(error).to_string()));
                    }
                };
                let text = document.get().as_bytes();
                self.lines = line - 1 + memchr::memchr_iter(b'\n', text).count();
                envelope::open(text, found)
            }
            _ => envelope::open(text, found).inspect(|()| self.is_lined = true),
        };
        result.map(|()| true).map_err(|it| fault(it.lines_on, it.to_string()))
    }
}

/// CloudWatch's exports and `aws logs tail` put the time before each message.
fn starts_with_date(text: &[u8]) -> bool {
    text[0].is_ascii_digit()
        && text.get(..10).and_then(|date| str::from_utf8(date).ok()?.parse::<jiff::civil::Date>().ok()).is_some()
}
