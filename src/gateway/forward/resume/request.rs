//! A [`WatchRequest`] keeps what is needed to open a watch again, and does so once a server can take it.

use std::sync::Arc;
use std::time::Duration;

use http::header::ACCEPT;
use http::{HeaderName, HeaderValue, Request, Response, StatusCode};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::position::{Position, Start};
use crate::base::model::headers::list_items;
use crate::base::model::{Body, Call, Refusal, query};
use crate::base::runtime::random_part_of;
use crate::gateway::forward::gzip::Plain;
use crate::gateway::forward::{CurrentForwarder, Forwarder};
use crate::gateway::streams::Closer;

/// This parameter is the gateway's own.
pub const ENDLESS: &str = "endless";
/// A cluster's watches are opened again this far apart, so that the server that is left is not stormed.
const SPACING: Duration = Duration::from_micros(500);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
/// Between attempts a watch waits from one to two times this long.
const PAUSE: Duration = Duration::from_millis(100);
/// A server that has answered that it is busy is left alone for from one to two times this long.
const BUSY_PAUSE: Duration = Duration::from_secs(1);
const MAX_TIMEOUT_SECONDS: i64 = 1 << 30;
/// Go ignores a query with very many parameters whole, so we add none to a long one.
const MAX_PARAMETERS: usize = 100;

pub struct WatchRequest {
    pub closer: Closer,
    forwarder: CurrentForwarder,
    path: Box<str>,
    query: Box<str>,
    /// These are copies, since the originals would keep their connection's buffer.
    headers: Box<[(HeaderName, HeaderValue)]>,
    pub deadline: Option<Instant>,
    pub is_endless: bool,
}

/// This is the earliest time for a cluster's next attempt.
#[derive(Default)]
pub struct Pace(Mutex<Option<Instant>>);

impl Pace {
    async fn turn(&self) {
        let turn = {
            let (mut next, now) = (self.0.lock(), Instant::now());
            let turn = next.map_or(now, |next| now.max(next + SPACING));
            *next.insert(turn)
        };
        sleep_until(turn).await;
    }
}

/// This says why a watch was not opened again.
pub enum Failure {
    /// The client's own deadline has come, or it will learn the cause when it asks again.
    Over,
    Refused(Refusal),
    Expired,
    TimedOut,
}

/// Says whether the reply would be in an encoding whose bookmarks we can find, and so hide.
pub fn can_be_read(call: &Call) -> bool {
    let http = &call.exchange.http;
    let is_known = |form: &[u8]| {
        let known = ["application/json", "application/vnd.kubernetes.protobuf", "application/*", "*/*"];
        form.is_empty() || known.iter().any(|known| form.starts_with(known.as_bytes()))
    };
    list_items(http.headers(), ACCEPT).all(is_known)
        && http.uri().query().unwrap_or_default().split('&').count() <= MAX_PARAMETERS
}

/// Removes the parameters named `keys`, and adds `added`. The rest stays byte for byte.
fn edited(query: &str, keys: &[&str], added: &str) -> String {
    let is_kept = |pair: &&str| !keys.iter().any(|key| query::first(pair, key).is_some());
    query.split('&').filter(is_kept).chain([added]).filter(|it| !it.is_empty()).collect::<Vec<_>>().join("&")
}

impl WatchRequest {
    /// Makes `call` ask for bookmarks, by which a quiet watch keeps up with the upstream's history.
    pub fn new(
        call: &mut Call,
        closer: Closer,
        forwarder: CurrentForwarder,
    ) -> Result<(Arc<Self>, Position), Refusal> {
        let (http, received) = (&mut call.exchange.http, Instant::from(call.exchange.record.received));
        let asked = http.uri().query().unwrap_or_default();
        let is_table = |form: &[u8]| memchr::memmem::find(form, b"Table").is_some();
        let position = Position::new(&call.info, asked, list_items(http.headers(), ACCEPT).any(is_table));
        let seconds = query::first(asked, "timeoutSeconds").and_then(|it| it.parse::<i64>().ok());
        let seconds = seconds.filter(|it| *it != 0).map(|it| it.clamp(0, MAX_TIMEOUT_SECONDS).unsigned_abs());
        let copy = |(name, value): (&HeaderName, &HeaderValue)| {
            Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
        };
        let request = Self {
            closer,
            forwarder,
            path: http.uri().path().into(),
            query: edited(asked, &[ENDLESS, "allowWatchBookmarks"], "allowWatchBookmarks=true").into(),
            headers: http.headers().iter().filter_map(copy).collect(),
            deadline: seconds.map(|seconds| received + Duration::from_secs(seconds)),
            is_endless: query::flag(asked, ENDLESS),
        };
        *http.uri_mut() =
            format!("{}?{}", request.path, request.query).try_into().map_err(Refusal::bad_request)?;
        Ok((Arc::new(request), position))
    }

