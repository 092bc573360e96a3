//! Reduces a raw line to its shape, in one pass. This is the only code that sees raw lines, so whatever must not be
//! stored or shown has to end here.

use super::{
    token::{self, ANY, ANY_SEGMENT, FRAME},
    words::{self, AT, BREAK, CLASS, LETTER, NOT_HEX, ODD, Role, SIGN},
};

/// Only this many bytes of a line are read.
const MAX_LINE: usize = 4096;
/// No shape is longer than this many bytes.
pub const MAX_SHAPE: usize = 400;
/// Only this many segments of a request's path are kept: later ones tend to name things rather than routes.
const MAX_SEGMENTS: usize = 3;
const MAX_SEGMENT: usize = 24;
const ESCAPE: u8 = 0x1b;

/// One entry of a log.
#[derive(Clone, Copy, Debug)]
pub enum Line<'a> {
    /// Free text, to be masked.
    Text(&'a [u8]),
    /// The name of an event, such as a Windows event id, which is taken as it is.
    Name(&'a str),
}

/// Masks lines into a buffer that it reuses.
#[derive(Default)]
pub struct Masker(Vec<u8>);

impl Masker {
    /// The shape of `line`, or nothing if it is blank.
    pub fn shape(&mut self, line: Line<'_>) -> Option<&str> {
        self.0.clear();
        match line {
            Line::Name(name) => {
                // The mark keeps a name such as `404` from being taken for a status.
                self.0.push(b'#');
                self.0.extend(name.bytes().map(|byte| if byte <= b' ' { b'_' } else { byte }));
            }
            Line::Text(text) if text.trim_ascii_start().is_empty() => return None,
            Line::Text(text) if is_frame(text) => return Some(FRAME),
            Line::Text(text) => Scan::new(text, &mut self.0).run(),
        }
        self.0.truncate(MAX_SHAPE);
        let shape = str::from_utf8(&self.0).unwrap_or_else(|_| self.0.utf8_chunks().next().map_or("", |it| it.valid()));
        Some(Some(shape.trim_ascii_end()).filter(|it| !it.is_empty()).unwrap_or(ANY))
    }
}

/// Frames as Java, JavaScript, .NET, Python, Ruby and Go print them.
fn is_frame(line: &[u8]) -> bool {
    let starts: [&[u8]; 5] = [b"at ", b"File \"", b"... ", b"from /", b"/"];
    line[0].is_ascii_whitespace() && starts.iter().any(|start| line.trim_ascii_start().starts_with(start))
}

/// What the last word leads one to expect of the next.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Anything,
    Route,
    Status,
    /// The protocol or the status, after a request's path.
    Outcome,
    /// A secret, unless the sentence goes on.
    Secret,
}

struct Scan<'a> {
    /// What is left of the line.
    rest: &'a [u8],
    shape: &'a mut Vec<u8>,
    next: Next,
    /// Where in the shape the current stretch of text without spaces began.
    stretch: usize,
    /// Where in the shape an HTTP method stands.
    request: Option<usize>,
    /// A secret has been named, so a later "is" or colon may lead to it.
    wary: bool,
}

impl<'a> Scan<'a> {
    fn new(mut line: &'a [u8], shape: &'a mut Vec<u8>) -> Self {
        if line.len() > MAX_LINE {
            // Half of a value might not be recognised as one.
            line = &line[..line[..MAX_LINE].iter().rposition(|byte| b" \"".contains(byte)).unwrap_or(0)];
        }
        Self { rest: line, shape, next: Next::Anything, stretch: 0, request: None, wary: false }
    }

    fn run(mut self) {
        self.skip_syslog_header();
        while let (Some(&byte), true) = (self.rest.first(), self.shape.len() < MAX_SHAPE) {
            if CLASS[usize::from(byte)] & BREAK == 0 {
                self.word();
            } else if byte == ESCAPE {
                self.skip_colours();
            } else if self.wary && matches!(byte, b'\'' | b'`') {
                self.hide_value();
            } else {
                self.rest = &self.rest[1..];
                if byte == b' ' || byte == b'"' {
                    self.stretch = self.shape.len();
                }
            }
        }
    }

