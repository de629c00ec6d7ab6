//! The [`Recorder`] chooses the requests that are recorded, and refuses those that would get round it. `wire`
//! reads a tunnel's frames, `shell` and `text` make events of them, and `spool` takes those to the archive.

mod session;
mod shell;
mod spool;
mod text;
pub mod wire;

use std::sync::Arc;

use http::Method;
use jiff::Timestamp;
use serde_json::Value;
pub use session::Session;
use shell::Options;
use spool::{Destination, Spool};

use super::archive::Archive;
use crate::base::config::{self, Match};
use crate::base::model::recording::{Kind, Spec};
use crate::base::model::{Call, Refusal, RequestInfo, query};
use crate::base::runtime::Setup;
use crate::identity::authn::StoredTokens;
use crate::policy::admission::document::{Document, Form, MAX_BODY_BYTES};
use crate::policy::matching::{Action, fits};

/// The kubelet lets a caller into a pod at these paths.
const KUBELET_SHELLS: [&str; 5] = ["run", "exec", "attach", "portforward", "cri"];
/// Go ignores a query with very many parameters whole, so only a short one is surely a dry run.
const MAX_DRY_RUN_QUERY_BYTES: usize = 1000;
const KINDS: [(&str, Kind); 4] = [
    ("pods/exec", Kind::Exec),
    ("pods/attach", Kind::Attach),
    ("pods/portforward", Kind::PortForward),
    ("pods/ephemeralcontainers", Kind::Debug),
];

pub struct Recorder {
    destination: Arc<Destination>,
    /// These know which groups are damaged.
    stored: Option<StoredTokens>,
}

impl Recorder {
    pub fn new(
        config: &config::Recording,
        archive: Arc<Archive>,
        clusters: &[&str],
        stored: Option<StoredTokens>,
        setup: &mut Setup,
    ) -> Arc<Self> {
        config.selector.check("recording.match", clusters, &mut setup.faults);
        if !KINDS.iter().any(|(resource, _)| fits_kind(&config.selector, resource)) {
            let problem =
                "fits no shell; leave out verbs and apiGroups, and write resources as pods/exec or pods/*";
            setup.faults.add("recording.match", problem);
        }
        if config.max_size_mib == 0 {
            setup.faults.add("recording.maxSizeMiB", "must be at least 1");
        }
        let destination = Arc::new(Destination::new(config.clone(), archive, setup.metrics.clone()));
        Arc::new(Self { destination, stored })
    }

    /// Says whether [`Self::begin`] must see the request.
    pub fn may_concern(info: &RequestInfo) -> bool {
        info.is_proxied() || (!info.subresource.is_empty() && info.is_for("", "pods"))
    }

    /// Opens the request's recording, if it is to have one.
    pub async fn begin(&self, call: &mut Call, cluster: &str) -> Result<Option<Session>, Refusal> {
        let (info, selector) = (call.info.clone(), &self.destination.config.selector);
        // Anyone might be in a damaged group.
        let may_fit = |user| {
            let unsure = self.stored.as_ref().map(|it| it.unsure_groups_of(user)).unwrap_or_default();
            selector.fits_user(user) || selector.hinges_on(user, &unsure).is_some()
        };
        // Acting as someone else neither escapes a recording nor spares that person's.
        let fits_user = may_fit(&call.caller.user) || may_fit(call.subject());
        if !fits_user || !fits(&selector.clusters, cluster) {
            return Ok(None);
        }
        if is_shell_by_node(call) {
            let why = "a shell by nodes/proxy cannot be recorded; use kubectl exec, attach or port-forward";
            return Err(Refusal::forbidden(&info, why));
        }
        let query = call.exchange.http.uri().query().unwrap_or_default().to_owned();
        let found =
            KINDS.iter().find(|(resource, _)| *resource == info.full_resource() && info.api_group.is_empty());
        let found = found.filter(|(resource, _)| {
            fits_kind(selector, resource) && fits(&selector.namespaces, &info.namespace)
        });
        let Some(&(_, kind)) = found else { return Ok(None) };
        let mut spec = self.spec(call, kind, cluster, &query);
        if kind == Kind::Debug {
            let is_dry_run = query.len() <= MAX_DRY_RUN_QUERY_BYTES && query::is_dry_run(&query);
            if is_dry_run || !matches!(&*info.verb, "patch" | "update") {
                return Ok(None);
            }
            describe_debug_container(call, &mut spec).await?;
        } else {
            let Some(upgrade) = &call.exchange.upgrade else {
                return Err(Refusal::bad_request("Upgrade request required"));
            };
            if kind.has_content() && !wire::narrow_offer(upgrade.protocol, call.exchange.http.headers_mut()) {
                let message =
                    "the subprotocols on offer cannot be recorded; offer v5.channel.k8s.io or an earlier one";
                return Err(Refusal::bad_request(message));
            }
        }
        // The entry is written by a task, so that a client that leaves cannot strand it half-way.
        let (to, record) = (self.destination.clone(), call.exchange.record.clone());
        let opening = tokio::spawn(async move {
            let options = kind.has_content().then(|| Options::of(&query, &spec));
            Ok(Some(Session::new(Spool::open(&to, &spec).await?, record, options)))
        });
        opening.await.map_err(Refusal::internal)?
    }

