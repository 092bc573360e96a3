//! Numbers as spreadsheets write them: with a point or a comma as the decimal mark, and perhaps in groups of three.

use std::sync::LazyLock;

use regex::Regex;

/// A regular expression that is known to be valid.
pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Whether the comma is the decimal mark of a column's `cells`. The first mark that cannot part thousands decides.
pub fn has_decimal_comma<'a>(cells: impl Iterator<Item = &'a str>) -> Option<bool> {
    static DECIMAL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(^[-+]?0?|\d{4})[.,]\d+[^.,]*$|[.,](\d\d?|\d{4,})([^\d.,][^.,]*)?$"));
    let mark = cells.filter(|text| text.contains(['.', ','])).find_map(|text| DECIMAL.find(text));
    mark.map(|it| it.as_str().contains(','))
}

/// `text` as a finite number, or what is wrong with it.
pub fn parse(text: &str, decimal_comma: bool) -> Result<f64, &'static str> {
    static POINT_OR_GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[-+]?[1-9]\d{0,2}\.\d{3}$"));
    let swap_marks = |it| match it {
        ',' => '.',
        '.' => ',',
        other => other,
    };
    let number = if !decimal_comma {
        plain(text).or_else(|| grouped(text))
    } else if POINT_OR_GROUP.is_match(text) {
        return Err("is ambiguous where a comma may be the decimal mark; write it with no point");
    } else {
        plain(text).or_else(|| {
            let swapped: String = text.chars().map(swap_marks).collect();
            plain(&swapped).or_else(|| grouped(&swapped))
        })
    };
    number.ok_or("is not a number")
}

fn plain(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

fn grouped(text: &str) -> Option<f64> {
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[-+]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d+)?$"));
    let is_group_mark = |mark: char| matches!(mark, ',' | '\'' | '’') || mark.is_whitespace();
    GROUPED.is_match(text).then(|| plain(&text.replace(is_group_mark, "")))?
}
