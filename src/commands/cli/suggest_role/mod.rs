//! `propylon suggest-role` prints the least RBAC for what a user did, and the rights that they never used.

mod roles;
mod unused;

use std::collections::BTreeSet;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use serde::Deserialize;
use serde_json::{Value, json};

use super::archive::{time_or_age, with_query};
use super::cluster::{self, Cluster};
use super::remote::{Options, Output, Remote, path_of, printable};
use super::{Failure, all_clusters, print};
use crate::base::model::explanation::{ACTIVITIES, EXPLANATIONS, Explanation, GROUP, Question, Spec};
use crate::base::model::rbac::{Right, null_as_default};
use crate::base::model::{RequestInfo, User, names};
use crate::policy::fleet::belongs_to_fleet;

#[derive(Args)]
pub struct SuggestRole {
    /// Whose activity to go by; a service account is system:serviceaccount:NAMESPACE:NAME
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    user: String,
    /// From this long ago, as in 168h or 7d, or from this time
    #[arg(long, default_value = "720h", value_name = "WHEN", value_parser = time_or_age)]
    since: String,
    /// The cluster that the roles are for, instead of the context's
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(Deserialize)]
struct Summary {
    #[serde(default, deserialize_with = "null_as_default")]
    used: Vec<Right>,
    #[serde(default, deserialize_with = "null_as_default")]
    groups: Vec<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    warnings: Vec<String>,
}

pub async fn run(SuggestRole { user, since, cluster, options }: SuggestRole) -> Result<(), Failure> {
    let remote = Remote::connect(&options)?.patient();
    let clusters = cluster::list(&remote).await?;
    let home = clusters.iter().find(|it| it.is_home).map_or("the home cluster", |it| it.name.as_str());
    let home = home.to_owned();
    let is_wanted = |it: &Cluster| cluster.as_ref().map_or(it.is_here, |name| *name == it.name);
    let cluster = clusters.into_iter().find(is_wanted).ok_or_else(|| {
        Failure::Usage("give --cluster one of the names that `propylon cluster list` shows".to_owned())
    })?;
    let query = [("summary", Some("true")), ("user", Some(user.as_str())), ("since", Some(since.as_str()))];
    let target = with_query(path_of(GROUP, ACTIVITIES, None), &query);
    let summary = Summary::deserialize(&remote.fetch(&target, "application/json").await?.success()?)?;

    let (mut used, mut others) = (Vec::new(), BTreeSet::new());
    for row in &summary.used {
        let info = row.request();
        let judge = if belongs_to_fleet(&info.api_group, &info.resource) { &home } else { &row.cluster };
        if !cluster.is_in_fleet || *judge == cluster.name {
            used.extend(roles::second_right(&info));
            used.push(info);
        } else {
            others.insert(judge.as_str());
        }
    }
    let others = Vec::from_iter(others).join(", ");
    let elsewhere = format!("they have activity at {others}, which --cluster selects");
    let scope = format!("at the cluster {} (--since {since})", cluster.name);
    if used.is_empty() {
        let hint = if others.is_empty() { "check the name, and audit.archive" } else { elsewhere.as_str() };
        return Err(printable(&format!("{user} made no allowed request {scope}; {hint}")).into());
    }

    let mut notes = vec![format!("These are the least rights for what {user} did {scope}.")];
    notes.extend((!others.is_empty()).then(|| format!("Besides, {elsewhere}.")));
    notes.extend(summary.warnings.iter().map(|warning| format!("Note: {warning}.")));
    let held =
        rights_of(&remote, cluster, User { name: user.clone(), groups: summary.groups, ..User::default() });
    let held = held.await.inspect_err(|failure| {
        notes.push(format!("The rights that they hold could not be read: {}", failure.message()));
    });
    let held = held.ok();
    let rules = held.as_ref().map(|held| held.rules.as_slice()).unwrap_or_default();
    let is_master = held.as_ref().is_some_and(|held| held.user.in_group(names::MASTERS));
    notes.extend(is_master.then(|| format!("They are in {}, which may do anything.", names::MASTERS)));
    let unused = unused::find(rules, &used);

    used.retain(|info| !roles::needs_no_role(info));
    let mut leave_out = |what: &str, is_left_out: &dyn Fn(&RequestInfo) -> bool| {
        notes.extend(used.iter().any(is_left_out).then(|| format!("Left out: {what}.")));
        used.retain(|info| !is_left_out(info));
    };
    leave_out("requests that no rule can name exactly", &|info: &RequestInfo| !roles::can_be_named(info));
    // The gateway shows people their own namespaces without this right, which would show them all.
    leave_out("listing namespaces, which no binding is known to give them", &|info: &RequestInfo| {
        let is_listing = info.is_for("", "namespaces") && matches!(&*info.verb, "list" | "watch");
        is_listing && !is_master && !rules.iter().any(|bound| unused::gives(bound, info))
    });
    notes.extend(used.is_empty().then(|| "What they did needs no role.".to_owned()));
    let objects = roles::objects(&user, &used);

    if options.output == Output::Json {
        let unused = held.is_some().then_some(unused);
        return print::json(
            &json!({"apiVersion": "v1", "kind": "List", "items": objects, "unused": unused, "notes": notes}),
        );
    }
    // Escaping its line breaks keeps a comment's text inside it.
    let comment = |text: &String| format!("# {}", printable(text));
    let mut lines: Vec<_> = notes.iter().map(comment).collect();
    lines.extend(objects.iter().flat_map(document));
    if held.is_some() {
        lines.push(String::new());
        lines.extend(unused::describe(&unused).iter().map(comment));
    }
    // YAML takes these characters only as escapes.
    let escaped = |line: String| {
        line.replace('\u{feff}', "\\ufeff").replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff")
    };
    print::lines(lines.into_iter().map(escaped))
}

