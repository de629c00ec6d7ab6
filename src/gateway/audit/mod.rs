//! The audit stage lies outside the stages that refuse, and reads what they record. So it also sees what the
//! API server never does: refused credentials, and the gateway's own refusals.

mod capture;
mod event;
mod output;
mod policy;
mod protobuf;
mod schemas;
mod sink;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use capture::{Capture, Copied};
use event::{Ending, RequestSummary, annotation};
use http::{Response, StatusCode};
use output::Output;
use policy::{Level, METADATA, Phase, Policy, Verdict};
use serde_json::Value;
use sink::Sink;
pub use sink::stop_gathering;
use tower::ServiceExt;

use crate::base::config;
use crate::base::model::access::{Announcement, REQUESTS};
use crate::base::model::explanation::{GROUP, VERSION};
use crate::base::model::recording::RECORDINGS;
use crate::base::model::secret::TOKEN_PREFIX;
use crate::base::model::stored::{USER_API, object_name};
use crate::base::model::{Body, Exchange, Outcome, Refusal, RequestInfo, User};
use crate::base::runtime::{Setup, Watched};
use crate::gateway::archive::Archive;
use crate::gateway::layers::{Around, Next, Stage};
use crate::gateway::stages::request_info::Resolved;
use crate::identity::oauth::MembershipChange;
use crate::policy::request_info::resolve;

/// A request waits this long for room in a blocking sink.
const BLOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// Changes of membership that no request asks for are recorded under this reserved name.
const SIGN_IN_USER: &str = "propylon:sign-in";
/// Each step in the life of an access request is recorded under this one.
const ACCESS_USER: &str = "propylon:access-requests";

#[derive(Clone)]
pub struct Audit {
    /// With the archive as a sink, there need be no policy.
    policy: Option<Arc<Watched<Policy>>>,
    sinks: Arc<[Sink]>,
}

impl Audit {
    pub fn new(config: &config::Audit, archive: Option<Arc<Archive>>, setup: &mut Setup) -> Option<Self> {
        if config.queue_size == 0 {
            setup.faults.add("audit.queueSize", "must be at least 1");
        }
        let outputs = Output::all(config, archive, setup);
        let sinks = outputs.into_iter().map(|output| Sink::new(output, config, setup)).collect();
        if config.archive && config.policy_file.is_none() {
            return Some(Self { policy: None, sinks });
        }
        let source = setup.required("audit.policyFile", config.policy_file.as_ref())?;
        let policy = setup.watch(vec![source], |files, faults| Policy::parse(&files[0], faults))?;
        Some(Self { policy: Some(policy), sinks })
    }

    fn evaluate(&self, user: &User, info: &RequestInfo) -> Option<Verdict> {
        match &self.policy {
            Some(policy) => policy.get().evaluate(user, info),
            None => Some(METADATA.clone()),
        }
    }

    /// Records a change as an update of the Group, so that a policy's rule for groups decides on it.
    pub fn record_membership(&self, change: &MembershipChange<'_>) {
        let name = object_name(change.group).into_owned();
        let info = RequestInfo {
            path: format!("/apis/{USER_API}/groups/{name}"),
            api_version: "v1".to_owned(),
            name,
            ..RequestInfo::resource("update", "user.openshift.io", "groups")
        };
        let (one, none) = (&[change.user][..], &[][..]);
        let (added, removed) = if change.is_member { (one, none) } else { (none, one) };
        let users = serde_json::json!({"users": {"added": added, "removed": removed}}).to_string();
        let notes = [("group", change.group), ("change", &users), ("identity", change.identity)];
        self.record_own_change(SIGN_IN_USER, &info, &notes);
    }

