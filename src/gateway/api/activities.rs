//! `activities` show who did what, from the audit events that every replica has put in the archive.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::{Response, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::clusters::{ClusterList, check_names};
use super::form::Form;
use super::json_reply;
use super::resource::Cell::{Age, Text};
use super::resource::{Column, Description, Resource, ResourceRequest};
use super::rest::{asked_limit, asked_place, continue_token, turn};
use super::selection::Selection;
use crate::base::model::explanation::{ACTIVITIES, GROUP};
use crate::base::model::{Body, Refusal};
use crate::gateway::archive::Archive;
use crate::gateway::archive::events::{self, Filter, OUTCOMES, Scope};

const MAX_LIMIT: usize = 5000;
const DAY_MICROS: i64 = 24 * 3600 * 1_000_000;
/// Each query has its own bound on memory, and this bounds their sum.
const CONCURRENT_QUERIES: usize = 3;
/// A page ends early after this long, well within a client's timeout.
const PAGE_PATIENCE: Duration = Duration::from_secs(10);
const NOT_ARCHIVED: &str = "the archive has no audit events; they are kept only if audit.archive is true";

static DESCRIPTION: Description = Description {
    group: GROUP,
    plural: ACTIVITIES,
    kind: "Activity",
    verbs: &["list"],
    columns: &[
        Column("Type", Text("/spec/type")),
        Column("User", Text("/spec/user")),
        Column("Cluster", Text("/spec/cluster")),
        Column("Verb", Text("/spec/verb")),
        Column("Resource", Text("/spec/resource")),
        Column("Namespace", Text("/spec/namespace")),
        Column("Object", Text("/spec/object")),
        Column("Outcome", Text("/spec/outcome")),
        Column("Age", Age("/metadata/creationTimestamp")),
    ],
    fields: &[],
};

pub struct Activities {
    archive: Option<Arc<Archive>>,
    clusters: Arc<ClusterList>,
    home: String,
    turns: Semaphore,
}

impl Activities {
    pub fn new(archive: Option<Arc<Archive>>, clusters: Arc<ClusterList>, home: &str) -> Self {
        Self { archive, clusters, home: home.to_owned(), turns: Semaphore::new(CONCURRENT_QUERIES) }
    }

    fn scope(&self, request: &ResourceRequest) -> Result<Scope, Refusal> {
        let now = Timestamp::now().as_microsecond();
        let time = |key: &str| request.time_option(key).map(|time| time.map(|time| time.as_microsecond()));
        let until = time("until")?;
        let since = time("since")?.unwrap_or(until.unwrap_or(now) - DAY_MICROS);
        if until.is_some_and(|until| until < since) {
            return Err(Refusal::bad_request("until is before since"));
        }
        // Another replica's clock may be ahead.
        let until = until.unwrap_or(now + DAY_MICROS);

        let asked = request.option("cluster").map(|name| {
            match check_names(&self.clusters, std::slice::from_ref(&name)) {
                Ok(()) => name,
                Err(_) if name == "home" || name == self.home => self.home.clone(),
                // A cluster that has been removed still has its history.
                Err(unknown) => {
                    request.warn(unknown);
                    name
                }
            }
        });
        let narrowed = [request.caller.user.clusters(), request.subject.clusters()].concat();
        let mut clusters = asked.map(|name| vec![name]).or((!narrowed.is_empty()).then_some(narrowed));
        if let Some(names) = &mut clusters {
            names.retain(|name| request.may_see_cluster(name));
        }
        let is_newest_first = choice(request, "order", &["oldest", "newest"])? == Some("newest");
        let (user, home) = (request.option("user"), self.home.clone());
        Ok(Scope { user, since, until, clusters, home, is_newest_first })
    }

