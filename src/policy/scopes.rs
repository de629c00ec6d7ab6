//! OpenShift's OAuth scopes only narrow: some scope must cover a request, and a mode must still allow it.

use super::rbac::Rbac;
use crate::base::config::nearest;
use crate::base::model::rbac::{PolicyRule, path_matches};
use crate::base::model::recording::RECORDINGS;
use crate::base::model::scopes::Scope;
use crate::base::model::stored::{STORE_GROUP, USER_GROUP};
use crate::base::model::{Decision, RequestInfo, csr, explanation, quoted};

/// Every cluster has these roles, so suggesting one reveals nothing.
const STANDARD_ROLES: [&str; 4] = ["view", "edit", "admin", "cluster-admin"];

/// Every scope covers reading these.
const DISCOVERY: [&str; 20] = [
    "/",
    "/version",
    "/version/*",
    "/api",
    "/api/*",
    "/apis",
    "/apis/*",
    "/oapi",
    "/oapi/*",
    "/swaggerapi",
    "/swaggerapi/*",
    "/.well-known",
    "/.well-known/*",
    "/openapi/v2",
    "/openapi/v3",
    "/openapi/v3/*",
    "/swagger.json",
    "/swagger-2.0.0.pb-v1",
    "/osapi",
    "/osapi/",
];

/// These resources, listed with their API groups, lead to further credentials or rights.
const ESCALATING: [(&[&str], &[&str]); 7] = [
    (&[""], &["secrets", "serviceaccounts/token", "nodes/proxy"]),
    (&["", "image.openshift.io"], &["imagestreams/secrets"]),
    (&["", "oauth.openshift.io"], &["oauthaccesstokens", "oauthauthorizetokens", "oauthclients"]),
    (&["", "authorization.openshift.io"], &["roles", "rolebindings", "clusterroles", "clusterrolebindings"]),
    (&["network.openshift.io"], &["service/externalips"]),
    (&[explanation::GROUP], &[explanation::ROBOT_TOKENS, RECORDINGS]),
    (&[STORE_GROUP], &["storeentries"]),
];

/// These hand out rights or credentials when they are written, and are harmless to read. An empty list stands
/// for the whole group.
const ESCALATING_WRITES: [(&str, &[&str]); 6] = [
    ("rbac.authorization.k8s.io", &[]),
    (USER_GROUP, &[]),
    (explanation::GROUP, &[explanation::USER_LOCKS]),
    (csr::GROUP, &[]),
    // A webhook or an aggregated API is sent other people's secrets.
    ("admissionregistration.k8s.io", &[]),
    ("apiregistration.k8s.io", &[]),
];

impl Scope<'_> {
    fn covers(self, info: &RequestInfo, rbac: &Rbac) -> Result<bool, String> {
        let is = |verbs: &[&str], groups: &[&str], resource: &str| {
            info.subresource.is_empty()
                && verbs.contains(&&*info.verb)
                && groups.iter().any(|group| info.is_for(group, resource))
        };
        let lists_projects = || is(&["list", "watch"], &["project.openshift.io", ""], "projects");
        Ok(match self {
            Self::Full => true,
            Self::Info => {
                (is(&["get"], &["user.openshift.io", ""], "users") && info.name == "~")
                    || is(&["create"], &["authentication.k8s.io"], "selfsubjectreviews")
            }
            Self::CheckAccess => {
                is(&["create"], &["authorization.k8s.io"], "selfsubjectaccessreviews")
                    || is(&["create"], &["authorization.openshift.io", ""], "selfsubjectrulesreviews")
            }
            Self::ListScopedProjects => lists_projects(),
            Self::ListProjects => lists_projects() || is(&["get"], &[""], "namespaces"),
            Self::AgentRead { namespace } => super::agents::is_read_in(namespace, info),
            Self::Role { namespace, .. } if namespace != "*" && namespace != info.namespace => false,
            Self::Role { name, escalating, .. } => {
                let rules = rbac.cluster_role(name)?.unwrap_or_default();
                rules.iter().any(|rule| rule.allows(info) && (escalating || stays_safe(rule, info)))
            }
        })
    }
}

/// Says whether `rule` still allows `info` once wildcards and escalating resources are taken out of it.
fn stays_safe(rule: &PolicyRule, info: &RequestInfo) -> bool {
    if [&rule.verbs, &rule.resources, &rule.api_groups].into_iter().flatten().any(|entry| entry == "*") {
        return false;
    }
    let escalates = |resource: &str| {
        ESCALATING.iter().any(|(groups, resources)| {
            resources.contains(&resource)
                && rule.api_groups.iter().any(|group| groups.contains(&group.as_str()))
        })
    };
    let is_escalating_write = !matches!(&*info.verb, "get" | "list" | "watch")
        && ESCALATING_WRITES.iter().any(|(group, resources)| {
            info.api_group == *group && (resources.is_empty() || resources.contains(&info.resource.as_str()))
        });
    !info.is_resource_request || !(is_escalating_write || escalates(&info.full_resource()))
}

pub(super) fn is_discovery(info: &RequestInfo) -> bool {
    !info.is_resource_request
        && info.verb == "get"
        && DISCOVERY.iter().any(|path| path_matches(path, &info.path))
}

