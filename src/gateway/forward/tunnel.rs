//! A tunnel relays bytes between a client and the upstream, once the upstream has switched protocols.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{FusedFuture, OptionFuture, try_join};
use http::header::{ACCEPT, CONNECTION, UPGRADE};
use http::{HeaderValue, Response, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::{Forwarder, IdleTimers};
use crate::base::model::headers::{list_items, remove_hop_by_hop};
use crate::base::model::{Body, Call, Outcome, Refusal, Upgrade, UpgradeProtocol};
use crate::cluster::upstream::Reply;
use crate::gateway::recording::Session;
use crate::gateway::streams::{CLOSING_GRACE, Closer, Framing, Progress, Stream};

/// This is four TLS records, which is all that rustls takes at once.
const BUFFER_BYTES: usize = 64 << 10;
/// A client may go on this long after the upstream has finished. Closing a socket that still receives resets
/// it, which would take the last bytes from a slow reader.
const CLIENT_LINGER: Duration = Duration::from_secs(600);
/// The upstream may stay silent this long after the client has finished.
const UPSTREAM_LINGER: Duration = Duration::from_secs(30);

impl Forwarder {
    /// Any request can ask for an upgrade. Until it gets one, it is held to the limits of its own kind.
    pub(super) async fn forward_tunnel(&self, mut call: Call, recording: &mut Option<Session>) -> Outcome {
        let (stream, is_long_running) = (self.streams.open(&call)?, call.info.is_long_running());
        let response = self.send(&mut call, is_long_running.then_some(&stream.closer)).await?;
        match call.exchange.upgrade.take() {
            Some(upgrade) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                let timers = self.timers_for(call.exchange.http.version());
                open(upgrade, response, stream, call, timers, recording)
            }
            _ if is_long_running => Ok(self.relay_stream(call, response, stream)),
            _ => Ok(self.relay_short(call, response)),
        }
    }
}

/// Only the request tells whether a websocket carries a watch in JSON, since the reply does not say.
fn has_json_events(call: &Call) -> bool {
    let is_json = |accepted: &[u8]| accepted.starts_with(b"application/json") || accepted.starts_with(b"*/*");
    call.info.verb == "watch" && list_items(call.exchange.http.headers(), ACCEPT).all(is_json)
}

/// Answers the client's request with the upstream's 101, and takes over its `recording`.
fn open(
    upgrade: Upgrade,
    mut response: Response<Reply>,
    stream: Stream,
    call: Call,
    timers: IdleTimers,
    recording: &mut Option<Session>,
) -> Outcome {
    let Upgrade { protocol, client } = upgrade;
    if response.headers().get(UPGRADE).and_then(UpgradeProtocol::from_header) != Some(protocol) {
        return Err(Refusal::bad_gateway("the upstream switched to another protocol than was asked for"));
    }
    if let Some(recording) = recording {
        recording.connect(protocol, response.headers(), &stream.closer)?;
    }
    let (upstream, recording) = (hyper::upgrade::on(&mut response), recording.take());
    let (mut head, reply) = response.into_parts();
    // A SPDY client sends pings of its own, and has no word for a refusal.
    let is_websocket = protocol == UpgradeProtocol::WebSocket;
    let framing = if is_websocket { Framing::of_websocket(has_json_events(&call)) } else { Framing::Opaque };
    let held = call.exchange.held;
    tokio::spawn(async move {
        // All of these count the tunnel as open, for as long as it is.
        let (reply, _held) = (reply, held);
        // This is dropped first, so that the last audit event can name the recording's hash.
        let recording = recording;
        let progress = Progress::starting();
        let shell = recording.as_ref().filter(|recording| recording.has_content());
        let tunnel =
            Tunnel { closer: &stream.closer, progress: &progress, shell, keep_alive: timers.keep_alive };
        let why = tokio::select! {
            () = tunnel.relay(client, upstream, framing) => return,
            _ = progress.stands_still_for(timers.idle_timeout) => super::IDLE,
            () = reply.server().gone_silent() => "the upstream has gone silent",
        };
        stream.closer.close(why);
    });
    remove_hop_by_hop(&mut head.headers);
    head.headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    head.headers.insert(UPGRADE, HeaderValue::from_static(protocol.name()));
    Ok(Response::from_parts(head, Body::Empty))
}

#[derive(Clone, Copy)]
struct Tunnel<'t> {
    closer: &'t Closer,
    progress: &'t Progress,
    /// Nothing passes before this has read it.
    shell: Option<&'t Session>,
    keep_alive: Duration,
}

