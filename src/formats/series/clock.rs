//! Finds the column that holds a series' time.
//!
//! Rows are sorted by it, so neither a title nor a cell's look is enough where a latency or a duration would pass.

use std::sync::LazyLock;

use regex::Regex;

use super::{split_unit, time};
use crate::formats::table::{Table, pattern};

/// The column of times, or a column of dates and one of times of day; none of those `taken`.
pub fn columns(table: &Table, taken: &[usize]) -> Vec<usize> {
    static TITLE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)^[@_#\s]*((unix|epoch)[ _-]?)?(t|ts|time([ _-]?stamp)?|date([ _-]?time)?|clock|epoch|unix|step)([ _-]*(\(.*\)|utc|[mnu]?s))?$",
        )
    });
    let Some(first) = table.rows().next() else { return Vec::new() };
    let titled: Vec<bool> = table.header().map(|title| TITLE.is_match(title)).collect();
    let mut free: Vec<usize> = (0..titled.len()).filter(|column| !taken.contains(column)).collect();
    free.sort_by_key(|&column| !titled[column]);
    let (written, plain): (Vec<_>, Vec<_>) = free.into_iter().partition(|&column| time::is_time(first.text(column)));

    let has_date = |column: &usize| time::has_date(first.text(*column));
    let date = written.iter().copied().find(has_date);
    let written = match (date, written.iter().copied().find(|column| !has_date(column))) {
        (Some(date), Some(clock)) if !first.text(date).contains(':') => Some(vec![date, clock]),
        (Some(column), _) | (_, Some(column)) => Some(vec![column]),
        (None, None) => None,
    };
    let titled_numbers = |fits: fn(&[f64]) -> bool| {
        plain.iter().find(|&&column| titled[column] && fits(&numbers(table, column))).map(|&column| vec![column])
    };
    // One that cannot be read passes, so that the cell at fault is named.
    let moves_on = |columns: &Vec<usize>| {
        time::read(table, columns).ok().is_none_or(|(times, _)| times.first() != times.last() && runs_one_way(&times))
    };
    titled_numbers(|numbers| time::unix_scale(numbers).is_some())
        .or_else(|| written.clone().filter(|columns| columns.iter().any(|&column| titled[column])))
        .or_else(|| titled_numbers(|numbers| runs_one_way(numbers) || is_evenly_spaced(numbers)))
        .or_else(|| written.filter(|columns| date.is_some() || moves_on(columns)))
        .or_else(|| (plain.contains(&0) && starts_with_counter(table)).then(|| vec![0]))
        .unwrap_or_default()
}

/// Whether the first column of several always moves on, evenly or in Unix time, as a clock or a row number does.
pub fn starts_with_counter(table: &Table) -> bool {
    let numbers: Vec<_> = table.rows().map_while(|row| row.number(0).ok()).collect();
    table.header().count() > 1
        && numbers.len() == table.rows().len()
        && (numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b))
        && (is_evenly_spaced(&numbers) || time::unix_scale(&numbers).is_some())
}

fn numbers(table: &Table, column: usize) -> Vec<f64> {
    table.rows().filter_map(|row| row.number_in(column, split_unit(row.text(column)).0).ok()).collect()
}

/// Whether nine moves in ten are in one direction.
fn runs_one_way(numbers: &[f64]) -> bool {
    let up = numbers.windows(2).filter(|pair| pair[0] < pair[1]).count();
    let down = numbers.windows(2).filter(|pair| pair[0] > pair[1]).count();
    10 * up.min(down) <= up + down
}

/// Whether no number repeats and, once they are sorted, most steps are within a fifth of the median.
fn is_evenly_spaced(numbers: &[f64]) -> bool {
    let mut sorted = numbers.to_vec();
    sorted.sort_by(f64::total_cmp);
    let mut steps: Vec<_> = sorted.windows(2).map(|pair| pair[1] - pair[0]).collect();
    steps.sort_by(f64::total_cmp);
    let Some(median) = steps.get(steps.len() / 2) else { return false };
    let even = steps.iter().filter(|&step| (step - median).abs() <= median / 5.0).count();
    steps[0] > 0.0 && even >= 2 && 2 * even > steps.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(text: &str) -> Vec<usize> {
        columns(&Table::read(text.as_bytes(), &[]).unwrap(), &[])
    }

    #[test]
    fn a_latency_or_a_duration_is_no_clock_whatever_its_title() {
        for text in [
            "errors,time_ms\n0,31\n1,12\n0,95\n0,14\n2,40\n",
            "errors,Time (ms)\n0,31 ms\n1,12 ms\n0,95 ms\n0,12 ms\n",
            "errors,duration\n0,0:31\n1,0:12\n0,0:55\n0,0:14\n",
        ] {
            assert!(clock(text).is_empty(), "{text}");
        }
    }

    #[test]
    fn numbers_are_a_clock_despite_jitter_gaps_fractions_or_disorder() {
        for text in [
            "seconds,load\n0,1\n61,1\n119,1\n181,1\n",
            "seconds,load\n0.1,1\n0.2,1\n0.3,1\n0.4,1\n0.5,1\n",
            "seconds,load\n0,1\n50,1\n60,1\n70,1\n80,1\n",
            "created_at,load\n1772323900,1\n1772323260,1\n1772323200,1\n",
            "time_stamp,load\n1772323260,1\n1772323900,1\n1772323200,1\n",
            "time,load\n10,1\n0,1\n30,1\n20,1\n",
        ] {
            assert_eq!(clock(text), [0], "{text}");
        }
    }

    #[test]
    fn a_titled_column_goes_before_one_that_only_looks_like_a_time() {
        for text in [
            "uptime,timestamp\n00:00:12,1772323200\n00:00:02,1772323260\n",
            "version,t\n1.10.12,0\n1.10.11,1\n",
            "version,Time\n1.10.12,2026-03-01 00:00\n1.10.11,2026-03-01 00:05\n",
        ] {
            assert_eq!(clock(text), [1], "{text}");
        }
    }
}
