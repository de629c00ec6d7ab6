//! Relays bytes between a client and the upstream, once the upstream has switched protocols.

use std::pin::pin;
use std::time::Duration;

use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, Response};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::Pace;
use crate::model::headers::remove_hop_by_hop;
use crate::model::{Body, Held, Outcome, Refusal, Upgrade, UpgradeProtocol};
use crate::streams::{Framing, Progress, Stream};
use crate::upstream::Reply;

/// Four TLS records, which is all that rustls takes at once.
const BUFFER_BYTES: usize = 64 << 10;
/// How long a client may go on after the upstream has finished. Closing a socket that still
/// receives resets it, which would take the last bytes from a slow reader.
const CLIENT_LINGER: Duration = Duration::from_secs(600);
/// How long the upstream may stay silent after the client has finished.
const UPSTREAM_LINGER: Duration = Duration::from_secs(30);

/// Answers the client's request with the upstream's 101.
pub fn open(
    upgrade: Upgrade,
    mut response: Response<Reply>,
    stream: Stream,
    held: Held,

    pace: Pace,
) -> Outcome {
    let Upgrade { protocol, client } = upgrade;
    if response.headers().get(UPGRADE).and_then(UpgradeProtocol::from_header) != Some(protocol) {
        return Err(Refusal::bad_gateway("the upstream switched to another protocol than was asked for"));
    }
    let upstream = hyper::upgrade::on(&mut response);
    let (mut head, reply) = response.into_parts();
    tokio::spawn(async move {
        // All of these count the tunnel as open, for as long as it is.
        let (reply, _held) = (reply, held);
        let progress = Progress::starting();
        let why = tokio::select! {
            () = relay(client, upstream, protocol, &progress, pace.keep_alive) => return,
            () = stream.closer.closing.cancelled() => return,
            _ = progress.stands_still_for(pace.idle_timeout) => super::IDLE,
            () = reply.server().gone_silent() => "the upstream has gone silent",
        };
        stream.closer.close(why);
    });
    remove_hop_by_hop(&mut head.headers);
    head.headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    head.headers.insert(UPGRADE, HeaderValue::from_static(protocol.name()));
    Ok(Response::from_parts(head, Body::Empty))
}

async fn relay(
    client: OnUpgrade,
    upstream: OnUpgrade,
    protocol: UpgradeProtocol,
    progress: &Progress,
    keep_alive: Duration,
) {
    let Ok((client, upstream)) = tokio::try_join!(client, upstream) else { return };
    let (from_client, to_client) = tokio::io::split(TokioIo::new(client));
    let (from_upstream, to_upstream) = tokio::io::split(TokioIo::new(upstream));
    // A SPDY client sends pings of its own.
    let framing =
        if protocol == UpgradeProtocol::WebSocket { Framing::of_websocket() } else { Framing::Opaque };
    let mut upward = pin!(send_up(from_client, to_upstream, progress));
    let mut downward = pin!(send_down(from_upstream, to_client, progress, framing, keep_alive));
    tokio::select! {
        () = &mut downward => drop(timeout(CLIENT_LINGER, upward).await),
        () = &mut upward => tokio::select! {
            () = downward => {}
            _ = progress.stands_still_for(UPSTREAM_LINGER) => {}
        },
    }
}

/// Reads on even when the upstream takes no more: a client that is still sending when its command
/// exits must get the output all the same.
async fn send_up(client: impl AsyncRead + Unpin, mut upstream: impl AsyncWrite + Unpin, progress: &Progress) {
    let mut client = BufReader::with_capacity(BUFFER_BYTES, client);
    let mut is_open = true;
    while let Ok(chunk @ [_, ..]) = client.fill_buf().await {
        let length = chunk.len();
        is_open = is_open && write(&mut upstream, chunk).await;
        client.consume(length);
        progress.moved();
    }
    let _ = upstream.shutdown().await;
}

async fn send_down(
    upstream: impl AsyncRead + Unpin,
    mut client: impl AsyncWrite + Unpin,
    progress: &Progress,
    mut framing: Framing,
    keep_alive: Duration,
) {
    let mut upstream = BufReader::with_capacity(BUFFER_BYTES, upstream);
    loop {
        let chunk = match framing.filler().filter(|_| !keep_alive.is_zero()) {
            None => upstream.fill_buf().await,
            Some(filler) => match timeout(keep_alive, upstream.fill_buf()).await {
                Ok(chunk) => chunk,
                Err(_) if write(&mut client, &filler).await => continue,
                Err(_) => return,
            },
        };
        let Ok(chunk @ [_, ..]) = chunk else { break };
        let length = chunk.len();
        framing.advance(chunk);
        if !write(&mut client, chunk).await {
            return;
        }
        upstream.consume(length);
        progress.moved();
    }
    let _ = client.shutdown().await;
}

async fn write(sink: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> bool {
    sink.write_all(bytes).await.is_ok() && sink.flush().await.is_ok()
}