    /// `Jan  2 15:04:05 host`: without the host's name, one model serves a pool of nodes.
    fn skip_syslog_header(&mut self) {
        if let [a, b, c, b' ', _, _, b' ', _, _, b':', _, _, b':', _, _, b' ', rest @ ..] = self.rest
            && words::role(&[*a, *b, *c]) == Role::Date
        {
            self.rest = rest;
            self.hide_value();
        }
    }

    fn word(&mut self) {
        let (start, mut class, mut length) = (self.rest, 0, 0);
        while let Some(flags) = start.get(length).map(|&it| CLASS[usize::from(it)]).filter(|it| it & BREAK == 0) {
            class |= flags;
            length += 1;
        }
        let mut word = &start[..length];
        self.rest = &start[length..];
        let next = std::mem::replace(&mut self.next, Next::Anything);
        while let [most @ .., b'.' | b'!' | b'?' | b'*' | b'\\'] = word {
            word = most;
        }
        self.skip_colours();

        if next == Next::Route && word.starts_with(b"/") {
            self.rest = start;
            self.route();
        } else if matches!(next, Next::Status | Next::Outcome) && token::is_status(word) {
            self.status(word, next);
        } else if class & (LETTER | ODD) == 0 || next == Next::Outcome && word.starts_with(b"HTTP/") {
            self.next = next;
        } else if next == Next::Secret && words::role(word) != Role::Link && !words::continues_sentence(word) {
            self.rest = start;
            self.hide_value();
            // "Bearer" in "token Bearer x".
            self.next = if words::role(word) == Role::Secret { next } else { Next::Anything };
        } else if class & AT != 0 || self.rest.starts_with(b"://") || class & SIGN != 0 && word.contains(&b'?') {
            // An address, perhaps with credentials or a query, of which earlier words may have been a part.
            self.shape.truncate(self.stretch);
            self.hide_until(|byte| byte <= b' ' || byte == b'"');
        } else if class & LETTER == 0 {
            self.any();
        } else {
            self.text(word, class);
        }
    }

    /// A word with letters in it: a key, a value or a part of the message.
    fn text(&mut self, word: &[u8], class: u8) {
        let role = words::role(word);
        let after_value = self.shape.ends_with(b"* ");
        // Pairs and quads of hexadecimal letters are pieces of dumps, MAC and IPv6 addresses.
        let piece =
            class & NOT_HEX == 0 && word.len().is_multiple_of(2) && (after_value || self.rest.starts_with(b":"));
        let value = piece || role == Role::Date || role == Role::Unit && after_value || words::is_value(word, class);
        let value = value || self.rest.starts_with(b"=") && words::is_padded(word, self.rest);
        let account = role == Role::User && [&b"for "[..], b"nvalid "].iter().any(|it| self.shape.ends_with(it));
        if value {
            self.any();
        } else {
            self.push(word);
        }

        if let Some(assigned) = self.assignment() {
            if !value {
                self.shape.pop();
                self.shape.extend(b"= ");
            }
            self.stretch = self.shape.len();
            self.rest = assigned;
            return self.assigned(role);
        }
        let colon = self.rest.starts_with(b":");
        match role {
            // A passphrase has spaces, and so has "Basic x": nothing tells where such a secret ends.
            _ if colon && (self.wary || role == Role::Secret || words::mentions_secret(word)) => {
                self.hide_until(|_| false)
            }
            Role::Link if self.wary && word.ends_with(b"s") => self.hide_until(|_| false),
            Role::Link if self.wary => self.next = Next::Secret,
            Role::Secret => (self.next, self.wary) = (Next::Secret, true),
            Role::User if account => self.hide_value(),
            Role::Status => self.next = Next::Status,
            _ if token::is_method(word) => {
                (self.next, self.request) = (Next::Route, Some(self.shape.len() - word.len() - 1));
            }
            _ if let Some(login) = words::leads_to_login(word, self.rest) => {
                self.rest = login;
                self.hide_value();
            }
            _ => {}
        }
    }

