//! A summary lists the distinct rights that one user's requests took, as RBAC saw them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::EventsError;
use super::event::{Event, Impersonated};
use super::walk::{Collector, Scope, Walked, walk};
use crate::base::model::rbac::Right;
use crate::base::model::{RequestInfo, names};
use crate::gateway::archive::Archive;

/// This is less than a request's default timeout, so that the caller hears the remedy.
const PATIENCE: Duration = Duration::from_secs(50);
const MAX_NAMED_ROWS: usize = 20_000;
/// Dropping names takes a pass over all rows, so at least this many are added between two passes.
const ROWS_BETWEEN_PASSES: usize = 2000;
const MAX_ROWS: usize = 40_000;
/// The text of one row is at most this long. Nothing that exists has a longer name.
const MAX_ROW_BYTES: usize = 1024;
/// Two copies of an event are read at about the same time, so only recent IDs are kept to tell them.
const RECENT_IDS: usize = 900_000;

const BORROWED: &str = "made while an access request was in force";
const BY_OTHERS: &str = "that someone made as this user, with --as";
const CONSTRAINED: &str = "made by constrained impersonation, which the verb impersonate would widen";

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
    pub is_archived: bool,
}

#[derive(Default)]
struct Tally {
    user: String,
    rows: BTreeMap<Right, u64>,
    events: u64,
    /// This is the time of the user's newest request, with its groups in JSON.
    newest: (Timestamp, String),
    /// These rights were used on too many objects to name them.
    nameless: BTreeSet<Right>,
    next_pass: usize,
    /// This counts the requests that show no lasting right of the user's own, by the reason.
    left_out: BTreeMap<&'static str, u64>,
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
        let RequestInfo { verb, api_group, namespace, name, path, .. } = info;
        let size = verb.len() + api_group.len() + resource.len() + namespace.len() + name.len() + path.len();
        let (cluster, verb) = (cluster.to_owned(), verb.into_owned());
        let mut right = Right { cluster, verb, api_group, resource, namespace, name: String::new(), path };
        if !self.nameless.contains(&right) {
            right.name = name;
        }
        if size > MAX_ROW_BYTES || (self.rows.len() >= MAX_ROWS && !self.rows.contains_key(&right)) {
            self.drops_rows = true;
            return;
        }
        *self.rows.entry(right).or_default() += 1;
        if self.rows.len() > MAX_NAMED_ROWS.max(self.next_pass) {
            self.drop_names();
            self.next_pass = self.rows.len() + ROWS_BETWEEN_PASSES;
        }
    }

    /// Takes the names from the rights that have most, until there is room again.
    fn drop_names(&mut self) {
        let mut sizes = BTreeMap::<Right, usize>::new();
        // A right to impersonate that names nobody would cover everybody.
        for right in self.rows.keys().filter(|it| !it.name.is_empty() && it.verb != "impersonate") {
            *sizes.entry(right.for_any_name()).or_default() += 1;
        }
        let mut sizes = Vec::from_iter(sizes);
        sizes.sort_by_key(|(_, size)| Reverse(*size));
        let mut left = self.rows.len();
        for (right, size) in sizes {
            if size < 2 || left + ROWS_BETWEEN_PASSES <= MAX_NAMED_ROWS {
                break;
            }
            left -= size - 1;
            self.nameless.insert(right);
        }
        for (right, count) in std::mem::take(&mut self.rows) {
            let wider = right.for_any_name();
            let right = if self.nameless.contains(&wider) { wider } else { right };
            *self.rows.entry(right).or_default() += count;
        }
    }
}

impl Collector for Tally {
    fn wants(&self, _place: i64) -> bool {
        true
    }

    fn collect(&mut self, _place: i64, cluster: &str, event: &Event<'_>) {
        let (is_caller, target) = (event.user.username == self.user, &event.impersonated_user);
        let is_allowed = event.annotations.decision == "allow";
        let took_a_right = if is_caller {
            is_allowed || !target.username.is_empty()
        } else {
            is_allowed && target.username == self.user
        };
        // The API server may refuse what the gateway let through.
        let was_refused = matches!(event.response_status.code, 401 | 403 | 405);
        if !took_a_right || was_refused || !self.is_new(&event.id) {
            return;
        }
        let reasons = [
            (!is_caller, BY_OTHERS),
            (!event.annotations.access_request.is_empty(), BORROWED),
            (!event.authentication_metadata.impersonation_constraint.is_empty(), CONSTRAINED),
        ];
        if let Some((_, reason)) = reasons.into_iter().find(|(holds, _)| *holds) {
            *self.left_out.entry(reason).or_default() += 1;
            return;
        }
        self.events += 1;
        if let Some(groups) = event.user.groups
            && event.time() > self.newest.0
        {
            self.newest = (event.time(), groups.get().to_owned());
        }
        let mut rights =
            if target.username.is_empty() { vec![as_judged(event)] } else { to_impersonate(target) };
        // The API server asks for `create` too when an apply or an update makes the object.
        if event.response_status.code == 201 && matches!(&*rights[0].verb, "patch" | "update") {
            rights.push(RequestInfo { verb: "create".into(), ..rights[0].clone() });
        }
        rights.into_iter().for_each(|info| self.count(cluster, info));
    }
}

/// An event names what was created, but RBAC sees only a name in the path, or one that a list or a watch selects.
fn as_judged(event: &Event<'_>) -> RequestInfo {
    let mut info = event.info();
    if info.verb == "deletecollection" || (info.verb == "create" && !event.has_name_in_path()) {
        info.name.clear();
    }
    info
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
    let Walked { collector: tally, stopped_at, mut warnings, is_archived } =
        walk(archive, scope, PATIENCE, tally).await?;
    if stopped_at.is_some() {
        return Err(EventsError::TooMany);
    }
    warnings
        .extend(tally.left_out.iter().map(|(why, count)| format!("left out are requests {why}: {count}")));
    if !tally.nameless.is_empty() {
        let shown = |it: &Right| format!("{} {} in {:?}", it.verb, it.resource, it.namespace);
        let some: Vec<_> = tally.nameless.iter().take(5).map(shown).collect();
        warnings.push(format!(
            "over {MAX_NAMED_ROWS} objects were used, so the rights with the most names cover any name: {} in \
             all, such as {}",
            tally.nameless.len(),
            some.join(", ")
        ));
    }
    if tally.drops_rows {
        warnings.push("some requests are left out, since they are too varied or too long".to_owned());
    }
    let used = tally.rows.into_iter().map(|(right, count)| Used { right, count }).collect();
    let groups = serde_json::from_str(&tally.newest.1).unwrap_or_default();
    Ok(Summary { used, groups, events: tally.events, warnings, is_archived })
}