    /// Records a step as an update of the AccessRequest, whether a call or the gateway took it.
    pub fn record_access_step(&self, step: &Announcement) {
        let info = RequestInfo {
            path: format!("/apis/{GROUP}/{VERSION}/{REQUESTS}/{}", step.name),
            api_version: VERSION.to_owned(),
            name: step.name.clone(),
            ..RequestInfo::resource("update", GROUP, REQUESTS)
        };
        let notes = [
            ("transition", step.event),
            ("offer", step.offer.as_str()),
            ("requester", step.user.as_str()),
            ("by", step.by.as_str()),
            ("note", step.text.as_str()),
        ];
        self.record_own_change(ACCESS_USER, &info, &notes);
    }

    fn record_own_change(&self, user: &str, info: &RequestInfo, notes: &[(&str, &str)]) {
        let user = User { name: user.to_owned(), ..User::default() };
        let verdict = self.evaluate(&user, info);
        if verdict.is_some_and(|verdict| !verdict.omitted.contains(&Phase::ResponseComplete)) {
            self.write(&event::of_own_change(&user, info, notes), false);
        }
    }

    fn write(&self, event: &Value, is_only_archived: bool) {
        let line = bytes::Bytes::from(event.to_string());
        let sinks = self.sinks.iter().filter(|sink| sink.is_archive || !is_only_archived);
        sinks.for_each(|sink| sink.push(line.clone()));
    }
}

impl<N: Next<Box<Exchange>>> Around<Box<Exchange>, N> for Audit {
    type Reply = Response<Body>;
    type Error = Refusal;

    async fn around(&self, mut exchange: Box<Exchange>, next: N) -> Outcome {
        for sink in self.sinks.iter() {
            let room = tokio::time::timeout(BLOCK_TIMEOUT, sink.room()).await;
            room.map_err(|_| Refusal::unavailable("the audit log cannot keep up (audit.whenFull)"))?;
        }
        let recorder = Arc::new(Recorder {
            audit: self.clone(),
            summary: RequestSummary::of(&exchange),
            verdict: OnceLock::new(),
            ending: OnceLock::new(),
            bodies: Default::default(),
        });
        exchange.http.extensions_mut().insert(Arc::downgrade(&recorder));
        exchange.held.push(Box::new(recorder.clone()));

        let mut outcome = next.oneshot(exchange).await;
        let as_answered = |refusal: &Refusal| match recorder.verdict() {
            Some((info, _)) => refusal.clone().answering(info),
            None => refusal.clone(),
        };
        let _ = recorder.ending.set(outcome.as_ref().map(Response::status).map_err(as_answered));
        if let (Ok(response), Some((info, verdict))) = (&mut outcome, recorder.verdict()) {
            if info.is_long_running() || response.status().is_informational() {
                recorder.record(Phase::ResponseStarted);
            } else if verdict.level == Level::RequestResponse
                || (response.status() == StatusCode::CREATED && recorder.lacks_name(info))
            {
                recorder.bodies[1].get_or_init(Capture::default).tap(response.body_mut());
                response.body_mut().hold(recorder.clone());
            }
        }
        outcome
    }
}

/// This stage records `RequestReceived`, as soon as the caller and the request are known.
pub struct Received;

impl Stage<Resolved> for Received {
    type Out = Resolved;

    async fn run(&self, mut request: Resolved) -> Result<Resolved, Refusal> {
        if let Some(recorder) =
            request.exchange.http.extensions().get::<Weak<Recorder>>().and_then(Weak::upgrade)
        {
            recorder.record(Phase::RequestReceived);
            if let Some((info, verdict)) = recorder.verdict()
                && (verdict.level >= Level::Request || recorder.lacks_name(info))
            {
                recorder.bodies[0].get_or_init(Capture::default).tap(request.body_mut());
            }
        }
        Ok(request)
    }
}

/// This records one request's events, the last when the reply or tunnel is dropped, however it ended.
struct Recorder {
    audit: Audit,
    summary: RequestSummary,
    verdict: OnceLock<(Arc<RequestInfo>, Option<Verdict>)>,
    ending: OnceLock<Ending>,
    /// The request's body comes first, and the reply's second.
    bodies: [OnceLock<Capture>; 2],
}

