//! These are the parts of RBAC objects that decisions rest on, and the way that a rule matches a request.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::RequestInfo;

pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Go writes an empty list as `null`.
pub fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyRule {
    #[serde(deserialize_with = "null_as_default")]
    pub verbs: Vec<String>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    #[serde(
        rename = "nonResourceURLs",
        deserialize_with = "null_as_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub non_resource_urls: Vec<String>,
}

impl PolicyRule {
    pub fn allows(&self, info: &RequestInfo) -> bool {
        self.covers_verb(info)
            && if info.is_resource_request {
                self.covers_api_group(info) && self.covers_resource(info) && self.covers_name(info)
            } else {
                self.covers_path(info)
            }
    }

    pub fn covers_verb(&self, info: &RequestInfo) -> bool {
        self.verbs.iter().any(|verb| verb == "*" || *verb == info.verb)
    }

    pub fn covers_api_group(&self, info: &RequestInfo) -> bool {
        self.api_groups.iter().any(|group| group == "*" || *group == info.api_group)
    }

    /// `*/log` is a wildcard; `pods/*` is not.
    pub fn covers_resource(&self, info: &RequestInfo) -> bool {
        self.resources.iter().any(|entry| {
            if entry == "*" {
                return true;
            }
            if info.subresource.is_empty() {
                return *entry == info.resource;
            }
            let parent = entry.strip_suffix(&info.subresource).and_then(|rest| rest.strip_suffix('/'));
            parent.is_some_and(|parent| parent == "*" || parent == info.resource)
        })
    }

    pub fn covers_name(&self, info: &RequestInfo) -> bool {
        self.resource_names.is_empty() || self.resource_names.contains(&info.name)
    }

    pub fn covers_path(&self, info: &RequestInfo) -> bool {
        self.non_resource_urls.iter().any(|url| path_matches(url, &info.path))
    }
}

/// A pattern is a path, or a prefix followed by stars.
pub fn path_matches(pattern: &str, path: &str) -> bool {
    pattern == path || (pattern.ends_with('*') && path.starts_with(pattern.trim_end_matches('*')))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RoleRef {
    pub kind: String,
    pub name: String,
}

/// Makes a role and its binding, under one name. With no namespace, they are the whole cluster's.
pub fn role_and_binding(
    name: &str,
    namespace: &str,
    rules: &[impl Serialize],
    subject: &Value,
) -> [Value; 2] {
    let (kind, metadata) = match namespace {
        "" => ("ClusterRole", json!({"name": name})),
        _ => ("Role", json!({"name": name, "namespace": namespace})),
    };
    let version = format!("{RBAC_GROUP}/v1");
    let role = json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules});
    let binding = json!({
        "apiVersion": version,
        "kind": format!("{kind}Binding"),
        "metadata": metadata,
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": name},
        "subjects": [subject],
    });
    [role, binding]
}

/// A summary of activity lists each right that was used in this form.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Right {
    pub cluster: String,
    pub verb: String,
    pub api_group: String,
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub path: String,
}

impl Right {
    pub fn for_any_name(&self) -> Self {
        Self { name: String::new(), ..self.clone() }
    }

    pub fn request(&self) -> RequestInfo {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((self.resource.as_str(), ""));
        RequestInfo {
            is_resource_request: !self.resource.is_empty(),
            verb: self.verb.clone().into(),
            subresource: subresource.to_owned(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            path: self.path.clone(),
            ..RequestInfo::resource("", &self.api_group, resource)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resource_entries_match_as_in_kubernetes() {
        for (entry, subresource, expected) in [
            ("pods", "", true),
            ("pods", "log", false),
            ("pods/log", "log", true),
            ("pods/log", "", false),
            ("*/log", "log", true),
            ("*/log", "", false),
            ("pods/*", "log", false),
            ("*", "log", true),
        ] {
            let rule = PolicyRule { resources: vec![entry.to_owned()], ..PolicyRule::default() };
            let info = RequestInfo {
                subresource: subresource.to_owned(),
                ..RequestInfo::resource("get", "", "pods")
            };
            assert_eq!(rule.covers_resource(&info), expected, "{entry} on {subresource:?}");
        }
    }

    #[test]
    fn a_starred_path_is_a_prefix() {
        assert!(path_matches("/api/*", "/api/v1"));
        assert!(!path_matches("/api/*", "/api"));
        assert!(!path_matches("/api", "/api/v1"));
    }
}
