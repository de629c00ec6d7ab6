//! The bodies of replies on their way to the client.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body as _, Frame, SizeHint};
use tokio::time::{Instant, Sleep};
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::Pace;
use crate::model::{Body, BoxError, Held, Record};
use crate::runtime::cut;
use crate::streams::{Framing, Progress, Stream};
use crate::upstream::Reply;

/// A reply this small costs less to hold than to watch.
const SMALL_BYTES: u64 = 16 << 10;
/// How long a stream that must end may take to reach the end of a message.
const CLOSING_GRACE: Duration = Duration::from_millis(500);

type Polled = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

/// A short request's reply. It is cut once it has not moved for `stall_limit`.
pub fn short(reply: Reply, held: Held, stall_limit: Duration) -> Body {
    let progress =
        reply.size_hint().upper().is_none_or(|length| length > SMALL_BYTES).then(Progress::starting);
    if let Some(progress) = progress.clone() {
        cut::when(async move { progress.stands_still_for(stall_limit).await });
    }
    Body::boxed(Relayed { reply, progress, streaming: None, _held: held })
}

/// A watch, a log or a proxied reply.
pub fn streaming(
    reply: Reply,
    framing: Framing,
    stream: Stream,
    held: Held,
    record: Arc<Record>,
    pace: Pace,
) -> Body {
    let progress = Progress::starting();
    let (watched, closing) = (progress.clone(), stream.closing.clone());
    cut::when(async move {
        let why = match closing.run_until_cancelled(watched.stands_still_for(pace.idle_timeout)).await {
            Some(false) => return false,
            Some(true) => super::IDLE,
            None => super::DRAINED,
        };
        let _ = record.closed_because.set(why);
        closing.cancel();
        tokio::time::sleep(CLOSING_GRACE).await;
        !watched.is_finished()
    });
    let keep_alive = (!pace.keep_alive.is_zero())
        .then(|| (Box::pin(tokio::time::sleep(pace.keep_alive)), pace.keep_alive));
    let streaming = Streaming {
        framing,
        closing: Box::pin(stream.closing.clone().cancelled_owned()),
        keep_alive,
        stream,
    };
    Body::boxed(Relayed {
        reply,
        progress: Some(progress),
        streaming: Some(Box::new(streaming)),
        _held: held,
    })
}

struct Relayed {
    reply: Reply,
    progress: Option<Progress>,
    streaming: Option<Box<Streaming>>,
    _held: Held,
}

struct Streaming {
    framing: Framing,
    stream: Stream,
    closing: Pin<Box<WaitForCancellationFutureOwned>>,
    keep_alive: Option<(Pin<Box<Sleep>>, Duration)>,
}

impl Streaming {
    /// A watch ends cleanly between events, so that its client resumes it rather than listing anew.
    /// Anything else is aborted, since a clean end would pass for the whole of it.
    fn poll_end(&mut self, cx: &mut Context<'_>) -> Polled {
        if !self.stream.closing.is_cancelled() && self.closing.as_mut().poll(cx).is_pending() {
            return Poll::Pending;
        }
        match self.framing {
            Framing::Opaque => Poll::Ready(Some(Err("the gateway closed the stream".into()))),
            _ if self.framing.is_between_messages() => Poll::Ready(None),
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

    fn passed(&mut self, data: &[u8]) {
        self.framing.advance(data);
        if let Some((timer, interval)) = &mut self.keep_alive {
            timer.as_mut().reset(Instant::now() + *interval);
        }
    }
}

impl http_body::Body for Relayed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let this = self.get_mut();
        if let Some(end @ Poll::Ready(_)) = this.streaming.as_mut().map(|streaming| streaming.poll_end(cx)) {
            return end;
        }
        let polled = Pin::new(&mut this.reply).poll_frame(cx);
        match (&polled, &mut this.streaming) {
            (Poll::Pending, Some(streaming)) => return streaming.poll_filler(cx),
            (Poll::Ready(Some(Ok(frame))), Some(streaming)) => {
                streaming.passed(frame.data_ref().map_or(&[], |data| data))
            }
            _ => {}
        }
        if let (Poll::Ready(_), Some(progress)) = (&polled, &this.progress) {
            progress.moved();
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

impl Drop for Relayed {
    fn drop(&mut self) {
        if let Some(progress) = &self.progress {
            progress.finish();
        }
    }
}
