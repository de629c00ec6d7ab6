//! `recordings` list the shells of the whole fleet, and give what each one showed.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::{Instant, timeout_at};

use super::json_reply;
use super::resource::Cell::{Age, Text};
use super::resource::{Column, Description, Resource, ResourceRequest};
use super::rest::turn;
use super::selection::Selection;
use crate::base::model::explanation::{GROUP, VERSION};
use crate::base::model::recording::RECORDINGS;
use crate::base::model::{Body, BoxError, Refusal, RequestInfo};
use crate::gateway::archive::Archive;
use crate::gateway::archive::recordings::format::started;
use crate::gateway::archive::recordings::{
    Cast, Catalogue, Findings, MAX_LISTED, MAX_SOUGHT_CHARS, Recording, search, verify,
};
use crate::policy::Authorizer;

const SEARCH_TIME: Duration = Duration::from_secs(20);
const SEARCHED_AT_ONCE: usize = 4;
/// The audit event of a search names at most this many of the recordings that it showed.
const MAX_AUDITED_NAMES: usize = 100;
const BUSY: &str = "too many recordings are being read; try again";
/// A client that takes nothing for this long loses its turn.
const STALL: Duration = Duration::from_secs(60);

/// Each reader holds some megabytes, so these bound the memory of all of them.
static READS: Semaphore = Semaphore::const_new(16);
static SEARCHES: Semaphore = Semaphore::const_new(2);

static DESCRIPTION: Description = Description {
    group: GROUP,
    plural: RECORDINGS,
    kind: "Recording",
    verbs: &["get", "list"],
    columns: &[
        Column("User", Text("/spec/user")),
        Column("As", Text("/spec/actingAs")),
        Column("Type", Text("/spec/type")),
        Column("Cluster", Text("/spec/cluster")),
        Column("Namespace", Text("/spec/namespace")),
        Column("Pod", Text("/spec/pod")),
        Column("Phase", Text("/status/phase")),
        Column("Exit", Text("/status/exitCode")),
        Column("Age", Age("/metadata/creationTimestamp")),
    ],
    fields: &["spec.user", "spec.cluster", "spec.namespace", "spec.pod", "spec.type", "status.phase"],
};

pub struct Recordings {
    catalogue: Option<Catalogue>,
    /// This is the home cluster's.
    authorizer: Arc<Authorizer>,
}

enum Searched {
    Done(Findings),
    Withheld,
    TooLate,
}

impl Recordings {
    pub fn new(archive: Option<Arc<Archive>>, authorizer: Arc<Authorizer>) -> Self {
        Self { catalogue: archive.map(Catalogue::new), authorizer }
    }

    /// Another cluster's recording does not exist for a token that is not good there.
    async fn named(&self, request: &ResourceRequest) -> Result<(Arc<Archive>, Recording), Refusal> {
        let missing = || DESCRIPTION.not_found(&request.info.name);
        let archive = self.catalogue.as_ref().ok_or_else(missing)?.archive.clone();
        let recording = Recording::read(&archive, &request.info.name).await?;
        Ok((archive, recording.filter(|it| request.may_see_cluster(&it.spec.cluster)).ok_or_else(missing)?))
    }

    /// Passes if whoever may get the recording may also see what it showed.
    fn check_content(&self, request: &ResourceRequest, recording: &Recording) -> Result<(), Refusal> {
        // Without a cluster and a namespace, no guardrail could be applied.
        if recording.is_unreadable {
            return Err(Refusal::conflict_saying(&recording.status.message));
        }
        let withheld = self.authorizer.withholds_recording(request.question(&request.info), &recording.spec);
        withheld.map_or(Ok(()), |why| Err(Refusal::forbidden(&request.info, why)))
    }

    /// A command may hold a secret just as the output may, so a guardrail withholds both.
    fn shown(&self, request: &ResourceRequest, recording: &Recording) -> Value {
        let mut shown = object(recording);
        if self.authorizer.withholds_recording(request.question(&request.info), &recording.spec).is_some()
            && let Some(spec) = shown["spec"].as_object_mut()
        {
            spec.remove("command");
        }
        shown
    }

