//! A timeline is read in pages. A page ends at a time and an ID, from which any replica can go on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::EventsError;
use super::activity::{Activity, READ_VERBS, Type};
use super::event::Event;
use super::walk::{Collector, Scope, Walked, walk};
use crate::gateway::archive::Archive;

/// This is an event's place in the order of the walk, and its ID.
pub type Position = (i64, String);

#[derive(Clone, Default)]
pub struct Filter {
    pub namespace: Option<String>,
    /// A resource covers its subresources.
    pub resource: Option<String>,
    pub verb: Option<String>,
    pub outcome: Option<String>,
    pub with_reads: bool,
    pub after: Option<Position>,
    pub limit: usize,
    /// After this long, the page ends with what has been found.
    pub patience: Duration,
}

#[derive(Default)]
pub struct Page {
    /// Each is a request's audit ID, and the `spec` of its Activity.
    pub items: Vec<(String, Value)>,
    pub next: Option<Position>,
    pub warnings: Vec<String>,
    pub is_archived: bool,
}

/// This keeps the earliest activities, and one more than the limit, to tell whether another page follows.
#[derive(Default)]
struct Earliest {
    filter: Filter,
    found: BTreeMap<Position, Value>,
}

impl Filter {
    fn admits(&self, activity: &Activity<'_>) -> bool {
        let info = &activity.info;
        let is =
            |wanted: &Option<String>, value: &str| wanted.as_deref().is_none_or(|wanted| wanted == value);
        let asks_for_reads = self.verb.as_deref().is_some_and(|verb| READ_VERBS.contains(&verb));
        is(&self.namespace, &info.namespace)
            && (is(&self.resource, &info.resource) || is(&self.resource, &info.full_resource()))
            && is(&self.verb, &info.verb)
            && is(&self.outcome, activity.outcome)
            && (self.with_reads || asks_for_reads || activity.kind() != Type::Read)
    }
}

impl Collector for Earliest {
    fn wants(&self, place: i64) -> bool {
        self.found.len() <= self.filter.limit
            || self.found.last_key_value().is_some_and(|(last, _)| place <= last.0)
    }

    fn collect(&mut self, place: i64, cluster: &str, event: &Event<'_>) {
        let is_shown = |after: &Position| (place, &*event.id) <= (after.0, after.1.as_str());
        if !self.wants(place) || self.filter.after.as_ref().is_some_and(is_shown) {
            return;
        }
        let activity = Activity::of(event);
        if self.filter.admits(&activity) {
            self.found.insert((place, event.id.to_string()), activity.spec(cluster));
            if self.found.len() > self.filter.limit + 1 {
                self.found.pop_last();
            }
        }
    }
}

pub async fn timeline(archive: &Arc<Archive>, mut scope: Scope, filter: Filter) -> Result<Page, EventsError> {
    match filter.after.as_ref().map(|after| scope.place(after.0)) {
        Some(time) if scope.is_newest_first => scope.until = scope.until.min(time),
        Some(time) => scope.since = scope.since.max(time),
        None => {}
    }
    let (limit, patience) = (filter.limit, filter.patience);
    let earliest = Earliest { filter, found: BTreeMap::new() };
    let Walked { collector: Earliest { mut found, .. }, stopped_at, warnings, is_archived } =
        walk(archive, scope, patience, earliest).await?;
    let mut next = stopped_at.map(|place| (place, String::new()));
    if let Some(end) = &next {
        found.retain(|position, _| position < end);
    }
    if found.len() > limit {
        found.pop_last();
        next = found.keys().next_back().cloned();
    }
    let items = found.into_iter().map(|((_, id), spec)| (id, spec)).collect();
    Ok(Page { items, next, warnings, is_archived })
}
