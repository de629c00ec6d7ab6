//! A Group lists its members, and an annotation on it says when some of those memberships end.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const EXPIRES: &str = "access.propylon.internal/expires";
/// A gateway whose table of groups has this column honours the annotation.
pub const COLUMN: &str = "Expiring";

/// The keys are members. One who is not here stays for good.
pub type Ends = BTreeMap<String, Timestamp>;

/// Returns `None` for a damaged list. Writing over that would make the group look sound without its members, and
/// free them from its guardrails.
pub fn users_in<T: DeserializeOwned>(group: &Value) -> Option<Vec<T>> {
    Option::<Vec<T>>::deserialize(&group["users"]).ok().map(Option::unwrap_or_default)
}

pub fn ends_in(group: &Value) -> Result<Ends, &'static str> {
    match &group["metadata"]["annotations"][EXPIRES] {
        Value::Null => Ok(Ends::new()),
        annotation => annotation
            .as_str()
            .and_then(|text| serde_json::from_str(text).ok())
            .ok_or(r#"must be a JSON object from member to time, as in {"ann":"2030-01-31T09:00:00Z"}"#),
    }
}

/// Returns the merge patch that gives a Group these ends and no others.
pub fn patch(ends: &Ends) -> Value {
    let annotation = (!ends.is_empty()).then(|| json!(ends).to_string());
    json!({"metadata": {"annotations": {EXPIRES: annotation}}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_list_of_members_is_not_taken_for_an_empty_one() {
        assert_eq!(users_in::<Value>(&json!({"users": "ann,bob"})), None);
        let odd = json!({"users": ["ann", 5]});
        assert_eq!(users_in(&odd), Some(vec![json!("ann"), json!(5)]));
        assert_eq!(users_in::<String>(&odd), None);
        for empty in [json!({}), json!({"users": null})] {
            assert_eq!(users_in::<String>(&empty), Some(Vec::new()));
        }
    }
}