/// Returns the refusal, unless `scopes` leave `info` to the modes.
pub fn narrow(scopes: &[String], info: &RequestInfo, rbac: &Rbac) -> Option<Decision> {
    if scopes.is_empty() || is_discovery(info) {
        return None;
    }
    let mut outage = None;
    for scope in scopes.iter().filter_map(|scope| Scope::parse(scope)) {
        match scope.covers(info, rbac) {
            Ok(true) => return None,
            Ok(false) => {}
            Err(cause) => outage = Some(cause),
        }
    }
    let refusal = || {
        let mut why = format!("scopes [{}] prevent this action", scopes.join(" "));
        let for_mark = scopes.iter().find_map(|scope| missing_mark(scope, info, rbac));
        if let Some(cause) = for_mark.or_else(|| scopes.iter().find_map(|scope| missing_role(scope, rbac))) {
            why = format!("{why}; {cause}");
        }
        Decision::Deny(why)
    };
    Some(outage.map_or_else(refusal, Decision::Unavailable))
}

/// Says so if `scope`, which does not cover `info`, would with `:!`.
fn missing_mark(scope: &str, info: &RequestInfo, rbac: &Rbac) -> Option<String> {
    let Scope::Role { name, namespace, escalating: false } = Scope::parse(scope)? else { return None };
    let marked = Scope::Role { name, namespace, escalating: true };
    marked.covers(info, rbac).ok()?.then(|| {
        format!("{scope}:! would cover it, since only :! keeps wildcard rules and what leads to more rights")
    })
}

/// Says so if `scope` names a role that is known not to exist.
pub(super) fn missing_role(scope: &str, rbac: &Rbac) -> Option<String> {
    let Scope::Role { name, .. } = Scope::parse(scope)? else { return None };
    rbac.cluster_role(name).ok()?.is_none().then(|| {
        let guess = nearest(name, &STANDARD_ROLES);
        let is_of_use = guess.starts_with("; did you mean") && !STANDARD_ROLES.contains(&name);
        format!("there is no ClusterRole {}{}", quoted(name), if is_of_use { guess.as_str() } else { "" })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROLES: &str = r#"
kind: ClusterRoleList
apiVersion: rbac.authorization.k8s.io/v1
items:
- metadata: {name: "team:edit"}
  rules:
  - {apiGroups: [""], resources: [pods, secrets], verbs: [get]}
  - {apiGroups: [apps], resources: ["*"], verbs: [get]}
  - {nonResourceURLs: [/metrics], verbs: [get]}
"#;

    fn covered(scope: &str, info: &RequestInfo) -> bool {
        narrow(&[scope.to_owned()], info, &Rbac::from_text(ROLES)).is_none()
    }

    fn get(namespace: &str, group: &str, resource: &str) -> RequestInfo {
        RequestInfo { namespace: namespace.into(), ..RequestInfo::resource("get", group, resource) }
    }

    fn path(path: &str) -> RequestInfo {
        RequestInfo { verb: "get".into(), path: path.into(), ..RequestInfo::default() }
    }

    #[test]
    fn a_role_scope_covers_its_namespace_without_wildcards_or_secrets() {
        assert!(covered("role:team:edit:a", &get("a", "", "pods")));
        assert!(!covered("role:team:edit:a", &get("b", "", "pods")));
        assert!(!covered("role:missing:a", &get("a", "", "pods")));
        for escalating in [get("a", "", "secrets"), get("a", "apps", "deployments")] {
            assert!(!covered("role:team:edit:a", &escalating));
            assert!(covered("role:team:edit:a:!", &escalating));
        }
        assert!(!covered("role:team:edit:a", &path("/metrics")));
        assert!(covered("role:team:edit:*", &path("/metrics")));
    }

    #[test]
    fn a_refusal_names_a_missing_mark_or_role_and_no_role_of_the_cluster() {
        let why = |scope: &str, namespace: &str| match narrow(
            &[scope.to_owned()],
            &get(namespace, "", "secrets"),
            &Rbac::from_text(ROLES),
        ) {
            Some(Decision::Deny(why)) => why,
            _ => String::new(),
        };
        assert!(why("role:team:edit:a", "a").contains("; role:team:edit:a:! would cover it"));
        assert!(why("role:team:edit:a", "b").ends_with("prevent this action"));
        assert!(why("role:veiw:a", "a").ends_with("no ClusterRole \"veiw\"; did you mean `view`?"));
        assert!(why("role:team:edti:a", "a").ends_with("no ClusterRole \"team:edti\""));
    }

    #[test]
    fn user_scopes_cover_what_they_name() {
        let user = |name: &str| RequestInfo { name: name.into(), ..get("", "user.openshift.io", "users") };
        assert!(covered("user:info", &user("~")));
        assert!(!covered("user:info", &user("bob")));
        assert!(covered("user:list-projects", &get("a", "", "namespaces")));
        assert!(!covered("user:list-scoped-projects", &get("a", "", "namespaces")));
        assert!(covered("user:full", &path("/healthz")));
    }

    #[test]
    fn an_unknown_scope_covers_only_discovery() {
        for scope in ["", "user:all", "role:a", "role::a", "role:a::!"] {
            assert_eq!(Scope::parse(scope), None);
            assert!(covered(scope, &path("/openapi/v3/apis/apps/v1")));
            assert!(!covered(scope, &path("/healthz")));
        }
    }
}
