//! Every section that chooses requests does so by a [`Match`], which is applied here.

use std::borrow::Cow;

use crate::base::config::{Faults, Match, nearest};
use crate::base::model::rbac::path_matches;
use crate::base::model::{RequestInfo, User, names};

/// The gateway sees no other verb. The API server checks `bind` and `escalate` by itself.
const VERBS: [&str; 14] = [
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
    "proxy",
    "impersonate",
    "post",
    "put",
    "head",
    "options",
];
/// These are often written as kubectl takes them, which would match nothing.
const SINGULARS: [&str; 14] = [
    "secret",
    "pod",
    "node",
    "namespace",
    "configmap",
    "service",
    "serviceaccount",
    "deployment",
    "job",
    "role",
    "rolebinding",
    "clusterrole",
    "clusterrolebinding",
    "persistentvolumeclaim",
];

/// An action is what a request does, apart from who does it and where.
#[derive(Clone)]
pub struct Action<'a> {
    pub verb: &'a str,
    /// A path that is no resource has no API group and resource.
    pub resource: Option<(&'a str, Cow<'a, str>)>,
    pub is_stream: bool,
}

impl<'a> Action<'a> {
    pub fn of(info: &'a RequestInfo) -> Self {
        let resource = info.is_resource_request.then(|| (info.api_group.as_str(), info.full_resource()));
        Self { verb: &info.verb, resource, is_stream: info.is_long_running() }
    }
}

pub fn fits(patterns: &[String], value: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| path_matches(pattern, value))
}

impl Match {
    pub fn fits(&self, user: &User, info: &RequestInfo, cluster: &str) -> bool {
        self.fits_user(user)
            && self.fits_action(&Action::of(info))
            && fits(&self.namespaces, &info.namespace)
            && fits(&self.clusters, cluster)
    }

    pub fn fits_user(&self, user: &User) -> bool {
        fits(&self.users, &user.name)
            && (self.groups.is_empty() || user.groups.iter().any(|group| fits(&self.groups, group)))
            && (self.agents.is_empty() || user.agent().is_some_and(|agent| fits(&self.agents, agent)))
    }

    /// Returns one of the `unsure` groups without which this is not about `user`, and with which it is.
    pub fn hinges_on<'g>(&self, user: &User, unsure: &'g [String]) -> Option<&'g String> {
        let group = unsure.iter().find(|group| fits(&self.groups, group))?;
        let member = User { groups: vec![group.clone()], ..user.clone() };
        (!self.fits_user(user) && self.fits_user(&member)).then_some(group)
    }

    pub fn fits_action(&self, action: &Action<'_>) -> bool {
        let fits_resource = match &action.resource {
            Some((group, resource)) => fits(&self.api_groups, group) && fits(&self.resources, resource),
            None => self.api_groups.is_empty() && self.resources.is_empty(),
        };
        fits_resource
            && fits(&self.verbs, action.verb)
            && self.streams.is_none_or(|it| it == action.is_stream)
    }

    /// Reports each entry that could never fit, since a guard with one would fail in silence.
    pub fn check(&self, field: &str, clusters: &[&str], faults: &mut Faults) {
        let among = |what: &str, entry: &str, known: &[&str]| {
            let is_known = known.iter().any(|name| path_matches(entry, name));
            (!is_known).then(|| format!("unknown {what} {entry:?}{}", nearest(entry, known)))
        };
        for (key, entries) in [
            ("users", &self.users),
            ("groups", &self.groups),
            ("agents", &self.agents),
            ("verbs", &self.verbs),
            ("apiGroups", &self.api_groups),
            ("resources", &self.resources),
            ("namespaces", &self.namespaces),
            ("clusters", &self.clusters),
        ] {
            for (index, entry) in entries.iter().enumerate() {
                let stem = entry.strip_suffix('*').unwrap_or(entry);
                // A prefix may end where a name could not.
                let name = if stem == entry { entry.clone() } else { format!("{stem}a") };
                let problem = match key {
                    _ if stem.contains('*') => Some(format!("{entry:?} can have * only at its end")),
                    _ if entry.trim() != entry => Some(format!("{entry:?} has outer spaces")),
                    "users" | "groups" | "agents" if entry.is_empty() => Some("is empty".to_owned()),
                    "verbs" => among("verb", entry, &VERBS),
                    "clusters" => among("cluster", entry, clusters),
                    "apiGroups"
                        if !name.is_empty()
                            && (!names::is_dns_subdomain(&name) || name == "core" || name == "v1") =>
                    {
                        Some(format!(
                            "{entry:?} is no API group; leave the version out, and write \"\" for the core group"
                        ))
                    }
                    "namespaces" if !name.is_empty() && !names::is_dns_label(&name) => {
                        Some(format!("{entry:?} is no namespace's name"))
                    }
                    "resources"
                        if !name.split('/').all(names::is_dns_label)
                            || SINGULARS.contains(&name.split('/').next().unwrap_or_default()) =>
                    {
                        Some(format!(
                            "{entry:?} is no resource; write it as in a Role, such as secrets or pods/exec, with its group in apiGroups"
                        ))
                    }
                    _ => None,
                };
                problem
                    .into_iter()
                    .for_each(|problem| faults.add(format!("{field}.{key}[{index}]"), problem));
            }
        }
    }
}
