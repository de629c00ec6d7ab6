//! These queries of RBAC go beyond one decision. Some read every binding, and must stay off request threads.

use super::policy::{Binding, Grant, Rules};
use super::{Rbac, Sources};
use crate::base::model::explanation::{AllowedSubject, BindingRef, BoundRule};
use crate::base::model::rbac::{PolicyRule, Subject};
use crate::base::model::{RequestInfo, User, quoted};

const NEAREST_RULES: usize = 5;
/// A rule that is further off than this is about something else.
const MAX_DISTANCE: u32 = 5;

impl Rbac {
    /// Finds the rule that allows the request, or else the nearest ones, among bindings that name `user`.
    pub fn relevant_rules(&self, user: &User, info: &RequestInfo) -> Vec<BoundRule> {
        let (relevant, _) = self.with_sources(|sources| {
            let allowing = sources
                .grants(user, &info.namespace)
                .find_map(|(grant, rules)| Some((grant, rules?.iter().find(|rule| rule.allows(info))?)));
            if let Some((grant, rule)) = allowing {
                return vec![sources.bound_rule(grant, rule, Vec::new())];
            }
            let mut near = Vec::new();
            for (grant, rules) in sources.all_grants().filter(|(grant, _)| grant.names(user)) {
                let measured =
                    rules.iter().filter_map(|rule| Some((gaps(&grant.binding, rule, info)?, rule)));
                let nearest = measured
                    .min_by_key(|(gaps, _)| distance(gaps))
                    .filter(|(gaps, _)| distance(gaps) <= MAX_DISTANCE);
                near.extend(nearest.map(|(gaps, rule)| (gaps, grant, rule)));
            }
            near.sort_by_key(|(gaps, grant, _)| {
                (distance(gaps), &grant.binding.namespace, &grant.binding.name)
            });
            near.dedup_by_key(|(_, grant, _)| (&grant.binding.namespace, &grant.binding.name));
            let nearest = near.into_iter().take(NEAREST_RULES).map(|(gaps, grant, rule)| {
                sources.bound_rule(grant, rule, gaps.iter().map(|gap| gap.describe(info)).collect())
            });
            nearest.collect()
        });
        relevant
    }

    /// Lists the rules of every binding that names `user`, or fails if the mirror is too stale to say.
    pub fn all_rules(&self, user: &User) -> Result<Vec<BoundRule>, String> {
        let (mut bound, fresh) = self.with_sources(|sources| {
            let mut bound: Vec<BoundRule> = Vec::new();
            for (grant, rules) in sources.all_grants().filter(|(grant, _)| grant.names(user)) {
                bound.extend(rules.iter().map(|rule| sources.bound_rule(grant, rule, Vec::new())));
            }
            bound
        });
        bound.sort_by(|a, b| (&a.binding, &a.subject).cmp(&(&b.binding, &b.subject)));
        fresh.map(|()| bound)
    }

    /// Lists every subject that a binding admits, or fails if the mirror is too stale to say.
    pub fn who_can(&self, info: &RequestInfo) -> Result<Vec<AllowedSubject>, String> {
        let (admitted, fresh) = self.with_sources(|sources| {
            let admitting = sources.all_grants().filter(|(grant, rules)| {
                applies_in(&grant.binding, info) && rules.iter().any(|rule| rule.allows(info))
            });
            let admitted = admitting.map(|(grant, _)| AllowedSubject {
                subject: subject(grant),
                binding: Some(sources.reference(&grant.binding)),
                role: Some(grant.binding.role.clone()),
                reason: String::new(),
                locked: false,
                guardrail: String::new(),
            });
            admitted.collect()
        });
        fresh.map(|()| admitted)
    }
}

impl<'p> Sources<'p> {
    /// Yields every grant whose role exists.
    fn all_grants(self) -> impl Iterator<Item = (&'p Grant, &'p Rules)> {
        self.in_order().flat_map(|(own, other)| {
            own.all_grants().filter_map(move |grant| {
                Some((grant, own.rules_of(&grant.binding).or_else(|| other.rules_of(&grant.binding))?))
            })
        })
    }

    fn bound_rule(self, grant: &Grant, rule: &PolicyRule, lacks: Vec<String>) -> BoundRule {
        BoundRule {
            subject: subject(grant),
            binding: self.reference(&grant.binding),
            role: grant.binding.role.clone(),
            rule: rule.clone(),
            lacks,
        }
    }

    fn reference(self, binding: &Binding) -> BindingRef {
        BindingRef {
            kind: binding.kind().to_owned(),
            namespace: binding.namespace.clone(),
            name: binding.name.clone(),
            from_policy_file: self.files.holds(binding),
        }
    }
}

fn subject(grant: &Grant) -> Subject {
    let subject = grant.subject();
    let namespace = if subject.kind == "ServiceAccount" { grant.binding.namespace_of(subject) } else { "" };
    Subject { namespace: namespace.to_owned(), ..subject.clone() }
}

fn applies_in(binding: &Binding, info: &RequestInfo) -> bool {
    binding.namespace.is_empty() || binding.namespace == info.namespace
}

#[derive(Clone, Copy)]
enum Gap {
    Namespace,
    Verb,
    ApiGroup,
    Resource,
    Subresource,
    Name,
    Path,
}

/// Lists what keeps `rule` from allowing `info`, or returns `None` if it is for the other kind of request.
fn gaps(binding: &Binding, rule: &PolicyRule, info: &RequestInfo) -> Option<Vec<Gap>> {
    if info.is_resource_request == rule.resources.is_empty() {
        return None;
    }
    let mut checks = vec![(applies_in(binding, info), Gap::Namespace), (rule.covers_verb(info), Gap::Verb)];
    if info.is_resource_request {
        let is_related = rule.resources.iter().any(|entry| entry.split('/').next() == Some(&info.resource));
        let resource = if is_related { Gap::Subresource } else { Gap::Resource };
        checks.extend([
            (rule.covers_api_group(info), Gap::ApiGroup),
            (rule.covers_resource(info), resource),
            (rule.covers_name(info), Gap::Name),
        ]);
    } else {
        checks.push((rule.covers_path(info), Gap::Path));
    }
    Some(checks.into_iter().filter(|(met, _)| !met).map(|(_, gap)| gap).collect())
}

/// A rule for the right thing with the wrong verb is nearer than one for another thing.
fn distance(gaps: &[Gap]) -> u32 {
    let weight = |gap: &Gap| match gap {
        Gap::Name => 1,
        Gap::Verb | Gap::Namespace | Gap::Subresource => 2,
        Gap::ApiGroup => 3,
        Gap::Resource | Gap::Path => 5,
    };
    gaps.iter().map(weight).sum()
}

impl Gap {
    fn describe(self, info: &RequestInfo) -> String {
        match self {
            Self::Namespace if info.namespace.is_empty() => {
                "a ClusterRoleBinding, as the request is cluster-wide".to_owned()
            }
            Self::Namespace => format!("a binding in the namespace {}", quoted(&info.namespace)),
            Self::Verb => format!("the verb {}", quoted(&info.verb)),
            Self::ApiGroup => format!("the API group {}", quoted(&info.api_group)),
            Self::Resource | Self::Subresource => format!("the resource {}", quoted(&info.full_resource())),
            Self::Name if info.name.is_empty() => {
                "freedom from resourceNames, as the request names no object".to_owned()
            }
            Self::Name => format!("the name {}", quoted(&info.name)),
            Self::Path => format!("the path {}", quoted(&info.path)),
        }
    }
}