    /// Says whether a server ended the watch because it is stopping, which its readiness shows beforehand.
    pub async fn is_stopping(&self, name: &str) -> bool {
        // Only the configuration in force still checks its servers.
        let server = self.forwarder.lock().upgrade().and_then(|it| it.authenticated.server(name));
        match server {
            Some(server) => server.fails_new_check().await,
            None => true,
        }
    }

    /// Tries until `give_up`. With `pauses_first`, the last watch ended as soon as it began.
    pub async fn reopen(
        &self,
        start: &Start,
        give_up: Instant,
        pauses_first: bool,
    ) -> Result<Response<Plain>, Failure> {
        let attempts = async {
            let mut pauses = pauses_first;
            loop {
                if std::mem::replace(&mut pauses, true) {
                    sleep(PAUSE + random_part_of(PAUSE)).await;
                }
                let forwarder = self.forwarder.lock().upgrade();
                let Some(forwarder) = forwarder.filter(|it| it.authenticated.has_server_up()) else {
                    continue;
                };
                forwarder.pace.turn().await;
                // The attempt is boxed, since all the watches of a dead server wait at once.
                if let Ok(Some(outcome)) =
                    timeout(ATTEMPT_TIMEOUT, Box::pin(self.attempt(&forwarder, start))).await
                {
                    return outcome;
                }
            }
        };
        let (end, failure) = match self.deadline {
            Some(deadline) if deadline <= give_up => (deadline, Failure::Over),
            _ => (give_up, Failure::TimedOut),
        };
        timeout_at(end, attempts).await.unwrap_or(Err(failure))
    }

    /// Returns `None` if another attempt may fare better.
    async fn attempt(
        &self,
        forwarder: &Forwarder,
        start: &Start,
    ) -> Option<Result<Response<Plain>, Failure>> {
        let Some(http) = self.http(start).filter(|_| forwarder.resume_timeout.is_some()) else {
            return Some(Err(Failure::Over));
        };
        let mut call = match forwarder.streams.call_again(&self.closer, http).await {
            Ok(call) => call,
            Err(refusal) => return (!refusal.is_doubt()).then_some(Err(Failure::Refused(refusal))),
        };
        let response = forwarder.send(&mut call, Some(&self.closer)).await.ok()?;
        Some(match response.status() {
            StatusCode::OK => Ok(Plain::of(response)),
            StatusCode::GONE => Err(Failure::Expired),
            StatusCode::FORBIDDEN => Err(Failure::Refused(Refusal::forbidden(
                &call.info,
                "the API server no longer allows the watch",
            ))),
            status if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() => {
                drop(response);
                sleep(BUSY_PAUSE + random_part_of(BUSY_PAUSE)).await;
                return None;
            }
            _ => Err(Failure::Over),
        })
    }

    fn http(&self, start: &Start) -> Option<Request<Body>> {
        let mut query = self.query.to_string();
        if let Start::After(version) = start {
            let keys = ["resourceVersion", "resourceVersionMatch", "sendInitialEvents"];
            query = edited(&query, &keys, &serde_urlencoded::to_string([(keys[0], version)]).ok()?);
        }
        if *start == Start::WithoutBookmarks {
            query = edited(&query, &["allowWatchBookmarks"], "");
        }
        if let Some(deadline) = self.deadline {
            let seconds = deadline.checked_duration_since(Instant::now())?.as_secs() + 1;
            query = edited(&query, &["timeoutSeconds"], &format!("timeoutSeconds={seconds}"));
        }
        let mut http = Request::get(format!("{}?{query}", self.path)).body(Body::Empty).ok()?;
        http.headers_mut().extend(self.headers.iter().cloned());
        Some(http)
    }
}