impl Recorder {
    /// As on the API server, the policy matches the caller and not whom they impersonate.
    fn verdict(&self) -> Option<(&RequestInfo, &Verdict)> {
        let evaluate = || {
            let RequestSummary { record, method, uri, .. } = &self.summary;
            let info = record.info.get().cloned().unwrap_or_else(|| {
                let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
                let unresolved = |_| RequestInfo {
                    verb: method.as_str().to_lowercase().into(),
                    path: path.to_owned(),
                    ..RequestInfo::default()
                };
                Arc::new(resolve(method, path, query).unwrap_or_else(unresolved))
            });
            let nobody = User::default();
            let user = self.summary.user().unwrap_or(&nobody);
            let verdict = self.audit.evaluate(user, &info);
            (info, verdict)
        };
        let (info, verdict) = self.verdict.get_or_init(evaluate);
        let verdict = verdict.as_ref().or_else(|| self.is_required(info).then(|| &*METADATA))?;
        Some((&**info, verdict))
    }

    /// Says whether the request makes or reads a recording, which no policy can leave out. A later stage
    /// notes that, so the answer cannot be kept.
    fn is_required(&self, info: &RequestInfo) -> bool {
        let notes = self.summary.record.annotations.lock();
        notes.iter().any(|(key, _)| matches!(*key, "recording" | "recording-read"))
            || (info.verb == "get" && info.is_for(GROUP, RECORDINGS))
    }

    fn record(&self, phase: Phase) {
        let Some((info, verdict)) = self.verdict() else { return };
        let is_omitted =
            verdict.omitted.contains(&phase) && (phase == Phase::RequestReceived || !self.is_required(info));
        // A timeline shows a stream by its start, so the archive gets that stage whatever the policy omits.
        let is_start = phase == Phase::ResponseStarted;
        if is_omitted && !(is_start && self.audit.sinks.iter().any(|sink| sink.is_archive)) {
            return;
        }
        let is_last = phase == Phase::ResponseComplete;
        let bodies = self.bodies.each_ref().map(|body| body.get().filter(|_| is_last).map(Capture::take));
        if self.lacks_name(info) {
            self.find_name(info, &bodies);
        }
        let mut event = self.summary.event(info, verdict.level, phase, self.ending.get());
        let shown_from = [("request", Level::Request), ("response", Level::RequestResponse)];
        for (body, (name, level)) in bodies.iter().zip(shown_from) {
            // A body that was copied only for its name may hold a secret.
            let Some(body) = body.as_ref().filter(|_| verdict.level >= level) else { continue };
            let (object, omission) = body.object(info, verdict.omit_managed_fields);
            if let Some(object) = object {
                event[format!("{name}Object")] = object;
            }
            if let Some(why) = omission {
                event["annotations"][annotation(&format!("{name}-object-omitted"))] = why.into();
            }
        }
        self.audit.write(&event, is_omitted);
    }

    fn lacks_name(&self, info: &RequestInfo) -> bool {
        info.is_resource_request
            && info.verb == "create"
            && info.name.is_empty()
            && self.summary.record.object_name.get().is_none()
    }

    /// The reply comes first, since it says what was really made, and has a generated name.
    fn find_name(&self, info: &RequestInfo, bodies: &[Option<Copied>; 2]) {
        // An OAuth token's name may be the token itself, unless it is hashed.
        let may_be_token = info.resource.contains("oauth") && info.resource.ends_with("tokens");
        let name = bodies.iter().rev().flatten().find_map(|body| body.name(info));
        if let Some(name) = name.filter(|name| !may_be_token || name.starts_with(TOKEN_PREFIX)) {
            self.summary.record.name_object(&format!("{name:.1024}"));
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.record(if std::thread::panicking() { Phase::Panic } else { Phase::ResponseComplete });
    }
}
