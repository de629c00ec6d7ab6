//! `propylon user show` gathers all that is known of one user, from the APIs that the caller may read.

use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::print::{self, Columns, items_of};
use super::remote::{Answer, Options, Output, Remote, path_of, selecting};
use super::{Failure, warnings};
use crate::base::model::explanation::{EXPLANATIONS, GROUP, STREAMS, USER_LOCKS};
use crate::base::model::names;
use crate::base::model::rbac::{RBAC_GROUP, Subject};
use crate::base::model::stored::{ACCESS_TOKENS, OAUTH_GROUP, USER_GROUP, object_name};

const JSON: &str = "application/json";

const USER: Columns =
    &[("Full Name", "/fullName"), ("Identities", "/identities"), ("Created", "/metadata/creationTimestamp")];
const LOCK: Columns = &[
    ("Locked By", "/status/lockedBy"),
    ("Until", "/spec/until"),
    ("Reason", "/spec/reason"),
    ("Cluster", "/spec/cluster"),
];
const BINDING: Columns =
    &[("Name", "/name"), ("Namespace", "/namespace"), ("Role", "/role"), ("Through", "/through")];
const TOKEN: Columns = &[
    ("Name", "/metadata/name"),
    ("User", "/userName"),
    ("Client", "/clientName"),
    ("Expires", "/metadata/annotations/access.propylon.internal~1expires"),
    ("Scopes", "/scopes"),
    ("Description", "/metadata/annotations/access.propylon.internal~1description"),
    ("Agent", "/metadata/annotations/access.propylon.internal~1agent"),
];
const STREAM: Columns = &[
    ("Name", "/metadata/name"),
    ("Verb", "/spec/verb"),
    ("Resource", "/spec/resource"),
    ("Namespace", "/spec/namespace"),
    ("Object", "/spec/object"),
    ("Opened", "/metadata/creationTimestamp"),
    ("Cluster", "/spec/cluster"),
    ("Agent", "/spec/agent"),
];

/// A part has either its items or an error, so that what could not be read never looks empty.
#[derive(Default, Serialize)]
struct Part {
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// These say what the items may lack.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    /// The error is not merely that the gateway has the feature off.
    #[serde(skip)]
    has_failed: bool,
}

impl Part {
    fn of(asked: Result<Answer, Failure>, items: impl FnOnce(Value) -> Vec<Value>) -> Self {
        let notes = asked.as_ref().map(|answer| warnings::all_in(&answer.headers)).unwrap_or_default();
        let is_off = asked.as_ref().is_ok_and(|answer| answer.status == StatusCode::NOT_FOUND);
        match asked.and_then(Answer::success) {
            Ok(body) => Self { items: Some(items(body)), notes, ..Self::default() },
            Err(failure) => Self { error: Some(failure.message()), has_failed: !is_off, ..Self::default() },
        }
    }

    fn lines(&self, title: &str, columns: Columns) -> Vec<String> {
        let mut body = match (&self.items, &self.error) {
            (Some(items), _) if !items.is_empty() => print::table(columns, items),
            (_, Some(why)) => format!("Not known: {why}").lines().map(str::to_owned).collect(),
            _ => vec!["None.".to_owned()],
        };
        body.extend(self.notes.iter().cloned());
        [format!("{title}:")].into_iter().chain(body.iter().map(|line| format!("  {line}"))).collect()
    }
}