    async fn page(&self, request: &ResourceRequest, scope: Scope) -> Result<Value, Refusal> {
        let filter = filter(request)?;
        let selection = Selection::new(&DESCRIPTION, &request.info)?;
        let page = match &self.archive {
            Some(archive) => events::timeline(archive, scope, filter).await?,
            None => Default::default(),
        };
        warn(request, &page.warnings, page.is_archived);
        let mut metadata = json!({});
        if let Some(next) = page.next {
            metadata["continue"] = continue_token(&json!(next));
        }
        let objects = page.items.into_iter().map(|(id, spec)| {
            let created =
                spec["time"].as_str().and_then(|time| time.get(..19)).map(|time| format!("{time}Z"));
            let mut object = DESCRIPTION.object(json!({"name": id, "creationTimestamp": created}), json!({}));
            object["spec"] = spec;
            object
        });
        let objects = objects.filter(|object| selection.admits(object)).collect();
        Ok(Form::asked_in(&request.accept).list(&DESCRIPTION, metadata, objects))
    }

    async fn summary(&self, request: &ResourceRequest, scope: Scope) -> Result<Value, Refusal> {
        // A rule with `resourceNames` allows a list only by a selector, which a summary could not keep to.
        if scope.user.is_none() || !request.info.name.is_empty() {
            return Err(Refusal::bad_request("a summary needs a user, and takes no selector"));
        }
        let summary = match &self.archive {
            Some(archive) => events::summary(archive, scope).await?,
            None => Default::default(),
        };
        warn(request, &summary.warnings, summary.is_archived);
        Ok(json!({
            "apiVersion": DESCRIPTION.api_version(),
            "kind": "ActivitySummary",
            "used": summary.used,
            "groups": summary.groups,
            "events": summary.events,
            "warnings": summary.warnings,
        }))
    }
}

fn warn(request: &ResourceRequest, warnings: &[String], is_archived: bool) {
    warnings.iter().for_each(|warning| request.warn(warning.clone()));
    // An archive that holds only recordings would otherwise seem to say that nobody did anything.
    if !is_archived {
        request.warn(NOT_ARCHIVED.to_owned());
    }
}

fn filter(request: &ResourceRequest) -> Result<Filter, Refusal> {
    let limit: Option<usize> = asked_limit(request)?;
    Ok(Filter {
        namespace: request.option("namespace"),
        resource: request.option("resource"),
        verb: request.option("verb"),
        outcome: choice(request, "outcome", &OUTCOMES)?.map(str::to_owned),
        with_reads: is_set(request, "reads")?,
        after: asked_place(request)?,
        limit: limit.filter(|limit| *limit > 0).map_or(MAX_LIMIT, |limit| limit.min(MAX_LIMIT)),
        patience: PAGE_PATIENCE,
    })
}

/// Reads a parameter that must be one of `values`, in any case.
fn choice(
    request: &ResourceRequest,
    key: &str,
    values: &[&'static str],
) -> Result<Option<&'static str>, Refusal> {
    let Some(given) = request.option(key) else { return Ok(None) };
    match values.iter().find(|value| value.eq_ignore_ascii_case(&given)) {
        Some(value) => Ok(Some(*value)),
        None => Err(Refusal::bad_request(format_args!("{key} must be one of {}", values.join(", ")))),
    }
}

fn is_set(request: &ResourceRequest, key: &str) -> Result<bool, Refusal> {
    Ok(choice(request, key, &["true", "false"])? == Some("true"))
}

#[async_trait]
impl Resource for Activities {
    fn description(&self) -> &'static Description {
        &DESCRIPTION
    }

    async fn own_reply(&self, request: &ResourceRequest) -> Result<Option<Response<Body>>, Refusal> {
        let (scope, is_summary) = (self.scope(request)?, is_set(request, "summary")?);
        let _turn = turn(&self.turns, "other queries for activity are running; try again").await?;
        let reply =
            if is_summary { self.summary(request, scope).await? } else { self.page(request, scope).await? };
        Ok(Some(json_reply(StatusCode::OK, &reply)))
    }
}
