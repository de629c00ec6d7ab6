//! Relays bytes between a client and the upstream, once the upstream has switched protocols.

use std::io;
use std::pin::pin;
use std::time::Duration;

use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, Response};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use crate::model::headers::remove_hop_by_hop;
use crate::model::{Body, Outcome, Refusal, Upgrade, UpgradeProtocol};
use crate::upstream::Reply;

/// One TLS record.
const BUFFER_BYTES: usize = 16 << 10;
/// How long one side may go on after the other has finished. Closing a socket that still receives
/// resets it, which would take the last bytes from a slow reader.
const LINGER: Duration = Duration::from_secs(30);

/// Answers the client's request with the upstream's 101.
pub fn open(upgrade: Upgrade, mut response: Response<Reply>) -> Outcome {
    if response.headers().get(UPGRADE).and_then(UpgradeProtocol::from_header) != Some(upgrade.protocol) {
        return Err(Refusal::bad_gateway("the upstream switched to another protocol than was asked for"));
    }
    let upstream = hyper::upgrade::on(&mut response);
    let (mut head, reply) = response.into_parts();
    tokio::spawn(async move {
        if let Err(error) = relay(upgrade.client, upstream).await {
            tracing::debug!(%error, "a tunnel broke");
        }
        // Until here the tunnel counts towards its server's load.
        drop(reply);
    });
    remove_hop_by_hop(&mut head.headers);
    head.headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    head.headers.insert(UPGRADE, HeaderValue::from_static(upgrade.protocol.name()));
    Ok(Response::from_parts(head, Body::Empty))
}

async fn relay(client: OnUpgrade, upstream: OnUpgrade) -> io::Result<()> {
    let (client, upstream) = tokio::try_join!(client, upstream).map_err(io::Error::other)?;
    let (from_client, to_client) = tokio::io::split(TokioIo::new(client));
    let (from_upstream, to_upstream) = tokio::io::split(TokioIo::new(upstream));
    let mut upward = pin!(pump(from_client, to_upstream, OnSinkFailure::Discard));
    let mut downward = pin!(pump(from_upstream, to_client, OnSinkFailure::Stop));
    tokio::select! {
        () = &mut downward => drop(timeout(LINGER, upward).await),
        () = &mut upward => drop(timeout(LINGER, downward).await),
    }
    Ok(())
}

#[derive(PartialEq)]
enum OnSinkFailure {
    Stop,
    /// Keep reading. A client that is still sending when the command exits must get its output.
    Discard,
}

/// Copies until `source` ends, cleanly or not, and passes that end on.
async fn pump(source: impl AsyncRead + Unpin, mut sink: impl AsyncWrite + Unpin, on_failure: OnSinkFailure) {
    let mut source = BufReader::with_capacity(BUFFER_BYTES, source);
    let mut is_open = true;
    while let Ok(chunk @ [_, ..]) = source.fill_buf().await {
        let length = chunk.len();
        is_open = is_open && sink.write_all(chunk).await.is_ok() && sink.flush().await.is_ok();
        if !is_open && on_failure == OnSinkFailure::Stop {
            return;
        }
        source.consume(length);
    }
    let _ = sink.shutdown().await;
}
