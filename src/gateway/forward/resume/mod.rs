//! A [`Resuming`] watch gives its client only whole events. When its API server goes away, it asks another for
//! those after the last one given, so that the client sees no break.

mod event;
mod position;
mod request;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body::Frame;
pub use position::Position;
use position::Start;
use request::Failure;
pub use request::{ENDLESS, Pace, WatchRequest, can_be_read};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::body::{Polled, Source};
use super::gzip::Plain;
use crate::base::model::{BoxError, Refusal};
use crate::base::telemetry::Metrics;
use crate::gateway::streams::{Framing, Part, Splitter};

/// A new watch that brings nothing and ends sooner than this counts as a failed attempt.
const MIN_LIFE: Duration = Duration::from_millis(500);

const EXPIRED: &str = "no API server had its version any more";

pub struct Resuming {
    request: Arc<WatchRequest>,
    position: Position,
    splitter: Splitter,
    upstream: Upstream,
    resume_timeout: Duration,
    last_break: Option<Box<Break>>,
    metrics: Arc<Metrics>,
    gave_whole_events: bool,
}

enum Upstream {
    Open(Plain),
    Awaited(AbortOnDropHandle<Result<Response<Plain>, Failure>>),
    Gone,
}

struct Break {
    start: Start,
    give_up: Instant,
    resumed: Instant,
    count: u64,
    is_correction: bool,
}

impl Resuming {
    pub fn new(
        (request, position): (Arc<WatchRequest>, Position),
        reply: Plain,
        framing: Framing,
        resume_timeout: Duration,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (splitter, upstream) = (Splitter::new(framing), Upstream::Open(reply));
        Self {
            request,
            position,
            splitter,
            upstream,
            resume_timeout,
            last_break: None,
            metrics,
            gave_whole_events: true,
        }
    }

    /// Returns what the client is to get of `data`, as one frame.
    fn pass(&mut self, mut data: Bytes) -> Option<Bytes> {
        let (mut first, mut joined) = (None::<Bytes>, Vec::new());
        self.gave_whole_events = true;
        while let Some(part) = self.splitter.next(&mut data) {
            let shown = match part {
                Part::Event(event) => self.position.pass(event, self.splitter.is_json()),
                Part::Piece { data, .. } => {
                    self.position.lose();
                    self.gave_whole_events = false;
                    Some(data)
                }
            };
            match shown {
                // A lone event, which is the usual case, is not copied.
                Some(shown) if joined.is_empty() && data.is_empty() => first = Some(shown),
                Some(shown) => {
                    joined.reserve(shown.len() + data.len());
                    joined.extend_from_slice(&shown);
                }
                None => {}
            }
        }
        // The API server accepts a watch from too old a version, and then says so in its first event.
        if self.position.has_expired() && self.last_break.take().is_some() {
            self.report("expired", EXPIRED);
        }
        first.or_else(|| (!joined.is_empty()).then(|| joined.into()))
    }

