//! This index of group membership finds a user's groups without reading the store.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::codec;
use super::raw::is_object_name;
use crate::base::model::membership::{self, EXPIRES, Ends};
use crate::base::model::wire::PROTOBUF_MAGIC;

/// Each member comes with the Unix second at which they leave, if they do.
pub type Members = HashMap<String, Option<i64>>;

#[derive(Default)]
pub struct GroupIndex {
    members: HashMap<Arc<str>, Members>,
    by_user: HashMap<String, BTreeMap<Arc<str>, Option<i64>>>,
    /// This has the earliest end in each group that has one.
    first_ends: HashMap<Arc<str>, i64>,
}

impl GroupIndex {
    /// Replaces the members of `group`, and returns those who joined, left or got another end.
    pub fn set(&mut self, group: &str, new: Members) -> BTreeSet<String> {
        let (group, old) = self.members.remove_entry(group).unwrap_or_else(|| (group.into(), Members::new()));
        let moved: BTreeSet<String> =
            old.keys().chain(new.keys()).filter(|user| old.get(*user) != new.get(*user)).cloned().collect();
        for user in &moved {
            let groups = self.by_user.entry(user.clone()).or_default();
            groups.remove(&group);
            groups.extend(new.get(user).map(|end| (group.clone(), *end)));
            if groups.is_empty() {
                self.by_user.remove(user);
            }
        }
        self.first_ends.remove(&group);
        self.first_ends.extend(new.values().flatten().min().map(|end| (group.clone(), *end)));
        if !new.is_empty() {
            self.members.insert(group, new);
        }
        moved
    }

    /// Returns a user's groups at `now`, sorted by name. The store may still list them in others.
    pub fn groups_of(&self, user: &str, now: i64) -> Vec<String> {
        let groups = self.by_user.get(user).into_iter().flatten();
        groups
            .filter(|(_, end)| end.is_none_or(|end| now < end))
            .map(|(group, _)| group.to_string())
            .collect()
    }

    /// Returns each of a user's memberships that has an end, past or not, with that end.
    pub fn ends_of(&self, user: &str) -> Vec<(String, i64)> {
        let groups = self.by_user.get(user).into_iter().flatten();
        groups.filter_map(|(group, end)| Some((group.to_string(), (*end)?))).collect()
    }

    /// Names the groups that still list someone whose time is up.
    pub fn overdue(&self, now: i64) -> Vec<String> {
        self.first_ends.iter().filter(|(_, end)| now >= **end).map(|(group, _)| group.to_string()).collect()
    }
}

/// Reads a stored Group, or returns `None` if it is damaged. So is one whose ends cannot be read, since
/// anyone's time could be up.
pub fn members_of(group: &str, value: &[u8]) -> Option<Members> {
    if !is_object_name(group) {
        return Some(Members::new());
    }
    let warn = |cause: &String| {
        tracing::warn!(?group, %cause, "a stored Group cannot be read, so its members are not known");
    };
    read(value).inspect_err(warn).ok()
}

fn read(value: &[u8]) -> Result<Members, String> {
    let users = codec::decode_group(value).map_err(|error| error.to_string())?.users;
    let ends = if value.starts_with(PROTOBUF_MAGIC) {
        Ends::new()
    } else {
        let object: serde_json::Value =
            serde_json::from_slice(value).map_err(|_| "it is not JSON".to_owned())?;
        membership::ends_in(&object).map_err(|why| format!("its annotation {EXPIRES} {why}"))?
    };
    let with_end = |user: String| {
        let end = ends.get(&user).map(|end| end.as_second());
        (user, end)
    };
    Ok(users.into_iter().map(with_end).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn members(users: &[&str], ends: &str) -> Members {
        let group = json!({"metadata": {"annotations": {EXPIRES: ends}}, "users": users});
        members_of("dev", group.to_string().as_bytes()).unwrap_or_default()
    }

    #[test]
    fn only_those_who_join_or_leave_are_reported_and_nothing_is_left_behind() {
        let mut index = GroupIndex::default();
        let mut set = |users: &[&str]| Vec::from_iter(index.set("dev", members(users, "{}")));
        assert_eq!(set(&["a", "b", "a"]), ["a", "b"]);
        assert_eq!(set(&["b", "c"]), ["a", "c"]);
        assert_eq!(set(&[]), ["b", "c"]);
        assert!(index.members.is_empty() && index.by_user.is_empty());
    }

    #[test]
    fn a_membership_ends_on_time_with_no_write_and_an_unreadable_end_admits_nobody() {
        let mut index = GroupIndex::default();
        index.set("dev", members(&["a", "b"], "{}"));
        let moved = index.set("dev", members(&["a", "b"], r#"{"a":"1970-01-01T00:00:09Z"}"#));
        assert_eq!(Vec::from_iter(moved), ["a"]);
        assert!(index.groups_of("a", 8) == ["dev"] && index.overdue(8).is_empty());
        assert!(index.groups_of("a", 9).is_empty() && index.overdue(9) == ["dev"]);
        assert_eq!(index.groups_of("b", 9), ["dev"]);
        index.set("dev", members(&["a", "b"], r#"{"a":"soon"}"#));
        assert!(index.by_user.is_empty() && index.first_ends.is_empty());
    }
}
