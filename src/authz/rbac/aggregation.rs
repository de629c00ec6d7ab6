//! ClusterRole aggregation for policy files. In a cluster, the controller manager does this.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::model::rbac::PolicyRule;

pub type Labels = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AggregationRule {
    cluster_role_selectors: Vec<LabelSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    fn selects(&self, labels: &Labels) -> bool {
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
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(meets)
    }
}

pub struct ClusterRole {
    pub name: String,
    pub labels: Labels,
    pub rules: Vec<PolicyRule>,
    pub aggregation: Option<AggregationRule>,
}

/// The rules of `roles[index]`. An aggregated role has those of the roles that it selects, however
/// deep and even in a cycle, and none of its own.
pub fn rules_of(roles: &[ClusterRole], index: usize) -> Vec<PolicyRule> {
    let (mut seen, mut pending, mut rules) = (BTreeSet::from([index]), vec![&roles[index]], Vec::new());
    while let Some(role) = pending.pop() {
        let Some(aggregation) = &role.aggregation else {
            rules.extend_from_slice(&role.rules);
            continue;
        };
        for (position, other) in roles.iter().enumerate() {
            if aggregation.cluster_role_selectors.iter().any(|selector| selector.selects(&other.labels))
                && seen.insert(position)
            {
                pending.push(other);
            }
        }
    }
    rules
}
