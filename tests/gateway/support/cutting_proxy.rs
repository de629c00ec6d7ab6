//! A front for a real API server, which ends clients' watches after a set number of bytes. It also plays
//! the WatchList of Kubernetes 1.37, which a server on etcd 3.4 cannot serve. All else passes unchanged.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::StreamExt;
use http::{Request, Response, Version};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::body::Body;
use super::endpoint::{Credential, Endpoint};
use super::pki::{acceptor_trusting, pki};
use super::socket::in_time;
use super::wait::RUNTIME;

/// How one reply ends.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// Counted before compression, and after any initial events.
    pub after: usize,
    /// A compressed reply is never ended cleanly.
    pub is_clean: bool,
    /// Only if the request accepts that. A WatchList is always compressed then.
    pub is_gzipped: bool,
}

const NEVER: Cut = Cut { after: usize::MAX, is_clean: false, is_gzipped: false };

pub struct CuttingProxy {
    pub endpoint: Endpoint,
    state: Arc<State>,
    _listener: AbortOnDropHandle<()>,
}

struct State {
    real: Endpoint,
    identity: Credential,
    initial_events: String,
    cuts: Mutex<HashMap<String, Vec<Cut>>>,
}

/// One gzip member.
pub fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

impl CuttingProxy {
    /// It knows the real server as `identity`, or as the front proxy where a request names a user that way.
    /// A WatchList gets `initial_events`, and then the real server's plain watch.
    pub fn before(real: Endpoint, identity: Credential, initial_events: String) -> Self {
        let listener = in_time(TcpListener::bind("127.0.0.1:0")).unwrap();
        let endpoint = Endpoint { address: listener.local_addr().unwrap(), is_tls: true };
        let state = Arc::new(State { real, identity, initial_events, cuts: Mutex::default() });
        let mut roots = pki().front_proxy.roots();
        roots.extend(pki().cluster.roots().roots);
        // An HTTP/2 reset would drop the bytes before it, and so blur the place of the cut.
        let (shared, tls) = (state.clone(), acceptor_trusting(roots, &["http/1.1"]));
        let listener = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (state, tls) = (shared.clone(), tls.clone());
                let service = service_fn(move |request| answer(request, state.clone()));
                connections.spawn(async move {
                    stream.set_nodelay(true)?;
                    let io = TokioIo::new(tls.accept(stream).await?);
                    let server = hyper::server::conn::http1::Builder::new();
                    server.serve_connection(io, service).await.map_err(io::Error::other)
                });
            }
        });
        Self { endpoint, state, _listener: AbortOnDropHandle::new(listener) }
    }

    /// Each of this user's next requests takes one of the cuts, from the back.
    pub fn plan(&self, user: &str, cuts: Vec<Cut>) {
        self.state.cuts.lock().insert(user.to_owned(), cuts);
    }

    pub fn cuts_left(&self, user: &str) -> usize {
        self.state.cuts.lock()[user].len()
    }
}

async fn answer(mut request: Request<Incoming>, state: Arc<State>) -> io::Result<Response<Body>> {
    let relayed = |body: Incoming| BodyExt::boxed(body.map_err(io::Error::other));
    let user = request.headers().get("x-remote-user").map(|name| name.to_str().unwrap().to_owned());
    let Some(user) = user else {
        let client = state.real.client(&state.identity).speaking(Version::HTTP_11);
        return Ok(client.exchange(request.map(relayed)).await?.map(relayed));
    };
    let cut = state.cuts.lock().get_mut(&user).and_then(Vec::pop).unwrap_or(NEVER);
    let target = request.uri().to_string();
    let is_watch_list = target.contains("sendInitialEvents=true");
    let plain = target.replace("sendInitialEvents=true", "").replace("resourceVersionMatch=NotOlderThan", "");
    *request.uri_mut() = plain.parse().unwrap();
    let accepts_gzip = request.headers_mut().remove("accept-encoding").is_some_and(|value| value == "gzip");
    let cut = Cut { is_gzipped: accepts_gzip && (is_watch_list || cut.is_gzipped), ..cut };

    let proxy = Credential::Certificate(pki().front_proxy_client.clone());
    let client = state.real.client(&proxy).speaking(Version::HTTP_11);
    let mut response = client.exchange(request.map(relayed)).await?;
    if response.status() != 200 {
        return Ok(response.map(relayed));
    }
    if cut.is_gzipped {
        response.headers_mut().insert("content-encoding", "gzip".parse().unwrap());
    }
    let initial = if is_watch_list { state.initial_events.clone() } else { String::new() };
    Ok(response.map(|body| shortened(body, initial, cut)))
}

fn shortened(body: Incoming, initial: String, cut: Cut) -> Body {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let copier = AbortOnDropHandle::new(RUNTIME.spawn(copy(body, initial, cut, sender)));
    let pieces = futures_util::stream::poll_fn(move |context| {
        let _running = &copier;
        receiver.poll_recv(context)
    });
    // The server writes out what it has while the body is pending, and drops it if an error comes first.
    let frames = pieces.then(|piece: io::Result<Vec<u8>>| async move {
        tokio::task::yield_now().await;
        piece.map(|bytes| Frame::data(Bytes::from(bytes)))
    });
    BodyExt::boxed(StreamBody::new(frames))
}

async fn copy(mut body: Incoming, initial: String, cut: Cut, to: mpsc::UnboundedSender<io::Result<Vec<u8>>>) {
    let encoded = |bytes: &[u8]| if cut.is_gzipped { gzipped(bytes) } else { bytes.to_vec() };
    for event in initial.split_inclusive('\n') {
        let _ = to.send(Ok(encoded(event.as_bytes())));
    }
    let mut left = cut.after;
    while let Some(Ok(frame)) = body.frame().await {
        let data = frame.into_data().unwrap_or_default();
        for piece in data.split_inclusive(|byte| cut.is_gzipped && *byte == b'\n') {
            let mut bytes = encoded(piece);
            if piece.len() > left {
                bytes.truncate(bytes.len() * left / piece.len());
                let _ = to.send(Ok(bytes));
                if cut.is_gzipped || !cut.is_clean {
                    let _ = to.send(Err(io::Error::other("cut on purpose")));
                }
                return;
            }
            left -= piece.len();
            let _ = to.send(Ok(bytes));
        }
    }
}
