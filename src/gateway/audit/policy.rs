//! In Kubernetes' audit Policy, the first rule that matches a request decides what is recorded of it.

use std::sync::LazyLock;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::base::config::{Faults, File};
use crate::base::model::rbac::path_matches;
use crate::base::model::{RequestInfo, User, names};

pub const API_VERSION: &str = "audit.k8s.io/v1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    None,
    Metadata,
    Request,
    RequestResponse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    RequestReceived,
    ResponseStarted,
    ResponseComplete,
    Panic,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    api_version: String,
    kind: String,
    #[serde(rename = "metadata")]
    _metadata: Option<IgnoredAny>,
    rules: Vec<serde_saphyr::Spanned<Rule>>,
    #[serde(default)]
    omit_stages: Vec<Phase>,
    #[serde(default)]
    omit_managed_fields: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Rule {
    level: Level,
    #[serde(default)]
    users: Vec<String>,
    #[serde(default)]
    user_groups: Vec<String>,
    #[serde(default)]
    verbs: Vec<String>,
    #[serde(default)]
    resources: Vec<Resources>,
    #[serde(default)]
    namespaces: Vec<String>,
    #[serde(default, rename = "nonResourceURLs")]
    non_resource_urls: Vec<String>,
    #[serde(default)]
    omit_stages: Vec<Phase>,
    omit_managed_fields: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Resources {
    group: String,
    resources: Vec<String>,
    resource_names: Vec<String>,
}

/// A rule with one of these would match something other than what it seems to.
#[derive(Debug, thiserror::Error)]
enum RuleFault<'a> {
    #[error("a rule cannot have nonResourceURLs as well as resources or namespaces; make it two rules")]
    Mixed,
    #[error("nonResourceURLs: {0:?} must be \"*\", or start with / and have no * but at its end")]
    Url(&'a str),
    #[error("group: {0:?} must be \"\", \"*\", or an API group's name in lower case and without a version")]
    Group(&'a str),
    #[error("resourceNames needs resources beside it; list the resources that have those names")]
    NamesAlone,
}

#[derive(Clone)]
pub struct Verdict {
    pub level: Level,
    pub omit_managed_fields: bool,
    pub omitted: Vec<Phase>,
}

/// This holds for every request if there is no policy, and for those that no policy can leave out.
pub static METADATA: LazyLock<Verdict> = LazyLock::new(|| Verdict {
    level: Level::Metadata,
    omit_managed_fields: false,
    omitted: vec![Phase::RequestReceived],
});

impl Policy {
    pub fn parse(file: &File, faults: &mut Faults) -> Option<Self> {
        let policy: Self = file.yaml(faults)?;
        if policy.api_version != API_VERSION || policy.kind != "Policy" || policy.rules.is_empty() {
            file.fault(faults, format!("expected a Policy of {API_VERSION} with at least one rule"));
        }
        for rule in &policy.rules {
            for fault in rule.value.faults() {
                file.fault_at(faults, rule.referenced.line(), fault);
            }
        }
        Some(policy)
    }

    /// Returns `None` if the request is not recorded.
    pub fn evaluate(&self, user: &User, info: &RequestInfo) -> Option<Verdict> {
        let rule = self.rules.iter().map(|rule| &rule.value).find(|rule| rule.matches(user, info))?;
        (rule.level != Level::None).then(|| Verdict {
            level: if may_hold_secrets(info) { Level::Metadata } else { rule.level },
            omit_managed_fields: rule.omit_managed_fields.unwrap_or(self.omit_managed_fields),
            omitted: [&self.omit_stages[..], &rule.omit_stages].concat(),
        })
    }
}

/// The bodies of such requests are never recorded, whatever the policy says.
fn may_hold_secrets(info: &RequestInfo) -> bool {
    let is_secret =
        |name: &str| name.contains("secret") || name.contains("token") || name.starts_with("oauth");
    !info.is_resource_request
        || info.is_proxied()
        || is_secret(&info.resource)
        || is_secret(&info.subresource)
}

impl Rule {
    /// Finds what the API server's validation refuses, beyond the levels and stages that parsing knows.
    fn faults(&self) -> Vec<RuleFault<'_>> {
        let mut faults = Vec::new();
        if !self.non_resource_urls.is_empty() && self.is_for_resources() {
            faults.push(RuleFault::Mixed);
        }
        for url in &self.non_resource_urls {
            let stem = url.strip_suffix('*').unwrap_or(url);
            if url != "*" && (!stem.starts_with('/') || stem.contains('*')) {
                faults.push(RuleFault::Url(url));
            }
        }
        for Resources { group, resources, resource_names } in &self.resources {
            if !matches!(group.as_str(), "" | "*") && !names::is_dns_subdomain(group) {
                faults.push(RuleFault::Group(group));
            }
            if resources.is_empty() && !resource_names.is_empty() {
                faults.push(RuleFault::NamesAlone);
            }
        }
        faults
    }

    fn is_for_resources(&self) -> bool {
        !self.resources.is_empty() || !self.namespaces.is_empty()
    }

    fn matches(&self, user: &User, info: &RequestInfo) -> bool {
        let lists = |list: &[String], value: &str| list.is_empty() || list.iter().any(|entry| entry == value);
        let is_on_target = if self.is_for_resources() {
            info.is_resource_request
                && lists(&self.namespaces, &info.namespace)
                && (self.resources.is_empty() || self.resources.iter().any(|entry| entry.matches(info)))
        } else {
            self.non_resource_urls.is_empty()
                || (!info.is_resource_request
                    && self.non_resource_urls.iter().any(|url| path_matches(url, &info.path)))
        };
        is_on_target
            && lists(&self.users, &user.name)
            && lists(&self.verbs, &info.verb)
            && (self.user_groups.is_empty() || self.user_groups.iter().any(|group| user.in_group(group)))
    }
}

impl Resources {
    /// Unlike in RBAC, `pods/*` is a wildcard here, and covers `pods` too.
    fn matches(&self, info: &RequestInfo) -> bool {
        let covers = |entry: &String| match entry.split_once('/') {
            _ if entry == "*" || *entry == info.full_resource() => true,
            Some(("*", subresource)) => !subresource.is_empty() && subresource == info.subresource,
            Some((resource, "*")) => resource == info.resource,
            _ => false,
        };
        let has_name = self.resource_names.is_empty() || self.resource_names.contains(&info.name);
        (self.group == "*" || self.group == info.api_group)
            && (self.resources.is_empty() || (has_name && self.resources.iter().any(covers)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: &str = r#"
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, users: [quiet]}
- {level: Metadata, nonResourceURLs: ["/api*"]}
- {level: Request, resources: [{group: "", resources: ["pods/*"]}], namespaces: [a]}
- {level: RequestResponse, verbs: [create]}
"#;

    #[test]
    fn the_first_matching_rule_decides_but_never_for_secrets() {
        let policy = Policy::parse(&File::of(POLICY), &mut Faults::default()).unwrap();
        let level = |user: &str, info: RequestInfo| {
            policy
                .evaluate(&User { name: user.into(), ..User::default() }, &info)
                .map(|verdict| verdict.level)
        };
        let create = |resource, subresource: &str, namespace: &str| RequestInfo {
            subresource: subresource.into(),
            namespace: namespace.into(),
            ..RequestInfo::resource("create", "", resource)
        };
        assert_eq!(level("quiet", create("pods", "", "a")), None);
        assert_eq!(
            level("u", RequestInfo { path: "/apis".into(), ..RequestInfo::default() }),
            Some(Level::Metadata)
        );
        assert_eq!(level("u", create("pods", "eviction", "a")), Some(Level::Request));
        assert_eq!(level("u", create("pods", "", "b")), Some(Level::RequestResponse));
        assert_eq!(level("u", RequestInfo::resource("list", "", "nodes")), None);
        for secret in [
            create("secrets", "", "b"),
            create("serviceaccounts", "token", "b"),
            create("tokenreviews", "", ""),
            create("oauthclients", "", ""),
        ] {
            assert_eq!(level("u", secret), Some(Level::Metadata));
        }
    }
}
