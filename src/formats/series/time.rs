//! Reads a series' time, and from it the order of the rows and the steps that are missing.
//!
//! Within a file only differences between times matter, so a number may be in any unit and a date in any zone.

use std::{collections::VecDeque, sync::LazyLock};

use jiff::civil::Date;
use regex::Regex;

use crate::formats::table::{Error, Row, Table, pattern};

/// Tried on a date whose parts have been put between single spaces. Two-digit years go first: `%Y` takes them too.
const DATES: [&str; 16] = [
    "%d %m %y",
    "%m %d %y",
    "%Y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    "%d %b %y",
    "%d %b %Y",
    "%b %d %Y",
    "%d %B %Y",
    "%B %d %Y",
    "%a %d %b %Y",
    "%a %b %d %Y",
    "%A %B %d %Y",
    "%A %d %B %Y",
    "%Y %b %d",
    "%Y%m%d",
];
const DAY: f64 = 86_400.0;
/// A step's usual length is the median of this many before it.
const RECENT: usize = 9;

/// How many of their unit make a second, if all `numbers` are Unix times from 2001 to 2096.
pub fn unix_scale(numbers: &[f64]) -> Option<f64> {
    let fits = |scale: &f64| !numbers.is_empty() && numbers.iter().all(|it| (1e9..4e9).contains(&(it / scale)));
    [1.0, 1e3, 1e6, 1e9].into_iter().find(fits)
}

/// Whether a time has more than a time of day.
pub fn has_date(text: &str) -> bool {
    split(text).is_some_and(|(date, _)| !date.is_empty())
}

/// Whether `text` is a date, a time of day or both. A bare number is none.
pub fn is_time(text: &str) -> bool {
    let is_number = text.trim_start_matches('-').chars().all(|it| it.is_ascii_digit() || ".,".contains(it));
    let is_number = is_number && text.matches('.').count() < 2;
    !is_number && DATES.iter().any(|format| split(text).and_then(|parts| seconds(&parts, format)).is_some())
}

/// A row's time as written.
pub fn text(row: Row, columns: &[usize]) -> String {
    columns.iter().map(|&column| row.text(column)).collect::<Vec<_>>().join(" ")
}

/// Each row's time, and whether that is in Unix seconds, so that it can be compared with another file's.
pub fn read(table: &Table, columns: &[usize]) -> Result<(Vec<f64>, bool), Error> {
    let refuse = |row: Row| row.invalid(columns[0], "is not a time like those above, or like 2026-01-31 14:30:00");
    if !table.rows().take(1).any(|row| is_time(&text(row, columns))) {
        let numbers = table.rows().map(|row| row.number(columns[0]).map_err(|_| refuse(row)));
        let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
        let scale = unix_scale(&numbers);
        return Ok((numbers.iter().map(|it| it / scale.unwrap_or(1.0)).collect(), scale.is_some()));
    }
    let parts: Vec<_> = table.rows().map(|row| split(&text(row, columns))).collect();
    let readings = DATES.map(|format| parts.iter().map_while(|it| seconds(it.as_ref()?, format)).collect::<Vec<_>>());
    // 01/02 and 02/02 are a day apart or a month. Of the readings that fit every row, the evener is meant.
    let travel = |times: &[f64]| times.windows(2).map(|pair| (pair[1] - pair[0]).abs()).sum::<f64>();
    let best = readings.iter().min_by(|a, b| b.len().cmp(&a.len()).then(travel(a).total_cmp(&travel(b))));
    let mut times = best.cloned().unwrap_or_default();
    if let Some(unread) = table.rows().nth(times.len()) {
        return Err(refuse(unread));
    }
    if parts.iter().flatten().all(|(date, _)| date.is_empty()) {
        // Times of day pass midnight.
        for row in 1..times.len() {
            times[row] += DAY * ((times[row - 1] - times[row]) / DAY).round();
        }
        return Ok((times, false));
    }
    // Within one day, nothing tells 01/02 from 02/01.
    let is_rival = |other: &Vec<f64>| other.len() == times.len() && *other != times && travel(other) == travel(&times);
    let is_sure = !readings.iter().any(is_rival);
    Ok((times, is_sure))
}

