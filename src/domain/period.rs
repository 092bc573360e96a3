//! A length of time as Kubernetes users write it: `90s`, `10m`, `1h30m`.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A length of time in whole seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period(u32);

/// The text is not a duration.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration such as 90s, 10m or 72h")]
pub struct InvalidPeriod(String);

impl Period {
    /// A period of `seconds`.
    pub const fn seconds(seconds: u32) -> Self {
        Self(seconds)
    }

    /// A period of `minutes`.
    pub const fn minutes(minutes: u32) -> Self {
        Self(minutes * 60)
    }

    /// A period of `hours`.
    pub const fn hours(hours: u32) -> Self {
        Self(hours * 3600)
    }

    /// `count` times as long.
    pub const fn times(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count))
    }

    /// The same length as a [`Duration`].
    pub const fn duration(self) -> Duration {
        Duration::from_secs(self.0 as u64)
    }

    /// The moment that lies this long after `start`.
    pub fn after(self, start: jiff::Timestamp) -> jiff::Timestamp {
        start.checked_add(self.duration()).unwrap_or(jiff::Timestamp::MAX)
    }
}

impl FromStr for Period {
    type Err = InvalidPeriod;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        humantime::parse_duration(text)
            .ok()
            .and_then(|duration| duration.as_secs().try_into().ok())
            .map(Self)
            .ok_or_else(|| InvalidPeriod(text.to_owned()))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        [(self.0 / 3600, 'h'), (self.0 / 60 % 60, 'm'), (self.0 % 60, 's')]
            .into_iter()
            .filter(|&(count, _)| count > 0)
            .try_for_each(|(count, unit)| write!(f, "{count}{unit}"))
    }
}

impl TryFrom<String> for Period {
    type Error = InvalidPeriod;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn inline_schema() -> bool {
        true
    }

    // The digits are bounded so that whatever the API server accepts also parses.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 24,
            "x-kubernetes-validations": [{
                "rule": "self != '' && self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?$')",
                "message": "must be a duration in hours, minutes and seconds, such as 90s, 10m or 72h",
            }],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_printed_period_reads_back() {
        for (seconds, text) in [(0, "0s"), (90, "1m30s"), (259_200, "72h"), (3601, "1h1s")] {
            assert_eq!(Period(seconds).to_string(), text);
            assert_eq!(text.parse::<Period>().unwrap(), Period(seconds));
        }
    }

    #[test]
    fn the_longest_period_that_the_schema_accepts_parses() {
        assert!("99999h999999m99999999s".parse::<Period>().is_ok());
    }

    #[test]
    fn a_bare_number_is_refused() {
        assert_eq!(
            "10".parse::<Period>().unwrap_err().to_string(),
            r#""10" is not a duration such as 90s, 10m or 72h"#
        );
    }
}