    async fn search_one(
        &self,
        request: &ResourceRequest,
        archive: &Arc<Archive>,
        recording: &Recording,
        sought: &str,
        deadline: Instant,
    ) -> Result<Searched, Refusal> {
        let (name, api_version) = (recording.name.clone(), VERSION.to_owned());
        let get = RequestInfo { name, api_version, ..RequestInfo::resource("get", GROUP, RECORDINGS) };
        let searching = async {
            let allowed = self.authorizer.require(request.question(&get)).await;
            match allowed.and_then(|_| self.check_content(request, recording)) {
                Ok(()) => search(archive.clone(), recording.clone(), sought).await.map(Searched::Done),
                Err(refusal) if refusal.is_doubt() => Err(refusal),
                Err(_) => Ok(Searched::Withheld),
            }
        };
        if Instant::now() >= deadline {
            return Ok(Searched::TooLate);
        }
        timeout_at(deadline, searching).await.unwrap_or(Ok(Searched::TooLate))
    }

    /// Returns the objects of those of `recordings` that hold the text, in the same order.
    async fn search_all(
        &self,
        request: &ResourceRequest,
        archive: &Arc<Archive>,
        recordings: &[Recording],
        sought: &str,
    ) -> Result<Vec<Value>, Refusal> {
        let _turn = turn(&SEARCHES, BUSY).await?;
        let deadline = Instant::now() + SEARCH_TIME;
        let (mut objects, mut damaged, mut withheld, mut stopped_at) = (Vec::new(), Vec::new(), 0, None);
        for batch in recordings.chunks(SEARCHED_AT_ONCE) {
            let searches: Vec<_> =
                batch.iter().map(|it| self.search_one(request, archive, it, sought, deadline)).collect();
            let searched = try_join_all(searches).await?;
            for (recording, searched) in batch.iter().zip(searched) {
                match searched {
                    Searched::Done(findings) => {
                        damaged.extend(
                            findings
                                .problem
                                .as_ref()
                                .map(|it| format!("{} is damaged: {it}", recording.name)),
                        );
                        if !findings.matches.is_empty() {
                            log_read(request, &recording.name, "search");
                            objects.push(with_matches(recording, &findings));
                        }
                    }
                    Searched::Withheld => withheld += 1,
                    Searched::TooLate => stopped_at = stopped_at.or(Some(recording.spec.started)),
                }
            }
        }
        let names = objects.iter().filter_map(|it| it["metadata"]["name"].as_str()).take(MAX_AUDITED_NAMES);
        request.record.annotate("recordings-found", names.collect::<Vec<_>>().join(","));
        request.record.annotate("recordings-found-count", objects.len().to_string());
        if let Some(time) = stopped_at {
            request.warn(format!(
                "the search stopped after {SEARCH_TIME:?}, at recordings from {time}; narrow it with since, until, \
                 a user, a cluster or a namespace"
            ));
        }
        if withheld > 0 {
            request.warn(format!("recordings that you may not read were not searched: {withheld}"));
        }
        damaged.into_iter().for_each(|warning| request.warn(warning));
        Ok(objects)
    }
}

