//! Several sections share these types for paths, lengths of time and rates.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::Source;

/// A path is kept as written, and cannot be opened without saying which folder it starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct FilePath(PathBuf);

impl FilePath {
    pub fn resolve(&self, folder: &Path) -> PathBuf {
        folder.join(&self.0)
    }

    pub fn source(&self, field: impl Display, folder: &Path) -> Source {
        Source::file(field, self.resolve(folder))
    }
}

/// An interval is a length of time such as `500ms`, `10s` or `1h30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "serde_json::Value")]
#[schemars(with = "String")]
pub struct Interval(pub Duration);

/// Keeps every deadline far from overflow.
const MAX_INTERVAL: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

impl Interval {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub fn whole_seconds(self) -> i64 {
        self.0.as_secs().cast_signed()
    }
}

/// This puts the defaults into the schema, each in the largest unit that divides it.
impl Serialize for Interval {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&match self.0.as_secs() {
            _ if self.0.subsec_nanos() > 0 => format!("{}ns", self.0.as_nanos()),
            seconds @ 1.. if seconds.is_multiple_of(3600) => format!("{}h", seconds / 3600),
            seconds @ 1.. if seconds.is_multiple_of(60) => format!("{}m", seconds / 60),
            seconds => format!("{seconds}s"),
        })
    }
}

impl TryFrom<serde_json::Value> for Interval {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        let parsed = value.as_str().and_then(|text| text.parse::<jiff::SignedDuration>().ok());
        match parsed.and_then(|signed| Duration::try_from(signed).ok()) {
            Some(duration) if duration <= MAX_INTERVAL => Ok(Self(duration)),
            _ => Err(format!(
                "{value} is not a duration of up to ten years; write it with a unit, as in 500ms, 10s or 1h30m"
            )),
        }
    }
}

/// A rate is a token bucket, which allows `burst` at once and then `perSecond`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Rate {
    /// The bucket regains this many tokens each second.
    pub per_second: f64,
    /// The bucket holds this many tokens.
    pub burst: u32,
}

impl Rate {
    /// Returns the time in which the bucket regains one token.
    pub fn refill(self) -> Result<Duration, &'static str> {
        let refill = Duration::try_from_secs_f64(self.per_second.recip()).ok();
        let refill = refill.filter(|refill| {
            !refill.is_zero() && self.burst > 0 && refill.saturating_mul(self.burst) <= MAX_INTERVAL
        });
        refill.ok_or("needs a perSecond above 0 and a burst of at least 1")
    }
}