impl Tunnel<'_> {
    async fn relay(self, client: OnUpgrade, upstream: OnUpgrade, framing: Framing) {
        let Self { closer, progress, shell, .. } = self;
        let switched = closer.closing.run_until_cancelled(try_join(client, upstream)).await;
        let Some(Ok((client, upstream))) = switched else { return };
        let (mut from_client, to_client) = tokio::io::split(TokioIo::new(client));
        let (from_upstream, to_upstream) = tokio::io::split(TokioIo::new(upstream));
        let can_say_why = shell.is_some() || !matches!(framing, Framing::Opaque);
        let mut downward = pin!(self.send_down(from_upstream, to_client, framing).fuse());
        let both_ways = async {
            let mut upward = pin!(self.send_up(&mut from_client, to_upstream));
            tokio::select! {
                () = &mut downward => drop(timeout(CLIENT_LINGER, upward).await),
                () = &mut upward => tokio::select! {
                    () = &mut downward => {}
                    _ = progress.stands_still_for(UPSTREAM_LINGER) => {}
                },
            }
        };
        tokio::select! {
            // Closing is polled first, so that not one more byte goes up.
            biased;
            () = closer.closing.cancelled() => {}
            () = both_ways => return,
        }
        if can_say_why && closer.refusal().is_some() {
            let close_message = async {
                if !downward.is_terminated() {
                    downward.await;
                }
                // Closing a socket that still receives would reset it, and lose the close message.
                tokio::io::copy(&mut from_client, &mut tokio::io::sink()).await
            };
            let _ = timeout(CLOSING_GRACE, close_message).await;
        }
    }

    /// Reads on even when the upstream takes no more: a client that is still sending when its command
    /// exits must get the output all the same.
    async fn send_up(self, client: impl AsyncRead + Unpin, mut upstream: impl AsyncWrite + Unpin) {
        let mut client = BufReader::with_capacity(BUFFER_BYTES, client);
        let mut is_open = true;
        while let Ok(chunk @ [_, ..]) = client.fill_buf().await {
            if let Some(shell) = self.shell {
                shell.room().await;
                if shell.read_client(chunk).is_none() || self.closer.closing.is_cancelled() {
                    return std::future::pending().await;
                }
            }
            let length = chunk.len();
            is_open = is_open && write(&mut upstream, chunk).await;
            client.consume(length);
            self.progress.moved();
        }
        let _ = upstream.shutdown().await;
    }

    /// Once the tunnel is revoked, it finishes the frame in progress and says why.
    async fn send_down(
        self,
        upstream: impl AsyncRead + Unpin,
        mut client: impl AsyncWrite + Unpin,
        mut framing: Framing,
    ) {
        let Self { closer, progress, shell, keep_alive } = self;
        let mut upstream = BufReader::with_capacity(BUFFER_BYTES, upstream);
        OptionFuture::from(shell.map(|shell| Box::pin(shell.until_notice_is_heard()))).await;
        loop {
            if let Some(close_message) = self.close_message(&framing) {
                write(&mut client, &close_message).await;
                break;
            }
            if let Some(notice) = shell.and_then(Session::notice)
                && !write(&mut client, &notice).await
            {
                return;
            }
            let is_closing = closer.closing.is_cancelled();
            let filler = framing.filler().filter(|_| !keep_alive.is_zero());
            let quiet = OptionFuture::from(filler.as_ref().map(|_| tokio::time::sleep(keep_alive)));
            let next = async {
                let chunk = upstream.fill_buf().await;
                OptionFuture::from(shell.filter(|_| !is_closing).map(Session::room)).await;
                chunk
            };
            let chunk = tokio::select! {
                biased;
                () = closer.closing.cancelled(), if !is_closing => continue,
                chunk = next => chunk,
                Some(()) = quiet => {
                    if !write(&mut client, &filler.unwrap_or_default()).await {
                        return;
                    }
                    continue;
                }
            };
            let Ok(mut chunk @ [_, ..]) = chunk else { break };
            if let Some(shell) = shell {
                let Some(length) = shell.read_upstream(chunk, is_closing) else {
                    write(&mut client, &self.close_message(&framing).unwrap_or_default()).await;
                    break;
                };
                chunk = &chunk[..length];
            }
            if is_closing {
                chunk = &chunk[..framing.advance_to_boundary(chunk)];
            } else {
                framing.advance(chunk);
            }
            let length = chunk.len();
            if !write(&mut client, chunk).await {
                return;
            }
            upstream.consume(length);
            progress.moved();
        }
        let _ = client.shutdown().await;
    }

    fn close_message(self, framing: &Framing) -> Option<Bytes> {
        let refusal = self.closer.refusal()?;
        framing.close_message(refusal).or_else(|| self.shell?.close_message(refusal).map(Bytes::from))
    }
}

async fn write(sink: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> bool {
    sink.write_all(bytes).await.is_ok() && sink.flush().await.is_ok()
}
