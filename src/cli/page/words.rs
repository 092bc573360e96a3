//! Times, counts and lists, as a page words them.

use jiff::Timestamp;

/// The time between two moments, as coarse as kubectl's ages.
pub fn span(one: Timestamp, other: Timestamp) -> String {
    match one.as_second().abs_diff(other.as_second()) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..345_600 => format!("{}h", (seconds + 1800) / 3600),
        seconds => format!("{}d", (seconds + 43_200) / 86_400),
    }
}

/// `1 pod`, `2 pods`, `3 identities`.
pub fn count(number: impl ToString, noun: &str) -> String {
    match (number.to_string(), noun.strip_suffix('y')) {
        (number, _) if number == "1" => format!("1 {noun}"),
        (number, Some(stem)) => format!("{number} {stem}ies"),
        (number, None) => format!("{number} {noun}s"),
    }
}

/// The first few of `names`, and how many more there are.
pub fn some(names: impl IntoIterator<Item = impl ToString>) -> String {
    const NAMED: usize = 5;
    let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    let named = names[..names.len().min(NAMED)].join(", ");
    if names.len() > NAMED { format!("{named} and {} more", names.len() - NAMED) } else { named }
}

/// The gate's `reasons` on one line, without the subject with which each begins.
pub fn reasons_of<'a>(subject: &str, reasons: impl Iterator<Item = &'a str>) -> String {
    let subject = format!("{subject} ");
    Vec::from_iter(reasons.map(|reason| reason.strip_prefix(&subject).unwrap_or(reason))).join("; ")
}
