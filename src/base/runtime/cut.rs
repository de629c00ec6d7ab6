//! Cutting ends a reply whose client has stopped reading.
//!
//! hyper does not poll a body that it has no room to send, so the body cannot end itself. The only
//! way out is to drop the task that serves it: an HTTP/2 stream's, or an HTTP/1.1 connection's.

use std::cell::Cell;
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

tokio::task_local! {
    static CONDITION: Cell<Option<BoxFuture<'static, bool>>>;
}

/// Drops the current task if `condition` gives `true`. It replaces the task's previous condition.
pub fn when(condition: impl Future<Output = bool> + Send + 'static) {
    // Outside a client's task there is nothing to cut.
    let _ = CONDITION.try_with(|slot| slot.set(Some(Box::pin(condition))));
}

/// Moves the current task's condition to `task`, which is to take over its reply.
pub fn handed_to<F: Future>(task: F) -> impl Future<Output = Option<F::Output>> {
    CONDITION.scope(Cell::new(CONDITION.try_with(Cell::take).ok().flatten()), Cuttable { task })
}

pub fn cuttable<F: Future>(task: F) -> impl Future<Output = Option<F::Output>> {
    CONDITION.scope(Cell::new(None), Cuttable { task })
}

pin_project_lite::pin_project! {
    struct Cuttable<F> {
        #[pin]
        task: F,
    }
}

impl<F: Future> Future for Cuttable<F> {
    type Output = Option<F::Output>;

    fn poll(self: std::pin::Pin<&mut Self>, cx: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        if let Poll::Ready(output) = self.project().task.poll(cx) {
            return Poll::Ready(Some(output));
        }
        if let Some(mut condition) = CONDITION.with(Cell::take) {
            match condition.poll_unpin(cx) {
                Poll::Ready(true) => return Poll::Ready(None),
                Poll::Ready(false) => {}
                Poll::Pending => CONDITION.with(|slot| slot.set(Some(condition))),
            }
        }
        Poll::Pending
    }
}
