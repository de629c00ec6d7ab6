//! Random roles and bindings, put into the cluster.

use super::case::Case;
use super::dice::Dice;
use super::words::{
    ACCOUNT, API_GROUPS, GROUPS, NAMES, NAMESPACES, ODD, PATHS, RESOURCES, SUBRESOURCES, USERS,
};
use crate::support::{Cluster, Value, json, patched, rule};

const LABEL: &str = "differential";
/// A Role and a ClusterRole share each name, so that taking one for the other shows.
const ROLES: &[&str] = &["r0", "r1", "r2", "r3"];
const MISSING_ROLES: &[&str] = &["gone", "lost", "<naïve & \"absent\">"];
const BINDINGS_PER_SCOPE: usize = 8;
const VERBS: &[&str] = &["*", "*", "*", "get", "get", "list", "list", "watch", "create", "update", "delete"];
const ODD_VERBS: &[&str] = &["deletecollection", "patch", "proxy", "post", "head", "options", "GET", ""];
const URL_PATTERNS: &[&str] =
    &["*", "/*", "/toys*", "/toys/*", "/toys/**", "/toys/*/b", "/api/*", "toys", ""];

/// Gives requests that are allowed only once every change has arrived.
pub fn replace(cluster: &Cluster, dice: &mut Dice, round: usize) -> [Case; 2] {
    for namespace in [""].iter().chain(NAMESPACES) {
        let scope = Scope { cluster, namespace };
        scope.clear();
        for name in ROLES {
            let rules = dice.several(1..=4, |dice| random_rule(dice, namespace));
            scope.create("roles", name, json!({"rules": rules}));
        }
        for index in 0..BINDINGS_PER_SCOPE {
            scope.create("rolebindings", &format!("b{index}"), random_binding(dice, namespace));
        }
    }
    // Each kind has its own watch, which keeps order, so the last object of each vouches for the rest.
    [("", "ClusterRole"), (NAMESPACES[0], "Role")].map(|(namespace, kind)| {
        let (scope, name) = (Scope { cluster, namespace }, format!("last-{kind}-{round}"));
        scope.create("roles", &name, json!({"rules": [rule("list", "", &name)]}));
        let subjects = json!([{"kind": "User", "name": name}]);
        scope.create(
            "rolebindings",
            &name,
            json!({"roleRef": {"kind": kind, "name": name}, "subjects": subjects}),
        );
        let target = format!("/api/v9/namespaces/{}/{name}", NAMESPACES[0]);
        Case { user: name, groups: Vec::new(), method: "GET", target }
    })
}

/// A namespace, or with none the cluster.
struct Scope<'c> {
    cluster: &'c Cluster,
    namespace: &'c str,
}

impl Scope<'_> {
    fn collection(&self, resource: &str) -> String {
        match self.namespace {
            "" => format!("/apis/rbac.authorization.k8s.io/v1/cluster{resource}"),
            namespace => format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/{resource}"),
        }
    }

    fn clear(&self) {
        for resource in ["roles", "rolebindings"] {
            self.cluster
                .admin
                .delete(&format!("{}?labelSelector={LABEL}", self.collection(resource)))
                .send()
                .ok();
        }
    }

    fn create(&self, resource: &str, name: &str, fields: Value) {
        let object = patched(fields, json!({"metadata": {"name": name, "labels": {LABEL: ""}}}));
        self.cluster.create(&self.collection(resource), &object);
    }
}

fn random_rule(dice: &mut Dice, namespace: &str) -> Value {
    let verbs = dice.several(1..=3, |dice| dice.mostly(VERBS, ODD_VERBS));
    if namespace.is_empty() && dice.percent(30) {
        let urls = dice.several(1..=2, |dice| [dice.pick(PATHS), dice.pick(URL_PATTERNS)][dice.below(2)]);
        return json!({"verbs": verbs, "nonResourceURLs": urls});
    }
    let groups = dice.several(1..=2, |dice| ["", "*", dice.mostly(API_GROUPS, ODD)][dice.below(3)]);
    let resources = dice.several(1..=3, |dice| {
        let (resource, subresource) = (dice.mostly(RESOURCES, ODD), dice.mostly(SUBRESOURCES, ODD));
        match dice.below(12) {
            0..2 => "*".to_owned(),
            2..5 => format!("*/{subresource}"),
            5 => format!("{}/*", ["*", resource][dice.below(2)]),
            6..8 => format!("{resource}/{subresource}"),
            _ => resource.to_owned(),
        }
    });
    let names = dice.percent(35).then(|| dice.several(1..=3, |dice| dice.mostly(NAMES, ODD)));
    json!({"verbs": verbs, "apiGroups": groups, "resources": resources, "resourceNames": names})
}

fn random_binding(dice: &mut Dice, namespace: &str) -> Value {
    let kind = if namespace.is_empty() || dice.percent(40) { "ClusterRole" } else { "Role" };
    let roles = if dice.percent(25) { MISSING_ROLES } else { ROLES };
    let role = json!({"kind": kind, "name": dice.pick(roles)});
    let subjects = dice.several(0..=4, |dice| match dice.below(5) {
        0..2 => json!({"kind": "User", "name": dice.mostly(USERS, &["*"])}),
        2..4 => {
            let built_in = ["system:authenticated", "system:unauthenticated", "system:serviceaccounts"];
            json!({"kind": "Group", "name": dice.mostly(GROUPS, &built_in)})
        }
        _ => {
            // Only a RoleBinding may leave the account's namespace out.
            let home = if !namespace.is_empty() && dice.percent(50) { "" } else { dice.pick(NAMESPACES) };
            json!({"kind": "ServiceAccount", "name": ACCOUNT, "namespace": home})
        }
    });
    json!({"roleRef": role, "subjects": subjects})
}
