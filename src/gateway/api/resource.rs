//! A [`Resource`] supplies objects and a [`Description`], from which the gateway serves it as an API server
//! would.

use std::sync::Arc;

use async_trait::async_trait;
use http::header::ACCEPT;
use http::{HeaderMap, Response};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::base::model::explanation::VERSION;
use crate::base::model::{Body, Call, Identity, Record, Refusal, RequestInfo, User, Witness, query, sha256};
use crate::policy::Question;

pub const ALL_VERBS: &[&str] = &["get", "list", "watch", "create", "update", "patch", "delete"];
/// The watches of one resource list it this many at a time, so that they cannot crowd out requests.
const CONCURRENT_WATCH_LISTS: usize = 2;
const MAX_WARNINGS: usize = 20;

/// Discovery, tables and selectors go by this. All of our resources are cluster-scoped.
pub struct Description {
    pub group: &'static str,
    pub plural: &'static str,
    pub kind: &'static str,
    /// Only these verbs reach the resource. `patch` is served by its `get` and `update`, and `watch` by
    /// its `list`.
    pub verbs: &'static [&'static str],
    /// A Table shows these columns after the name.
    pub columns: &'static [Column],
    /// A field selector may name these beside `metadata.name`.
    pub fields: &'static [&'static str],
}

