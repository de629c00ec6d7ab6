//! The commands that read the archive share these parts: the flags for times, queries, and common cells.

use jiff::{SignedDuration, Timestamp};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::print::cell;

/// Checks a time, or a length of time before now. Days become hours, since the API does not take them.
pub fn time_or_age(text: &str) -> Result<String, &'static str> {
    match text.strip_suffix('d').and_then(|days| days.parse::<u16>().ok()) {
        Some(days) => Ok(format!("{}h", u32::from(days) * 24)),
        None if text.parse::<SignedDuration>().is_ok() || text.parse::<Timestamp>().is_ok() => {
            Ok(text.to_owned())
        }
        None => Err("it must be a duration such as 24h or 7d, or a time such as 2026-01-31T08:00:00Z"),
    }
}

/// Adds to a target each parameter that has a value.
pub fn with_query(mut target: String, parameters: &[(&str, Option<&str>)]) -> String {
    for (key, value) in parameters {
        if let Some(value) = value {
            target.push(if target.contains('?') { '&' } else { '?' });
            target += &format!("{key}={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
        }
    }
    target
}

/// Gives the time at a JSON pointer, in whole seconds.
pub fn time_cell(item: &Value, pointer: &str) -> String {
    let text = cell(item, pointer);
    text.parse::<Timestamp>().map_or(text, |time| format!("{time:.0}"))
}

/// Names who is behind a recording or an activity.
pub fn user_cell(item: &Value) -> String {
    let mut text = cell(item, "/spec/user");
    if let Some(other) = item["spec"]["actingAs"].as_str() {
        text += &format!(" as {other}");
    }
    if let Some(agent) = item["spec"]["agent"].as_str() {
        text += &format!(" (agent {agent})");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_become_hours_and_a_bare_number_is_refused() {
        assert_eq!(time_or_age("7d").unwrap(), "168h");
        assert_eq!(time_or_age("1h30m").unwrap(), "1h30m");
        assert!(time_or_age("2026-01-31T08:00:00+01:00").is_ok());
        assert!(time_or_age("7").is_err() && time_or_age("yesterday").is_err());
    }
}
