//! Each connection speaks HTTP/1.1 or HTTP/2 here, and hands its requests to the chain.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::TryFutureExt;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio_rustls::server::TlsStream;
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::metered::{Http1Heads, Http2Heads, Metered, RequestPhase};
use crate::base::model::headers::{MAX_HEADER_BYTES, MAX_HEADER_FIELDS};
use crate::base::model::{Body, BoxError, Connection, Refusal};
use crate::base::runtime::{Bucket, Corked, cut};
use crate::gateway::stages::answer::Target;
use crate::gateway::streams::Progress;

/// These exceed the stated limits, so that it is mostly the sanitize stage that refuses, with a `Status`.
const HEADER_BUFFER_BYTES: usize = MAX_HEADER_BYTES + (256 << 10);
const HEADER_SLOTS: usize = MAX_HEADER_FIELDS + 96;
/// This is the API server's default.
const MAX_STREAMS: u32 = 1000;
const STREAM_WINDOW: u32 = 256 << 10;
/// Up to 64 uploads can be blocked before they hold up the connection's others.
const CONNECTION_WINDOW: u32 = 64 * STREAM_WINDOW;
const SEND_BUFFER_BYTES: usize = 128 << 10;
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// A client may drop all its requests at once, twice over, and then this many a second.
const ABANDON_BURST: u32 = 2 * MAX_STREAMS;
const ABANDON_INTERVAL: Duration = Duration::from_millis(10);
/// A connection that is being refused, or that does not answer its GOAWAY, is cut after this long.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// Serves a connection until it ends. A `refusal`, if given, answers every request.
pub async fn serve(
    stream: TlsStream<TcpStream>,
    client: Arc<Connection>,
    refusal: Option<Refusal>,
    is_for_console: bool,
    shared: &Arc<Shared>,
) -> Result<(), BoxError> {
    let is_refused = refusal.is_some();
    let session = Arc::new(Session {
        client,
        refusal,
        is_for_console,
        shared: shared.clone(),
        draining: shared.draining.child_token(),
        abandoned: Bucket::new(ABANDON_INTERVAL, ABANDON_BURST),
        abusive: Notify::new(),
    });
    // Each is boxed apart, so that a connection holds the state of its own protocol only.
    let served: Pin<Box<dyn Future<Output = Result<(), BoxError>> + Send>> =
        if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
            Box::pin(serve_http2(stream, session))
        } else {
            Box::pin(serve_http1(stream, session))
        };
    if is_refused { tokio::time::timeout(CLOSE_TIMEOUT, served).await? } else { served.await }
}

struct Session {
    client: Arc<Connection>,
    refusal: Option<Refusal>,
    is_for_console: bool,
    shared: Arc<Shared>,
    /// Each poll takes this token's lock, so the workers would contend for a shared one.
    draining: CancellationToken,
    /// This is charged for each request that the client drops before its reply.
    abandoned: Bucket,
    abusive: Notify,
}

/// If this guard is dropped while it still holds the session, the request counts as abandoned.
struct Unanswered(Option<Arc<Session>>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some(session) = self.0.take().filter(|session| session.abandoned.take().is_err()) {
            session.abusive.notify_one();
        }
    }
}