/// Asks a cluster for every rule that is bound to `user`, to whom it adds their stored groups.
async fn rights_of(remote: &Remote, cluster: Cluster, user: User) -> Result<Explanation, Failure> {
    let attributes = Some(RequestInfo { verb: "get".into(), path: "/".to_owned(), ..RequestInfo::default() });
    let spec = Spec { user: Some(user), attributes, all_rules: true, ..Spec::default() };
    let there = all_clusters::reach(remote, cluster).await?;
    let answer = there.create(&path_of(GROUP, EXPLANATIONS, None), &json!(Question { spec })).await?;
    Ok(Explanation::deserialize(&answer["status"])?)
}

/// Writes an RBAC object as a YAML document. Its values are in JSON, so that no name is read as anything else.
fn document(object: &Value) -> Vec<String> {
    let field = |key: &str, value: &Value| format!("{key}: {}", print::escape_json(&value.to_string()));
    let block = |first: &str, inner: &Value| -> Vec<String> {
        let fields = inner.as_object().into_iter().flatten().enumerate();
        let lead = |index: usize| if index == 0 { first } else { "  " };
        fields.map(|(index, (key, value))| format!("{}{}", lead(index), field(key, value))).collect()
    };
    let mut lines = vec!["---".to_owned()];
    for (key, value) in object.as_object().into_iter().flatten() {
        lines.push(if value.is_string() { field(key, value) } else { format!("{key}:") });
        lines.extend(block("  ", value));
        lines.extend(value.as_array().into_iter().flatten().flat_map(|item| block("- ", item)));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::config::KubectlYaml;

    #[test]
    fn any_name_is_read_back_as_it_was() {
        let odd = "no\n---\n\"#\u{85}\u{2028}\x1b: é";
        let used = [RequestInfo { name: odd.to_owned(), ..RequestInfo::resource("get", "", "nodes") }];
        for object in roles::objects(odd, &used) {
            assert_eq!(KubectlYaml::read(&document(&object).join("\n")).unwrap().content, object);
        }
    }
}