    /// Starts to look for another upstream watch, unless the client's is to end as this one has.
    fn upstream_ended(&mut self, error: Option<BoxError>) -> Result<(), BoxError> {
        let Upstream::Open(reply) = std::mem::replace(&mut self.upstream, Upstream::Gone) else {
            return Ok(());
        };
        let (request, now) = (self.request.clone(), Instant::now());
        let error = error.or_else(|| {
            (!self.splitter.is_between_events()).then(|| "the watch ended within an event".into())
        });
        let is_over = request.deadline.is_some_and(|deadline| deadline <= now);
        let start = match (self.position.restart(), error.is_some()) {
            _ if self.position.has_failed() => return Ok(()),
            (Ok(_), _) if is_over => return Ok(()),
            (Ok(start), _) => start,
            (Err(why), is_broken) => {
                if is_broken || (request.is_endless && !is_over) {
                    self.report("impossible", why);
                }
                return error.map_or(Ok(()), Err);
            }
        };
        let last = self.last_break.take();
        let futile = last.as_ref().filter(|last| last.start == start && now < last.resumed + MIN_LIFE);
        let (give_up, is_futile) =
            (futile.map_or(now + self.resume_timeout, |last| last.give_up), futile.is_some());
        // The first request without bookmarks only corrects our own, and is no resumption.
        let is_correction =
            start == Start::WithoutBookmarks && last.as_ref().is_none_or(|it| it.start != start);
        let count = last.map_or(0, |last| last.count);
        self.last_break =
            Some(Box::new(Break { start: start.clone(), give_up, resumed: now, count, is_correction }));
        // With no deadline of the client's, a clean end is the server's own time-out, unless it is stopping.
        let may_be_timeout =
            error.is_none() && request.deadline.is_none() && !request.is_endless && !is_correction;
        let server = may_be_timeout.then(|| reply.reply.server().name.clone());
        self.upstream = Upstream::Awaited(AbortOnDropHandle::new(tokio::spawn(async move {
            if let Some(server) = server
                && !request.is_stopping(&server).await
            {
                return Err(Failure::Over);
            }
            request.reopen(&start, give_up, is_futile).await
        })));
        Ok(())
    }

    fn reopened(&mut self, outcome: Result<Response<Plain>, Failure>) {
        self.upstream = Upstream::Gone;
        let closer = &self.request.closer;
        match outcome.map(|response| (Framing::of_watch(response.headers()), response.into_body())) {
            Ok((framing, _))
                if matches!(framing, Framing::Opaque) || framing.is_json() != self.splitter.is_json() =>
            {
                self.report("impossible", "the other API server answered in another encoding");
            }
            Ok((framing, reply)) => {
                (self.splitter, self.upstream) = (Splitter::new(framing), Upstream::Open(reply));
                if let Some(last) = self.last_break.as_mut().filter(|last| !last.is_correction) {
                    (last.resumed, last.count) = (Instant::now(), last.count + 1);
                    closer.record().annotate("resumed", last.count.to_string());
                    self.metrics.count_resumption("resumed");
                }
            }
            Err(Failure::Over) => {}
            Err(Failure::Refused(refusal)) => {
                self.report("refused", "it was no longer allowed");
                closer.revoke(refusal);
            }
            Err(Failure::Expired) => {
                self.report("expired", EXPIRED);
                closer.fail(Refusal::expired("too old resource version: the watch's API server went away"));
            }
            Err(Failure::TimedOut) => {
                let why = format!(
                    "no API server took the watch over within {:?} (streams.resumeTimeout)",
                    self.resume_timeout
                );
                self.report("timed_out", &why);
                closer.fail(Refusal::unavailable(why));
            }
        }
    }

    fn report(&self, result: &'static str, why: &str) {
        self.metrics.count_resumption(result);
        self.request.closer.record().annotate("not-resumed", why.to_owned());
    }
}

impl Source for Resuming {
    fn gave_whole_events(&self) -> bool {
        self.gave_whole_events
    }
}

impl http_body::Body for Resuming {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let this = self.get_mut();
        loop {
            match &mut this.upstream {
                Upstream::Open(reply) => match ready!(Pin::new(reply).poll_frame(cx)) {
                    Some(Ok(frame)) => {
                        if let Some(data) = this.pass(frame.into_data().unwrap_or_default()) {
                            return Poll::Ready(Some(Ok(Frame::data(data))));
                        }
                    }
                    end => this.upstream_ended(end.and_then(Result::err))?,
                },
                Upstream::Awaited(task) => {
                    let outcome = ready!(Pin::new(task).poll(cx))?;
                    this.reopened(outcome);
                }
                // The relay says why, and was woken for that when the stream was closed.
                Upstream::Gone if this.request.closer.refusal().is_some() => return Poll::Pending,
                Upstream::Gone => return Poll::Ready(None),
            }
        }
    }
}
