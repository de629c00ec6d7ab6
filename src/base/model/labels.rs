//! Admission, quotas and role aggregation select objects by label, with Kubernetes' structured selector.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::names::is_dns_subdomain;
use super::rbac::null_as_default;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LabelSelector {
    /// An object must have each of these labels, with its value.
    #[serde(deserialize_with = "null_as_default")]
    match_labels: Labels,
    /// An object must meet each of these requirements.
    #[serde(deserialize_with = "null_as_default")]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Requirement {
    /// This is the label's key. It is required.
    key: String,
    /// Says how the label is tested. It is required.
    operator: Operator,
    /// `In` and `NotIn` compare the label with these values.
    #[serde(default, deserialize_with = "null_as_default")]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn selects(&self, labels: &Labels) -> bool {
        let meets = |requirement: &Requirement| {
            let value = labels.get(&requirement.key);
            let is_listed = value.is_some_and(|value| requirement.values.contains(value));
            match requirement.operator {
                Operator::In => is_listed,
                Operator::NotIn => !is_listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        };
        has_all(labels, &self.match_labels) && self.match_expressions.iter().all(meets)
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.match_labels.keys().chain(self.match_expressions.iter().map(|requirement| &requirement.key))
    }

    /// Passes if Kubernetes would take the selector. An `In` with no values would silently select nothing.
    pub fn check(&self) -> Result<(), String> {
        let is_wrong = |requirement: &&Requirement| {
            matches!(requirement.operator, Operator::In | Operator::NotIn) == requirement.values.is_empty()
        };
        self.match_expressions.iter().find(is_wrong).map_or(Ok(()), |Requirement { key, .. }| {
            Err(format!("the expression on {key:?} must have values with In or NotIn, and none otherwise"))
        })
    }
}

pub fn has_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(value: &str) -> bool {
    let is_punctuation = |c: char| matches!(c, '-' | '_' | '.');
    value.len() <= 63
        && value.chars().all(|c| c.is_ascii_alphanumeric() || is_punctuation(c))
        && !value.starts_with(is_punctuation)
        && !value.ends_with(is_punctuation)
}