#[async_trait]
impl Resource for Recordings {
    fn description(&self) -> &'static Description {
        &DESCRIPTION
    }

    async fn own_reply(&self, request: &ResourceRequest) -> Result<Option<Response<Body>>, Refusal> {
        if request.info.verb == "list" {
            // This is noted here because a later page of a search does not reach `list`.
            if request.option("search").is_some() {
                request.record.annotate("recording-read", "search".to_owned());
                log_read(request, "", "search");
            }
            return Ok(None);
        }
        let Some(format) = request.option("format") else { return Ok(None) };
        if !["asciicast", "verification"].contains(&format.as_str()) {
            return Err(Refusal::bad_request("format must be asciicast or verification"));
        }
        request.record.annotate("recording-read", format.clone());
        let (archive, recording) = self.named(request).await?;
        let is_cast = format == "asciicast";
        if is_cast {
            self.check_content(request, &recording)?;
            if !recording.spec.kind.has_content() {
                return Err(Refusal::bad_request(
                    "a port-forward or a debug container is recorded with no content",
                ));
            }
        }
        let permit = turn(&READS, BUSY).await?;
        log_read(request, &recording.name, &format);
        if is_cast {
            return streamed(Cast::new(archive, recording), permit).await.map(Some);
        }
        let verification = verify(archive, recording).await?;
        Ok(Some(json_reply(StatusCode::OK, &json!(verification))))
    }

    async fn list(&self, request: &ResourceRequest) -> Result<Vec<Value>, Refusal> {
        let since = request.time_option("since")?.unwrap_or(Timestamp::MIN);
        let until = request.time_option("until")?.unwrap_or(Timestamp::MAX);
        let sought = request.option("search");
        if sought.as_ref().is_some_and(|text| text.chars().count() > MAX_SOUGHT_CHARS) {
            return Err(Refusal::bad_request(format!(
                "search can have at most {MAX_SOUGHT_CHARS} characters"
            )));
        }
        let Some(catalogue) = &self.catalogue else {
            request.warn(
                "no shell is recorded, since the gateway's configuration has no recording section".to_owned(),
            );
            return Ok(Vec::new());
        };
        // The selectors come before the limit, so that it counts only what was asked for.
        let selection = Selection::new(&DESCRIPTION, &request.info)?;
        let fits =
            |it: &Recording| request.may_see_cluster(&it.spec.cluster) && selection.admits(&object(it));
        let listing = catalogue.list(since..=until, &fits).await?;
        if let Some(time) = listing.stopped_at {
            request.warn(format!(
                "recordings from {time} and earlier are left out, since a list takes only the newest, up to \
                 {MAX_LISTED}; reach them with until"
            ));
        }
        let mut objects: Vec<Value> = match &sought {
            Some(sought) => self.search_all(request, &catalogue.archive, &listing.recordings, sought).await?,
            None => listing.recordings.iter().map(|it| self.shown(request, it)).collect(),
        };
        objects.reverse();
        Ok(objects)
    }

    async fn get(&self, request: &ResourceRequest) -> Result<Value, Refusal> {
        let (_, recording) = self.named(request).await?;
        Ok(self.shown(request, &recording))
    }
}

/// There may be no audit log. What was searched for is left out, since it may be a secret.
fn log_read(request: &ResourceRequest, recording: &str, form: &str) {
    let (user, subject) = (request.caller.user.name.as_str(), request.subject.name.as_str());
    tracing::info!(user, subject, recording, form, "recordings are read");
}

/// The body ends cleanly only on the reader's word, so that no failure can pass for the end of the shell.
async fn streamed(mut cast: Cast, permit: SemaphorePermit<'static>) -> Result<Response<Body>, Refusal> {
    let mut chunk = cast.chunk().await?;
    let (sender, mut receiver) = mpsc::channel::<Option<Vec<u8>>>(1);
    tokio::spawn(async move {
        let _permit = permit;
        loop {
            let is_end = chunk.is_none();
            if sender.send_timeout(chunk, STALL).await.is_err() || is_end {
                return;
            }
            chunk = match cast.chunk().await {
                Ok(chunk) => chunk,
                Err(error) => {
                    tracing::warn!(%error, "a recording cannot be read to its end");
                    return;
                }
            };
        }
    });
    let frames = stream::poll_fn(move |cx| {
        receiver.poll_recv(cx).map(|received| match received {
            Some(chunk) => chunk.map(|chunk| Ok(Frame::data(Bytes::from(chunk)))),
            None => Some(Err(BoxError::from("the recording cannot be read to its end"))),
        })
    });
    let mut response =
        json_reply(StatusCode::OK, &Value::Null).map(|_| Body::boxed(StreamBody::new(frames.fuse())));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-asciicast"));
    Ok(response)
}

fn object(recording: &Recording) -> Value {
    let Recording { name, spec, status, sha256, .. } = recording;
    let mut fields = json!({"spec": spec, "status": status});
    fields["status"]["sha256"] = json!(sha256);
    DESCRIPTION.object(json!({"name": name, "creationTimestamp": started(name)}), fields)
}

fn with_matches(recording: &Recording, findings: &Findings) -> Value {
    let matches = findings.matches.iter().map(|found| {
        let since_start = Duration::try_from_secs_f64(found.seconds).unwrap_or_default();
        let time = recording.spec.started.checked_add(since_start).ok();
        json!({"seconds": found.seconds, "time": time, "line": found.line})
    });
    let mut shown = object(recording);
    shown["matches"] = matches.collect();
    shown
}
