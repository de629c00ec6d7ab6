//! A summary lists the distinct rights that one user's requests took, as RBAC saw them.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::EventsError;
use super::event::{Event, Impersonated};
use super::walk::{Collector, Scope, Walked, walk};
use crate::base::model::{RequestInfo, names};
use crate::gateway::archive::Archive;

/// This is less than a request's default timeout, so that the caller hears the remedy.
const PATIENCE: Duration = Duration::from_secs(50);
const MAX_NAMED_ROWS: usize = 20_000;
const MAX_ROWS: usize = 40_000;
/// The text of one row is at most this long. Nothing that exists has a longer name.
const MAX_ROW_BYTES: usize = 1024;
/// Two copies of an event are read at about the same time, so only recent IDs are kept to tell them.
const RECENT_IDS: usize = 900_000;

#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct Right {
    cluster: String,
    verb: String,
    api_group: String,
    resource: String,
    namespace: String,
    name: String,
    path: String,
}

#[derive(Serialize)]
pub struct Used {
    #[serde(flatten)]
    right: Right,
    count: u64,
}

#[derive(Default)]
pub struct Summary {
    pub used: Vec<Used>,
    /// The user's credential had these groups in their newest request.
    pub groups: Vec<String>,
    pub events: u64,
    pub warnings: Vec<String>,
}

#[derive(Default)]
struct Tally {
    user: String,
    rows: BTreeMap<Right, u64>,
    events: u64,
    /// This is the time of the user's newest request, with its groups in JSON.
    newest: (Timestamp, String),
    drops_names: bool,
    drops_rows: bool,
    hasher: RandomState,
    seen: [HashSet<u64>; 2],
}

impl Tally {
    fn is_new(&mut self, id: &str) -> bool {
        if self.seen[0].len() >= RECENT_IDS {
            self.seen.swap(0, 1);
            self.seen[0].clear();
        }
        let hash = self.hasher.hash_one(id);
        !self.seen[1].contains(&hash) && self.seen[0].insert(hash)
    }

    fn count(&mut self, cluster: &str, info: RequestInfo) {
        let resource = info.full_resource().into_owned();
        // A right to impersonate that names nobody would cover everybody.
        let keeps_name = !self.drops_names || info.verb == "impersonate";
        let RequestInfo { verb, api_group, namespace, name, path, .. } = info;
        let name = if keeps_name { name } else { String::new() };
        let size = verb.len() + api_group.len() + resource.len() + namespace.len() + name.len() + path.len();
        let (cluster, verb) = (cluster.to_owned(), verb.into_owned());
        let right = Right { cluster, verb, api_group, resource, namespace, name, path };
        if size > MAX_ROW_BYTES || (self.rows.len() >= MAX_ROWS && !self.rows.contains_key(&right)) {
            self.drops_rows = true;
            return;
        }
        *self.rows.entry(right).or_default() += 1;
        if !self.drops_names && self.rows.len() > MAX_NAMED_ROWS {
            self.drops_names = true;
            for (mut right, count) in std::mem::take(&mut self.rows) {
                if right.verb != "impersonate" {
                    right.name = String::new();
                }
                *self.rows.entry(right).or_default() += count;
            }
        }
    }
}

impl Collector for Tally {
    fn wants(&self, _place: i64) -> bool {
        true
    }

    fn collect(&mut self, _place: i64, cluster: &str, event: &Event<'_>) {
        let mut rights = Vec::new();
        if event.subject() == self.user && event.annotations.decision == "allow" {
            let mut info = event.info();
            // An event names what was created, but RBAC does not see that name.
            // It does see the name that a list or a watch selects.
            if info.verb == "deletecollection" || (info.verb == "create" && info.subresource.is_empty()) {
                info.name.clear();
            }
            rights.push(info);
        }
        if event.actor() == self.user && !event.impersonated_user.username.is_empty() {
            rights.extend(to_impersonate(&event.impersonated_user));
        }
        if !rights.is_empty() && self.is_new(&event.id) {
            self.events += 1;
            if let Some(groups) = event.user.groups
                && event.user.username == self.user
                && event.time() > self.newest.0
            {
                self.newest = (event.time(), groups.get().to_owned());
            }
            rights.into_iter().for_each(|info| self.count(cluster, info));
        }
    }
}

/// The groups that impersonation adds by itself take no right.
fn to_impersonate(target: &Impersonated) -> Vec<RequestInfo> {
    let right = |resource: &str, namespace: &str, name: &str| RequestInfo {
        namespace: namespace.to_owned(),
        name: name.to_owned(),
        ..RequestInfo::resource("impersonate", "", resource)
    };
    let (user, mut added) = match names::split_service_account(&target.username) {
        Some((namespace, name)) => {
            (right("serviceaccounts", namespace, name), names::service_account_groups(namespace))
        }
        None => (right("users", "", &target.username), Vec::new()),
    };
    added.extend([names::AUTHENTICATED, names::UNAUTHENTICATED].map(str::to_owned));
    let groups = target.groups.iter().filter(|group| !added.contains(group));
    groups.map(|group| right("groups", "", group)).chain([user]).collect()
}

/// Sums up the requests of the scope's user. It fails rather than cover only some of the time.
pub async fn summary(archive: &Arc<Archive>, scope: Scope) -> Result<Summary, EventsError> {
    let tally = Tally { user: scope.user.clone().unwrap_or_default(), ..Tally::default() };
    let Walked { collector: tally, stopped_at, mut warnings } = walk(archive, scope, PATIENCE, tally).await?;
    if stopped_at.is_some() {
        return Err(EventsError::TooMany);
    }
    if tally.drops_names {
        warnings.push(format!("the names of objects are left out, since there are over {MAX_NAMED_ROWS}"));
    }
    if tally.drops_rows {
        warnings.push("some requests are left out, since they are too varied or too long".to_owned());
    }
    let used = tally.rows.into_iter().map(|(right, count)| Used { right, count }).collect();
    let groups = serde_json::from_str(&tally.newest.1).unwrap_or_default();
    Ok(Summary { used, groups, events: tally.events, warnings })
}
