//! A reply's body is relayed to the client here, and cut if it stalls or its stream must end.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tokio::time::{Instant, Sleep};
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::IdleTimers;
use crate::base::model::{Body, BoxError, Held};
use crate::base::runtime::cut;
use crate::cluster::upstream::Reply;
use crate::gateway::streams::{CLOSING_GRACE, Framing, Progress, Stream};

pub type Polled = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

/// Relays a short request's reply, and cuts it once it has not moved for `stall_limit`.
pub fn short(mut reply: Reply, held: Held, stall_limit: Duration) -> Body {
    // A whole reply holds nothing that a stalled client could keep from others.
    if held.is_empty()
        && let Some(whole) = reply.take_whole()
    {
        return Body::Full(whole);
    }
    let progress = Progress::starting();
    let watched = progress.clone();
    cut::when(async move { watched.stands_still_for(stall_limit).await });
    Body::boxed(Relayed { reply, progress, streaming: None, _held: held })
}

/// Relays a watch, a log or a proxied reply until its stream is closed or has been idle too long.
pub fn streaming(
    reply: impl Source,
    framing: Framing,
    stream: Stream,
    held: Held,
    timers: IdleTimers,
) -> Body {
    let progress = Progress::starting();
    let (watched, closer) = (progress.clone(), stream.closer.clone());
    cut::when(async move {
        match closer.closing.run_until_cancelled(watched.stands_still_for(timers.idle_timeout)).await {
            Some(false) => return false,
            Some(true) => closer.close(super::IDLE),
            None => {}
        }
        tokio::time::sleep(CLOSING_GRACE).await;
        !watched.is_finished()
    });
    let keep_alive = (!timers.keep_alive.is_zero())
        .then(|| (Box::pin(tokio::time::sleep(timers.keep_alive)), timers.keep_alive));
    let streaming = Streaming {
        framing,
        closing: Box::pin(stream.closer.closing.clone().cancelled_owned()),
        keep_alive,
        stream,
        has_said_why: false,
    };
    Body::boxed(Relayed { reply, progress, streaming: Some(Box::new(streaming)), _held: held })
}

/// A source is the upstream's reply, or one of our own.
pub trait Source: http_body::Body<Data = Bytes, Error = BoxError> + Unpin + Send + Sync + 'static {
    /// Says whether the last frame held only whole events, so that it need not be read a second time.
    fn gave_whole_events(&self) -> bool {
        false
    }
}

impl Source for Reply {}
impl Source for Body {}

struct Relayed<B> {
    reply: B,
    progress: Progress,
    streaming: Option<Box<Streaming>>,
    _held: Held,
}

struct Streaming {
    framing: Framing,
    stream: Stream,
    has_said_why: bool,
    closing: Pin<Box<WaitForCancellationFutureOwned>>,
    keep_alive: Option<(Pin<Box<Sleep>>, Duration)>,
}

impl Streaming {
    /// A watch ends cleanly between events, so that its client resumes it rather than listing anew. A revoked
    /// one first gets the reason as an event. Anything else is aborted, since a clean end would pass for the
    /// whole of it.
    fn poll_end(&mut self, cx: &mut Context<'_>) -> Polled {
        if !self.stream.closer.closing.is_cancelled() && self.closing.as_mut().poll(cx).is_pending() {
            return Poll::Pending;
        }
        match self.framing {
            Framing::Opaque => Poll::Ready(Some(Err("the gateway closed the stream".into()))),
            _ if self.framing.is_between_messages() => {
                let refusal =
                    self.stream.closer.refusal().filter(|_| !std::mem::replace(&mut self.has_said_why, true));
                let event = refusal.and_then(|refusal| self.framing.close_message(refusal));
                Poll::Ready(event.map(Frame::data).map(Ok))
            }
            _ => Poll::Pending,
        }
    }

    fn poll_filler(&mut self, cx: &mut Context<'_>) -> Polled {
        if let Some((timer, interval)) = &mut self.keep_alive {
            while timer.as_mut().poll(cx).is_ready() {
                timer.as_mut().reset(Instant::now() + *interval);
                if let Some(filler) = self.framing.filler() {
                    return Poll::Ready(Some(Ok(Frame::data(filler))));
                }
            }
        }
        Poll::Pending
    }

    /// A stream that is ending gets the rest of its message, and none of the next.
    fn pass(&mut self, data: &mut Bytes, is_whole: bool) {
        if self.stream.closer.closing.is_cancelled() && !self.framing.is_between_messages() {
            let length = self.framing.advance_to_boundary(data);
            return data.truncate(length);
        }
        if !is_whole {
            self.framing.advance(data);
        }
        if let Some((timer, interval)) = &mut self.keep_alive {
            timer.as_mut().reset(Instant::now() + *interval);
        }
    }
}

impl<B: Source> http_body::Body for Relayed<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let this = self.get_mut();
        if let Some(end @ Poll::Ready(_)) = this.streaming.as_mut().map(|streaming| streaming.poll_end(cx)) {
            return end;
        }
        let mut polled = Pin::new(&mut this.reply).poll_frame(cx);
        match (&mut polled, &mut this.streaming) {
            (Poll::Pending, Some(streaming)) => return streaming.poll_filler(cx),
            (Poll::Ready(Some(Ok(frame))), Some(streaming)) => {
                frame
                    .data_mut()
                    .into_iter()
                    .for_each(|data| streaming.pass(data, this.reply.gave_whole_events()));
            }
            _ => {}
        }
        if polled.is_ready() {
            this.progress.moved();
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.reply.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.reply.size_hint()
    }
}

impl<B> Drop for Relayed<B> {
    fn drop(&mut self) {
        self.progress.finish();
    }
}