    /// What follows the sign, if the last word was the key in `key=`, `key = ` or `"key":`.
    fn assignment(&self) -> Option<&'a [u8]> {
        match self.rest {
            [b'=', b'>', rest @ ..] | [b' ', b'=', b'>', rest @ ..] => Some(rest.trim_ascii_start()),
            [b'=', rest @ ..] => Some(rest),
            [b' ', b'=', rest @ ..] => Some(rest.trim_ascii_start()),
            [b'"' | b'\'', b':', rest @ ..] | [b'"' | b'\'', b' ', b':', rest @ ..] => Some(rest.trim_ascii_start()),
            [b'"' | b'\'', b'=', b'>', rest @ ..] => Some(rest.trim_ascii_start()),
            _ => None,
        }
    }

    /// Values are hidden unless their key is known to be harmless: no list of the names of secrets is complete.
    fn assigned(&mut self, key: Role) {
        self.wary = false;
        self.skip_colours();
        match (key, self.rest.first()) {
            (Role::Descriptive, _) | (_, Some(b'{')) => {}
            (Role::Status, _) => self.next = Next::Status,
            (Role::Route, _) => self.next = Next::Route,
            (_, Some(b' ')) if key != Role::Secret => self.any(),
            _ => self.hide_value(),
        }
    }

    fn route(&mut self) {
        let target = self.take_until(|byte| byte <= b' ' || byte == b'"');
        let path = target.split(|byte| b"?#;,\\".contains(byte)).next().unwrap_or_default();
        let mut private = false;
        for segment in path[1..].split(|&byte| byte == b'/').take(MAX_SEGMENTS) {
            let plain = segment.iter().all(|byte| byte.is_ascii_alphabetic() || b"._-".contains(byte));
            let hexadecimal = segment.len() >= 4 && segment.iter().all(u8::is_ascii_hexdigit);
            if plain && !private && !hexadecimal && segment.len() <= MAX_SEGMENT && !words::looks_random(segment) {
                self.shape.push(b'/');
                self.push(segment);
            } else {
                self.push(ANY_SEGMENT.as_bytes());
            }
            private |= words::role(segment) == Role::Secret || words::mentions_secret(segment);
        }
        self.next = Next::Outcome;
    }

    fn status(&mut self, status: &[u8], expected: Next) {
        self.push(status);
        if let (Next::Outcome, Some(request)) = (expected, self.request) {
            // An access log. The rest describes the client, and would make a shape for each browser.
            self.shape.drain(..request.min(self.shape.len()));
            self.rest = &[];
        }
    }

    /// Hides a quoted string, a list, or else everything up to the next space.
    fn hide_value(&mut self) {
        self.rest = self.rest.trim_ascii_start();
        self.rest = match self.rest {
            [quote @ (b'"' | b'\'' | b'`'), rest @ ..] => after_closing(rest, &[*quote]),
            [b'\\', b'"', rest @ ..] => after_closing(rest, b"\\\""),
            [b'[', rest @ ..] => after_closing(rest, b"]"),
            bare => after_bare(bare),
        };
        self.any();
    }

    fn hide_until(&mut self, end: impl Fn(u8) -> bool) {
        self.take_until(end);
        self.any();
    }

    fn take_until(&mut self, end: impl Fn(u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.iter().position(|&it| end(it)).unwrap_or(self.rest.len()));
        taken
    }

    fn skip_colours(&mut self) {
        while let [ESCAPE, rest @ ..] = self.rest {
            self.rest = rest;
            if let [b'[', rest @ ..] = rest {
                self.rest = rest.iter().position(|byte| *byte >= b'@').map_or(&[], |end| &rest[end + 1..]);
            }
        }
    }

    /// One wildcard stands for a run of values, so that a list has one shape whatever its length.
    fn any(&mut self) {
        if !matches!(self.shape[..], [b'*', b' '] | [.., b' ', b'*', b' ']) {
            self.push(ANY.as_bytes());
        }
    }

    fn push(&mut self, token: &[u8]) {
        self.shape.extend_from_slice(token);
        self.shape.push(b' ');
    }
}

/// What follows the first `closing` in `text` that no backslash escapes.
fn after_closing<'a>(mut text: &'a [u8], closing: &[u8]) -> &'a [u8] {
    while let Some(at) = memchr::memchr2(closing[0], b'\\', text) {
        if text[at..].iter().take(closing.len()).eq(closing) {
            return &text[at + closing.len()..];
        }
        text = text.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// What follows a value without quotes. A space ends it, and so does the next member of a JSON object.
fn after_bare(mut text: &[u8]) -> &[u8] {
    while let [byte, rest @ ..] = text
        && !byte.is_ascii_whitespace()
        && !matches!(text, [b',', b'"', ..] | [b'"', b',' | b'}', ..] | [b',', b'\\', b'"', ..])
    {
        text = rest;
    }
    text
}