pub struct Column(pub &'static str, pub Cell);

/// Each kind of cell holds a JSON pointer into the object.
pub enum Cell {
    Text(&'static str),
    /// The cell shows the time since, or until, a timestamp.
    Age(&'static str),
}

impl Description {
    /// Describes a resource that is only ever created, to get an answer.
    pub const fn of_question(group: &'static str, plural: &'static str, kind: &'static str) -> Self {
        Self { group, plural, kind, verbs: &["create"], columns: &[], fields: &[] }
    }

    /// Says whether clients write objects of this kind that are then kept.
    pub fn is_stored(&self) -> bool {
        self.verbs.contains(&"update")
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { VERSION.to_owned() } else { format!("{}/{VERSION}", self.group) }
    }

    /// Builds an object of this kind. `fields` go beside `metadata`, and any that is null is left out.
    pub fn object(&self, metadata: Value, fields: Value) -> Value {
        let mut object = json!({"apiVersion": self.api_version(), "kind": self.kind, "metadata": metadata});
        json_patch::merge(&mut object, &fields);
        object
    }

    pub fn not_found(&self, name: &str) -> Refusal {
        Refusal::not_found(self.group, self.plural, name)
    }

    pub fn already_exists(&self, name: &str) -> Refusal {
        Refusal::already_exists(self.group, self.plural, name)
    }

    pub fn conflict(&self, name: &str) -> Refusal {
        Refusal::conflict(self.group, self.plural, name)
    }
}

/// Hashes text into a resource version, which some clients insist is a number.
pub fn version_of(text: &str) -> String {
    let [a, b, c, d, e, f, ..] = sha256(text);
    u64::from_be_bytes([0, 1, a, b, c, d, e, f]).to_string()
}

/// Gives an object the UID and the version that it lacks. Both follow from its content, so every replica
/// and every store agree on them.
pub fn stamped(mut object: Value) -> Value {
    if object["metadata"]["uid"].is_null() {
        let metadata = &object["metadata"];
        let digest =
            sha256(json!([object["kind"], metadata["name"], metadata["creationTimestamp"]]).to_string());
        let uid = uuid::Builder::from_custom_bytes(std::array::from_fn(|index| digest[index]));
        object["metadata"]["uid"] = uid.into_uuid().to_string().into();
    }
    if object["metadata"]["resourceVersion"].is_null() {
        object.sort_all_objects();
        object["metadata"]["resourceVersion"] = version_of(&object.to_string()).into();
    }
    object
}

/// Says whether an update was made from `current`, the object as `get` would give it now.
pub fn is_based_on(sent: &Value, current: Value) -> bool {
    sent["metadata"]["resourceVersion"] == stamped(current)["metadata"]["resourceVersion"]
}

/// Replaces the metadata of `stored` that is a client's to set.
pub fn set_client_metadata(stored: &mut Value, sent: &Value) {
    for key in ["labels", "annotations", "managedFields"] {
        let given = Some(&sent["metadata"][key]).filter(|given| **given != json!({}));
        // A merge alone would keep the labels that were left out.
        for value in [None, given] {
            json_patch::merge(stored, &json!({"metadata": {key: value}}));
        }
    }
}

#[derive(Clone)]
pub struct ResourceRequest {
    pub info: Arc<RequestInfo>,
    pub caller: Arc<Identity>,
    /// The subject is the caller, or the user whom they impersonate.
    pub subject: User,
    /// The subject is the same person at every cluster.
    pub holds_across_fleet: bool,
    /// A dry run checks everything, and changes nothing.
    pub is_dry_run: bool,
    pub record: Arc<Record>,
    /// This is the request's query, still encoded.
    pub query: String,
    /// These are the request's `Accept` headers, and no others.
    pub accept: HeaderMap,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl ResourceRequest {
    pub fn of(call: &Call) -> Self {
        let query = call.exchange.http.uri().query().unwrap_or_default();
        let accepted = call.exchange.http.headers().get_all(ACCEPT);
        Self {
            info: call.info.clone(),
            caller: call.caller.clone(),
            subject: call.subject().clone(),
            holds_across_fleet: call.holds_across_fleet(),
            is_dry_run: query::first(query, "dryRun").is_some(),
            query: query.to_owned(),
            accept: accepted.iter().map(|value| (ACCEPT, value.clone())).collect(),
            record: call.exchange.record.clone(),
            warnings: Arc::default(),
        }
    }

    /// Returns a parameter of the query, unless it is missing or empty.
    pub fn option(&self, key: &str) -> Option<String> {
        query::first(&self.query, key).filter(|value| !value.is_empty()).map(String::from)
    }

    /// Reads a parameter that is a time, or a length of time before now.
    pub fn time_option(&self, key: &str) -> Result<Option<Timestamp>, Refusal> {
        let parse = |text: String| {
            let ago = || Timestamp::now().checked_sub(text.parse::<SignedDuration>().ok()?.abs()).ok();
            text.parse().ok().or_else(ago).ok_or_else(|| {
                Refusal::bad_request(format_args!(
                    "{key} must be a duration such as 24h, or a time such as 2026-01-31T08:00:00Z"
                ))
            })
        };
        self.option(key).map(parse).transpose()
    }

    /// Builds the question whether the subject may also do what `info` says.
    pub fn question<'q>(&'q self, info: &'q RequestInfo) -> Question<'q> {
        let (impersonator, holds_across_fleet) = (self.impersonator(), self.holds_across_fleet);
        Question { impersonator, holds_across_fleet, ..Question::new(&self.subject, info) }
    }

    /// Says whether the token may be shown what happened at `cluster`. No name stands for the home cluster, which
    /// every token that gets as far as the archive is good at.
    pub fn may_see_cluster(&self, cluster: &str) -> bool {
        cluster.is_empty() || (self.caller.user.may_use(cluster) && self.subject.may_use(cluster))
    }

    /// Returns the caller, if they act as someone else.
    pub fn impersonator(&self) -> Option<&User> {
        self.record.impersonated.get().map(|_| &self.caller.user)
    }

    pub fn as_dry_run(&self) -> Self {
        Self { is_dry_run: true, ..self.clone() }
    }

    /// Adds a `Warning` header to the reply, which kubectl and our commands print.
    pub fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock();
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.lock().clone()
    }

    /// Tells the audit log what the request changed, at any level. `change` must hold no secret.
    pub fn note_change(&self, change: &Value) {
        if !self.is_dry_run && *change != json!({}) {
            self.record.annotate("change", change.to_string());
        }
    }
}

/// This is a resource with what its watches share.
pub struct Served {
    pub resource: Arc<dyn Resource>,
    pub watch_lists: Semaphore,
}

impl Served {
    pub fn new(resource: Arc<dyn Resource>) -> Arc<Self> {
        Arc::new(Self { resource, watch_lists: Semaphore::new(CONCURRENT_WATCH_LISTS) })
    }
}

#[async_trait]
pub trait Resource: Send + Sync {
    fn description(&self) -> &'static Description;

    /// Says whether a new object is posted to its own path rather than to the collection.
    fn is_created_at_its_name(&self) -> bool {
        false
    }

    /// Returns witnesses that break when the list may have changed. With none, a watch polls.
    fn witnesses(&self) -> Vec<Witness> {
        Vec::new()
    }

    /// Answers a `get` or a `list` whose reply is not built from objects in the usual way.
    async fn own_reply(&self, _request: &ResourceRequest) -> Result<Option<Response<Body>>, Refusal> {
        Ok(None)
    }

    /// The objects need no filtering, since the selectors are applied afterwards.
    async fn list(&self, _request: &ResourceRequest) -> Result<Vec<Value>, Refusal> {
        Err(Refusal::no_such_route())
    }

    async fn get(&self, _request: &ResourceRequest) -> Result<Value, Refusal> {
        Err(Refusal::no_such_route())
    }

    async fn create(&self, _request: &ResourceRequest, _object: Value) -> Result<Value, Refusal> {
        Err(Refusal::no_such_route())
    }

    /// The object has the request's name. The write must fail with a conflict unless it [`is_based_on`] what
    /// is stored.
    async fn update(&self, _request: &ResourceRequest, _object: Value) -> Result<Value, Refusal> {
        Err(Refusal::no_such_route())
    }

    async fn delete(&self, _request: &ResourceRequest) -> Result<(), Refusal> {
        Err(Refusal::no_such_route())
    }
}