fn answer(
    session: &Arc<Session>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<Body>, Infallible>> + Send + use<> {
    let charge = session.client.footprint.charge_for(&request);
    // A client that knows of the end sends its next request elsewhere, and not into a closing connection.
    let is_last = session.shared.is_leaving.load(Ordering::Relaxed) && request.version() == Version::HTTP_11;
    let reply = match &session.refusal {
        Some(refusal) => Err(Target::of(&request).answer(refusal.clone())),
        None => {
            let gateway = session.shared.gateway.load();
            Ok(gateway.call(request.map(Body::Incoming), session.client.clone(), session.is_for_console))
        }
    };
    let mut unanswered = Unanswered(Some(session.clone()));
    async move {
        let Ok(mut response) = match reply {
            Ok(reply) => reply.await,
            Err(refusal) => Ok(refusal.to_response()),
        };
        let unanswered = &mut unanswered;
        unanswered.0 = None;
        if is_last && !response.status().is_informational() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if let Some(charge) = charge {
            charge.attach_to(&mut response);
        }
        Ok(response)
    }
}

async fn serve_http1(stream: TlsStream<TcpStream>, session: Arc<Session>) -> Result<(), BoxError> {
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        // This timer runs from the end of the previous reply, and so is the idle timeout too.
        .header_read_timeout(session.shared.gateway.load().config.serving.idle_timeout.0)
        .keep_alive(session.refusal.is_none())
        .max_buf_size(HEADER_BUFFER_BYTES)
        .max_headers(HEADER_SLOTS);
    let (phase, footprint) = (Arc::<RequestPhase>::default(), &session.client.footprint);
    let stream = Metered::new(stream, Http1Heads::new(phase.clone(), HEADER_BUFFER_BYTES), footprint);
    let service = service_fn(|request| {
        phase.begin_request();
        answer(&session, request).inspect_ok(|response| match response.status() {
            // A tunnel has a task of its own, which an eviction would not end.
            StatusCode::SWITCHING_PROTOCOLS => footprint.trust(),
            _ => phase.end_request(),
        })
    });
    let mut connection = builder.serve_connection(TokioIo::new(stream), service).with_upgrades();
    let served = cut::cuttable(async {
        if let Some(ended) = session.draining.run_until_cancelled(&mut connection).await {
            return ended;
        }
        Pin::new(&mut connection).graceful_shutdown();
        (&mut connection).await
    });
    let Err(error) = served.await.ok_or("its reply was cut")? else { return Ok(()) };
    let Some(stream) = connection.into_parts().map(|parts| parts.io.into_inner()) else {
        return Err(error.into());
    };
    let unreadable = stream.heads.unreadable.ok_or(error)?;
    // The future is boxed, so that a connection does not hold room for it for life.
    Box::pin(tokio::time::timeout(CLOSE_TIMEOUT, unreadable.answer(stream.io))).await??;
    Err("its request could not be read".into())
}

async fn serve_http2(stream: TlsStream<TcpStream>, session: Arc<Session>) -> Result<(), BoxError> {
    let (keep_alive, idle_timeout) = {
        let serving = &session.shared.gateway.load().config.serving;
        (serving.keep_alive_interval.0, serving.idle_timeout.0)
    };
    let activity = Arc::new(Progress::starting());
    let mut builder = http2::Builder::new(Spawner(Arc::downgrade(&activity)));
    builder
        .timer(TokioTimer::new())
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(HEADER_BUFFER_BYTES as u32)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_send_buf_size(SEND_BUFFER_BYTES)
        .keep_alive_interval(Some(keep_alive).filter(|interval| !interval.is_zero()))
        .keep_alive_timeout(PING_TIMEOUT);
    let mut connection = pin!(builder.serve_connection(
        TokioIo::new(Corked::new(Metered::new(stream, Http2Heads::default(), &session.client.footprint))),
        service_fn(|request| answer(&session, request))
    ));
    let mut idle_limit = idle_timeout;
    loop {
        let is_leaving = idle_limit != idle_timeout;
        tokio::select! {
            biased;
            ended = &mut connection => return Ok(ended?),
            () = session.abusive.notified() => return Err("it reset too many streams".into()),
            () = session.draining.cancelled(), if !is_leaving => {}
            _ = activity.stands_still_for(idle_limit) => {
                if Arc::strong_count(&activity) > 1 {
                    activity.moved();
                    continue;
                }
                if is_leaving {
                    return Err("it did not leave when asked to".into());
                }
            }
        }
        connection.as_mut().graceful_shutdown();
        activity.moved();
        idle_limit = CLOSE_TIMEOUT.min(idle_timeout / 2);
    }
}

/// This gives each HTTP/2 stream a task that can be cut, and which holds the connection's activity.
#[derive(Clone)]
struct Spawner(std::sync::Weak<Progress>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, stream: F) {
        let activity = self.0.upgrade();
        tokio::spawn(futures_util::FutureExt::map(cut::cuttable(stream), |_| {
            activity.inspect(|activity| activity.moved())
        }));
    }
}