/// Fails after printing if a part could not be read, so that no script takes the rest for the whole.
pub async fn show(name: &str, options: &Options) -> Result<(), Failure> {
    let remote = &Remote::connect(options)?;
    // A gateway that is out of reach, or that refuses the credential, is reported once and not in every part.
    remote.whoami().await?;
    let (groups, are_groups_known) = groups_of(remote, name).await;
    let cluster_wide = bindings(remote, "clusterrolebindings", name, &groups, are_groups_known).await;
    let namespaced = bindings(remote, "rolebindings", name, &groups, are_groups_known).await;
    let list = async |group: &str, resource: &str, field: &str| {
        let target = selecting(&path_of(group, resource, None), &[(field, name)]);
        Part::of(remote.fetch(&target, JSON).await, |list| {
            items_of(&list).filter(|item| print::is_in_force(item)).cloned().collect()
        })
    };
    let parts: [(&str, &str, Columns, Part); 8] = [
        ("user", "Stored user", USER, stored_user(remote, name).await),
        ("locks", "Locks", LOCK, list(GROUP, USER_LOCKS, "spec.user").await),
        ("groups", "Groups", &[("Name", "")], groups),
        ("clusterRoleBindings", "ClusterRoleBindings", BINDING, cluster_wide),
        ("roleBindings", "RoleBindings", BINDING, namespaced),
        ("tokens", "Tokens", TOKEN, list(OAUTH_GROUP, ACCESS_TOKENS, "userName").await),
        ("robotTokens", "Robots' tokens", TOKEN, list(OAUTH_GROUP, ACCESS_TOKENS, "creator").await),
        ("streams", "Open streams", STREAM, list(GROUP, STREAMS, "spec.user").await),
    ];
    let (mut whole, mut lines, mut failed) =
        (json!({"name": name}), vec![format!("User {name}")], Vec::new());
    for (key, title, columns, part) in parts {
        whole[key] = json!(part);
        lines.push(String::new());
        lines.extend(part.lines(title, columns));
        failed.extend(part.has_failed.then_some(key));
    }
    match options.output {
        Output::Json => print::json(&whole)?,
        Output::Text => print::lines(lines)?,
    }
    if failed.is_empty() {
        return Ok(());
    }
    Err(format!("these parts could not be read: {}", failed.join(", ")).into())
}

async fn stored_user(remote: &Remote, name: &str) -> Part {
    match remote.fetch(&path_of(USER_GROUP, "users", Some(&object_name(name))), JSON).await {
        Ok(answer)
            if answer.status == StatusCode::NOT_FOUND && answer.body["details"]["name"].is_string() =>
        {
            Part { items: Some(Vec::new()), ..Part::default() }
        }
        asked => Part::of(asked, |user| vec![user]),
    }
}

/// Gives the groups that `explain --as` would use, and whether those are all.
async fn groups_of(remote: &Remote, name: &str) -> (Part, bool) {
    let question = json!({"spec": {"user": {"username": name}, "method": "GET", "target": "/"}});
    let asked = remote.send(Method::POST, &path_of(GROUP, EXPLANATIONS, None), Some(&question)).await;
    let mut origin = Value::Null;
    let mut part = Part::of(asked, |answer| {
        origin = answer["status"]["groupOrigin"].clone();
        answer["status"]["user"]["groups"].as_array().cloned().unwrap_or_default()
    });
    part.notes.extend(origin["note"].as_str().map(str::to_owned));
    (part, origin["known"] == true)
}

/// Lists the cluster's bindings of one kind that name the user or one of their groups.
async fn bindings(
    remote: &Remote,
    resource: &str,
    user: &str,
    groups: &Part,
    are_groups_known: bool,
) -> Part {
    let summary = |binding: &Value| {
        let text =
            |pointer: &str| binding.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let namespace = text("/metadata/namespace");
        let names_them = |subject: &&Subject| match subject.kind.as_str() {
            "User" => subject.name == user,
            "Group" => groups.items.iter().flatten().any(|group| *group == subject.name),
            // A service account that names no namespace lives in the binding's.
            _ if subject.namespace.is_empty() => names::service_account(&namespace, &subject.name) == user,
            _ => names::service_account(&subject.namespace, &subject.name) == user,
        };
        let subjects = Vec::<Subject>::deserialize(&binding["subjects"]).unwrap_or_default();
        let through: Vec<_> = subjects
            .iter()
            .filter(names_them)
            .map(|subject| format!("{} {}", subject.kind, subject.name))
            .collect();
        let role = format!("{} {}", text("/roleRef/kind"), text("/roleRef/name"));
        let name = text("/metadata/name");
        (!through.is_empty())
            .then(|| json!({"name": name, "namespace": namespace, "role": role, "through": through}))
    };
    let asked = remote.fetch(&format!("/apis/{RBAC_GROUP}/v1/{resource}"), JSON).await;
    let mut part = Part::of(asked, |list| items_of(&list).filter_map(summary).collect());
    if part.items.is_some() && !are_groups_known {
        part.notes.push("Their groups are not all known, so more bindings may apply.".to_owned());
    }
    part
}