    fn spec(&self, call: &Call, kind: Kind, cluster: &str, query: &str) -> Spec {
        let (user, record) = (&call.caller.user, &call.exchange.record);
        let command = query::pairs(query).filter(|(key, _)| kind == Kind::Exec && key == "command");
        Spec {
            kind,
            started: Timestamp::now(),
            user: user.name.clone(),
            acting_as: call.impersonated.as_ref().map(|user| user.name.clone()).unwrap_or_default(),
            agent: user.agent().unwrap_or_default().to_owned(),
            access_requests: user.temporary_groups.iter().map(|given| given.request.clone()).collect(),
            source: record.source.to_string(),
            cluster: cluster.to_owned(),
            namespace: call.info.namespace.clone(),
            pod: call.info.name.clone(),
            container: query::first(query, "container").unwrap_or_default().into_owned(),
            image: String::new(),
            command: command.map(|(_, word)| word.into_owned()).collect(),
            tty: kind.has_content() && query::flag(query, "tty"),
            input: kind.has_content() && self.destination.config.input,
            audit_id: record.id().to_owned(),
            writer: self.destination.writer.clone(),
        }
    }
}

/// Each kind can be asked for with two verbs, and a rule on either covers both.
fn fits_kind(selector: &Match, resource: &str) -> bool {
    let is_stream = resource != "pods/ephemeralcontainers";
    let verbs = if is_stream { ["create", "get"] } else { ["patch", "update"] };
    let action = |verb| Action { verb, resource: Some(("", resource.into())), is_stream };
    verbs.into_iter().any(|verb| selector.fits_action(&action(verb)))
}

/// The kubelet's path names a namespace, but can be spelled in too many ways for a rule to go by it.
fn is_shell_by_node(call: &Call) -> bool {
    let is_shell = |segment: &str| KUBELET_SHELLS.iter().any(|word| segment.eq_ignore_ascii_case(word));
    // Without an upgrade, only `run` starts a command, and it takes a POST.
    let is_read = matches!(*call.exchange.http.method(), Method::GET | Method::HEAD);
    let mut segments = call.info.path.split('/').filter(|segment| !segment.is_empty()).skip(5);
    call.info.is_for("", "nodes")
        && call.info.is_proxied()
        && (call.exchange.upgrade.is_some()
            || if is_read { segments.next().is_some_and(is_shell) } else { segments.any(is_shell) })
}

/// Describes every debug container in the body. One that cannot be read still gets its entry.
async fn describe_debug_container(call: &mut Call, spec: &mut Spec) -> Result<(), Refusal> {
    let claim = call.exchange.record.body_claim();
    let body = call.exchange.http.body_mut().buffer(MAX_BODY_BYTES, claim).await?;
    let document = Form::of(&call.exchange.http).and_then(|form| Document::parse(form, body, &call.info));
    let tree = document.map(|document| document.tree).unwrap_or_default();
    // A JSON patch is a list of steps, each of which adds a container or a list of them.
    let lists: Vec<&Value> = match tree.as_array() {
        Some(steps) => steps.iter().map(|step| &step["value"]).collect(),
        None => vec![&tree["spec"]["ephemeralContainers"]],
    };
    let containers =
        lists.into_iter().flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    let containers: Vec<_> = containers.filter(|it| it["image"].is_string()).collect();
    let each = |key: &str| containers.iter().filter_map(|it| it[key].as_str()).collect::<Vec<_>>().join(", ");
    (spec.container, spec.image) = (format!("{:.4000}", each("name")), format!("{:.4000}", each("image")));
    let commands = containers.iter().map(|container| {
        let words = ["command", "args"].into_iter().filter_map(|key| container[key].as_array()).flatten();
        words.filter_map(Value::as_str).collect::<Vec<_>>()
    });
    let words = commands.collect::<Vec<_>>().join(&";");
    spec.command = words.iter().take(100).map(|word| format!("{word:.1000}")).collect();
    Ok(())
}
