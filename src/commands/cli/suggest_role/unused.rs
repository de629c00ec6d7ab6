//! The rules that are bound to a user are compared here with what they did.

use serde::Serialize;

use crate::base::model::explanation::{BindingRef, BoundRule};
use crate::base::model::rbac::{PolicyRule, RoleRef, Subject};
use crate::base::model::{RequestInfo, names};
use crate::commands::cli::access::{describe_binding, describe_rule, describe_subject};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unused<'r> {
    subject: &'r Subject,
    binding: &'r BindingRef,
    role: &'r RoleRef,
    rule: PolicyRule,
    /// The rule has a wildcard, which covers some requests that were made, and more.
    is_partly_used: bool,
}

pub fn gives(BoundRule { binding, rule, .. }: &BoundRule, info: &RequestInfo) -> bool {
    (binding.namespace.is_empty() || binding.namespace == info.namespace) && rule.allows(info)
}

/// Gives the parts of `held` that allow none of `used`, apart from what a cluster gives everyone by default.
pub fn find<'r>(held: &'r [BoundRule], used: &[RequestInfo]) -> Vec<Unused<'r>> {
    let is_standard = |bound: &BoundRule| {
        [names::AUTHENTICATED, names::AUTHENTICATED_OAUTH].contains(&bound.subject.name.as_str())
            && names::is_reserved(&bound.binding.name)
    };
    held.iter().filter(|bound| !is_standard(bound)).flat_map(|bound| parts_of(bound, used)).collect()
}

fn parts_of<'r>(bound: &'r BoundRule, used: &[RequestInfo]) -> Vec<Unused<'r>> {
    let BoundRule { subject, binding, role, rule, .. } = bound;
    let met: Vec<&RequestInfo> = used.iter().filter(|info| gives(bound, info)).collect();
    let mut parts: Vec<Unused<'r>> = Vec::new();
    for target in targets(rule) {
        let mut fields = target.api_groups.iter().chain(&target.resources).chain(&target.non_resource_urls);
        let is_wide = fields.any(|entry| entry.contains('*'));
        let was_used = |verb: &str| {
            let one = PolicyRule { verbs: vec![verb.to_owned()], ..target.clone() };
            met.iter().any(|info| one.allows(info))
        };
        let mut verbs = rule.verbs.clone();
        verbs.retain(|verb| is_wide || verb == "*" || !was_used(verb));
        let is_partly_used = verbs.iter().any(|verb| was_used(verb));
        let alike = parts.iter_mut().find(|part| {
            part.rule.verbs == verbs
                && part.rule.api_groups == target.api_groups
                && part.is_partly_used == is_partly_used
        });
        if let Some(part) = alike {
            part.rule.resources.extend(target.resources);
            part.rule.non_resource_urls.extend(target.non_resource_urls);
        } else if !verbs.is_empty() {
            parts.push(Unused {
                subject,
                binding,
                role,
                rule: PolicyRule { verbs, ..target },
                is_partly_used,
            });
        }
    }
    parts
}

/// Splits a rule into one for each resource or path, without verbs.
fn targets(rule: &PolicyRule) -> Vec<PolicyRule> {
    let mut targets = Vec::new();
    for group in &rule.api_groups {
        targets.extend(rule.resources.iter().map(|resource| PolicyRule {
            api_groups: vec![group.clone()],
            resources: vec![resource.clone()],
            resource_names: rule.resource_names.clone(),
            ..PolicyRule::default()
        }));
    }
    let of_path =
        |path: &String| PolicyRule { non_resource_urls: vec![path.clone()], ..PolicyRule::default() };
    targets.extend(rule.non_resource_urls.iter().map(of_path));
    targets
}

pub fn describe(unused: &[Unused<'_>]) -> Vec<String> {
    if unused.is_empty() {
        return vec!["They used every right that RBAC gives them.".to_owned()];
    }
    let mut lines = vec!["They hold these rights, and never used them:".to_owned()];
    for parts in unused.chunk_by(|a, b| (a.binding, a.subject) == (b.binding, b.subject)) {
        lines.extend(parts.first().map(|Unused { subject, binding, role, .. }| {
            let (binding, subject) = (describe_binding(binding), describe_subject(subject));
            format!("  {binding}, which gives {} {} to {subject}", role.kind, role.name)
        }));
        lines.extend(parts.iter().map(|part| {
            let rest = if part.is_partly_used { ", apart from what they used" } else { "" };
            format!("    {}{rest}", describe_rule(&part.rule))
        }));
    }
    lines
}
