//! Counts the kinds of case, so that a generator gone dull fails the test.

use std::collections::BTreeMap;
use std::fmt;

use super::case::Case;
use super::target::NOT_UTF8;
use super::verdict::Verdict;
use crate::support::{Reply, Value};

#[derive(Default)]
pub struct Coverage(BTreeMap<&'static str, usize>);

impl Coverage {
    pub fn count(&mut self, case: &Case, theirs: &Verdict, explained: &Reply) {
        let (path, query, message) = (case.path(), case.query(), theirs.message());
        let grant = if theirs.allowed { grant_in(explained) } else { Value::Null };
        let rule_has = |list: &str, start: &str| {
            let mut entries = grant["rule"][list].as_array().into_iter().flatten();
            entries.any(|entry| entry.as_str().unwrap().starts_with(start))
        };
        let object = theirs.object.as_ref();
        let is_named = object.is_some_and(|object| !object.name.is_empty());
        let is_list = theirs.verb == "list" && object.is_some();
        let selects = query.contains("fieldSelector=metadata.name");
        for (kind, occurred) in [
            ("allowed", theirs.allowed),
            ("allowed by a RoleBinding", grant["binding"]["kind"] == "RoleBinding"),
            ("allowed by a ClusterRoleBinding", grant["binding"]["kind"] == "ClusterRoleBinding"),
            ("allowed as a group", grant["subject"]["kind"] == "Group"),
            ("allowed as a service account", grant["subject"]["kind"] == "ServiceAccount"),
            ("allowed by a rule with names", rule_has("resourceNames", "")),
            ("allowed by a rule with */subresource", rule_has("resources", "*/")),
            ("allowed by a rule with URLs", rule_has("nonResourceURLs", "")),
            ("refused", !theirs.allowed && theirs.unreadable.is_none()),
            ("refused with one missing role", message.ends_with("not found")),
            ("refused with several missing roles", message.ends_with("not found]")),
            ("refused with HTML escaped", message.contains("&lt;")),
            ("refused with Unicode escaped", message.contains("\\u")),
            ("unreadable: malformed escape", theirs.unreadable == Some(400)),
            ("unreadable: nothing after the verb", theirs.unreadable == Some(500)),
            ("not for a resource", object.is_none() && theirs.unreadable.is_none()),
            ("for a subresource", object.is_some_and(|object| !object.subresource.is_empty())),
            ("verb: none", object.is_some() && theirs.verb.is_empty()),
            ("verb: deletecollection", theirs.verb == "deletecollection"),
            ("verb: proxy", theirs.verb == "proxy"),
            ("verb: watch by path", theirs.verb == "watch" && path.contains("/watch/")),
            ("verb: watch by query", theirs.verb == "watch" && !path.contains("watch")),
            ("path: empty segment", path.contains("//")),
            ("path: dot segment", path.contains("/./") || path.contains("/../")),
            ("path: escaped slash", path.contains("%2F")),
            ("path: not UTF-8", NOT_UTF8.iter().any(|bytes| path.ends_with(bytes))),
            ("target: unescaped non-ASCII", !case.target.is_ascii()),
            ("query: semicolon", query.contains(';')),
            ("query: repeated parameter", query.matches("fieldSelector=").count() > 1),
            ("query: a selector gives the name", is_list && is_named),
            ("query: a selector gives no name", is_list && selects && !is_named),
            ("query: a name despite labels", is_list && is_named && query.contains("labelSelector=")),
        ] {
            *self.0.entry(kind).or_default() += usize::from(occurred);
        }
        if theirs.falls_under_the_project_rule() {
            *self.0.entry("excluded by the project rule").or_default() += 1;
        }
    }

    pub fn assert_complete(&self) {
        let absent: Vec<_> = self.0.iter().filter(|(_, count)| **count == 0).map(|(kind, _)| kind).collect();
        assert!(absent.is_empty(), "these never occurred: {absent:?}");
    }
}

/// The binding and rule that the gateway gives for an allow.
fn grant_in(explained: &Reply) -> Value {
    explained.json().pointer_mut("/status/steps/0/rules/0").map(Value::take).unwrap_or_default()
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(kind, count)| writeln!(f, "{count:>8} {kind}"))
    }
}
