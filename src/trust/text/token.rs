//! What the tokens of a shape mean.

/// Stands for a value.
pub const ANY: &str = "*";
/// Stands for one segment of a request's path.
pub const ANY_SEGMENT: &str = "/*";
/// The shape of every frame of a stack trace.
pub const FRAME: &str = "at *";

/// The tokens of `shape`.
pub fn split(shape: &str) -> impl Iterator<Item = &str> {
    // Tokens are too short for the search that `split(' ')` starts for each.
    shape.split_ascii_whitespace()
}

/// Whether `token` stands for something else.
pub fn is_wildcard(token: &str) -> bool {
    token == ANY || token == ANY_SEGMENT
}

/// Whether `token` is a segment of a request's path. Masking lets no other token start with a slash.
pub fn is_segment(token: &str) -> bool {
    token.starts_with('/')
}

/// Whether `word` is an HTTP status. Masking lets no other number through.
pub fn is_status(word: &[u8]) -> bool {
    matches!(word, [b'1'..=b'5', b'0'..=b'9', b'0'..=b'9'])
}

/// Whether `word` is an HTTP method.
pub fn is_method(word: &[u8]) -> bool {
    matches!(word, b"GET" | b"HEAD" | b"POST" | b"PUT" | b"PATCH" | b"DELETE" | b"OPTIONS" | b"TRACE" | b"CONNECT")
}

fn is_one_of(token: &str, words: &[&str]) -> bool {
    words.iter().any(|word| token.eq_ignore_ascii_case(word))
}

fn is_trouble(token: &str) -> bool {
    const WORDS: [&str; 16] = [
        "warn",
        "warning",
        "err",
        "error",
        "crit",
        "critical",
        "fatal",
        "panic",
        "exception",
        "failed",
        "failure",
        "denied",
        "refused",
        "invalid",
        "unauthorized",
        "forbidden",
    ];
    is_status(token.as_bytes()) && token >= "400" || is_one_of(token, &WORDS)
}

/// Whether `token` matters too much for a wildcard to stand for it: a status, a method, a key or a sign of trouble.
pub fn is_pinned(token: &str) -> bool {
    is_status(token.as_bytes()) || is_method(token.as_bytes()) || token.ends_with('=') || is_trouble(token)
}

/// Whether `shape` reports that something went wrong.
pub fn reports_trouble(shape: &str) -> bool {
    split(shape).any(is_trouble)
}

/// Whether `shape` reports a request.
pub fn reports_request(shape: &str) -> bool {
    split(shape).any(is_segment)
}

/// Whether `shape` reports that a program starts, reloads or stops.
pub fn reports_start_or_stop(shape: &str) -> bool {
    const WORDS: [&str; 20] = [
        "start",
        "starting",
        "started",
        "startup",
        "listening",
        "ready",
        "initialized",
        "loading",
        "loaded",
        "signal",
        "sigterm",
        "reconfiguring",
        "reloading",
        "stopping",
        "stopped",
        "shutting",
        "shutdown",
        "exit",
        "exiting",
        "exited",
    ];
    !reports_request(shape) && split(shape).any(|token| is_one_of(token, &WORDS))
}

/// `shape` without a request's path and status, and with one wildcard for each run of them.
pub fn statement(shape: &str) -> String {
    let blank = |token| if is_segment(token) || is_status(token.as_bytes()) { ANY } else { token };
    let mut tokens: Vec<&str> = split(shape).map(blank).collect();
    tokens.dedup_by(|a, b| *a == ANY && *b == ANY);
    tokens.join(" ")
}

/// `shape` as people read it, with paths and `key=value` pairs joined up again.
pub fn display(shape: &str) -> String {
    let mut text = String::with_capacity(shape.len());
    let mut before = "=";
    for token in split(shape) {
        if !(before.ends_with('=') || is_segment(before) && is_segment(token)) {
            text.push(' ');
        }
        text.push_str(token);
        before = token;
    }
    text
}