/// The date with its parts between spaces, and the time of day in seconds, less any offset from UTC.
fn split(text: &str) -> Option<(String, f64)> {
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)(?:T|\b)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?\s*(?:[a-z]{1,5})?\s*(?:([-+])(\d\d):?(\d\d)?)?(?:\s[a-z]{3,5}$)?",
        )
    });
    let (mut date, mut seconds) = (text.to_owned(), 0.0);
    if let Some(clock) = CLOCK.captures(text) {
        let part = |group| clock.get(group).map_or("", |it| it.as_str());
        let number = |group| part(group).replace(',', ".").parse().unwrap_or(0.0);
        let hour = match part(4) {
            "" => number(1),
            half => number(1) % 12.0 + if half.eq_ignore_ascii_case("p") { 12.0 } else { 0.0 },
        };
        let east = (60.0 * number(6) + number(7)) * if part(5) == "-" { -1.0 } else { 1.0 };
        seconds = 60.0 * (60.0 * hour + number(2) - east) + number(3);
        date.replace_range(clock.get_match().range(), " ");
    }
    let parts: Vec<_> = date.split(|it: char| !it.is_alphanumeric()).filter(|part| !part.is_empty()).collect();
    (!parts.is_empty() || text.contains(':')).then(|| (parts.join(" "), seconds))
}

fn seconds((date, of_day): &(String, f64), format: &str) -> Option<f64> {
    let since = |date: Date| date.duration_since(Date::constant(1970, 1, 1)).as_secs_f64();
    Some(of_day + if date.is_empty() { 0.0 } else { since(Date::strptime(format, date).ok()?) })
}

/// Whether the rows are newest first, or sorted by something else. One step back, as when clocks change, is in order.
pub fn is_out_of_order(times: &[f64]) -> bool {
    let back = times.windows(2).filter(|pair| pair[1] < pair[0]).count();
    back > 1 && 20 * back > times.len() || times.last() < times.first()
}

/// How many steps are missing before each time, judged by the times before it alone.
pub fn gaps(times: impl Iterator<Item = f64>) -> Vec<usize> {
    let (mut recent, mut previous) = (VecDeque::new(), None);
    let gap = |time: f64| {
        let Some(step) = previous.replace(time).map(|previous| time - previous).filter(|step| *step > 0.0) else {
            return 0;
        };
        let mut sorted = Vec::from(recent.clone());
        sorted.sort_by(f64::total_cmp);
        recent.push_front(step);
        recent.truncate(RECENT);
        sorted.get(sorted.len() / 2).map_or(0, |usual| ((step / usual).round() as usize).saturating_sub(1))
    };
    times.map(gap).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(cells: [&str; 2]) -> f64 {
        let table = Table::read(format!("at\tload\n{}\t1\n{}\t1\n", cells[0], cells[1]).as_bytes(), &[]).unwrap();
        let (times, _) = read(&table, &super::super::clock::columns(&table, &[])).unwrap();
        times[1] - times[0]
    }

    #[test]
    fn every_spelling_of_five_minutes_across_midnight_is_five_minutes() {
        for cells in [
            ["2026/02/01 23:58", "2026/02/02 0:03"],
            ["01/02/2026 23:58:00", "02/02/2026 00:03:00"],
            ["02/01/2026 11:58 p.m.", "02/02/2026 12:03 a.m."],
            ["Feb 1, 2026 @ 23:58:00.000", "Feb 2, 2026 @ 00:03:00.000"],
            ["Sun, 01 Feb 2026 23:58:00 GMT", "Mon, 02 Feb 2026 00:03:00 GMT"],
            ["Sun Feb  1 23:58:00 UTC 2026", "Mon Feb  2 00:03:00 UTC 2026"],
            ["2026-02-01 23:58:00 +0000 UTC", "2026-02-01 19:03:00 -0500 EST"],
            ["01-Feb-26 23:58", "02-Feb-26 00:03"],
            ["23:58", "00:03"],
        ] {
            assert_eq!(steps(cells), 300.0, "{cells:?}");
        }
    }

    #[test]
    fn jitter_and_a_change_of_clocks_are_neither_gaps_nor_disorder() {
        let times = [0.0, 1800.0, 3650.0, 1800.0, 3600.0, 3600.0, 5300.0, 10_800.0];
        assert!(!is_out_of_order(&times));
        assert_eq!(gaps(times.into_iter()), [0, 0, 0, 0, 0, 0, 0, 2]);
    }
}
