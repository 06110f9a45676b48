//! Durations as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// A duration such as `500ms` or `3s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("type" = ["string", "integer"], "minimum" = 0, "maximum" = 0))]
#[schemars(extend("pattern" = r"^(0|(\s*[0-9][0-9.]*\s*[a-zA-Zµ]+)+\s*)$"))]
pub(crate) struct Period(pub Duration);

impl Period {
    pub fn of(micros: u64) -> Self {
        Self(Duration::from_micros(micros))
    }
}

pub(crate) fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match humantime::parse_duration(text) {
            Ok(duration) if duration <= LONGEST => Ok(Self(duration)),
            Ok(_) => Err(format!("{text} is longer than a year\nuse a shorter time")),
            Err(_) => Err(format!("{text:?} is not a duration\ngive it a unit, as in 500ms, 3s or 2m")),
        }
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_millis() {
            millis if millis < 1000 => write!(f, "{millis} ms"),
            millis if millis % 1000 == 0 => write!(f, "{} s", millis / 1000),
            _ => write!(f, "{:.1} s", self.0.as_secs_f64()),
        }
    }
}
