//! HTTP bodies that a test writes and reads piece by piece.

use std::io;

use bytes::Bytes;
use http_body::Frame;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use tokio::sync::mpsc;

use super::wait::finish;

pub type Body = BoxBody<Bytes, io::Error>;

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(io::Error::other).boxed()
}

/// The writing end of a body. Dropping it ends the body cleanly.
pub struct Feed(mpsc::UnboundedSender<io::Result<Frame<Bytes>>>);

impl Feed {
    pub fn new() -> (Self, Body) {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let frames = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
        (Self(sender), StreamBody::new(frames).boxed())
    }

    #[track_caller]
    pub fn send(&self, text: &str) {
        self.send_bytes(text.into());
    }

    #[track_caller]
    pub fn send_bytes(&self, bytes: Vec<u8>) {
        self.0.send(Ok(Frame::data(bytes.into()))).expect("the reader has gone");
    }

    /// As `send`, to a reader that may have gone.
    pub fn offer(&self, text: &str) {
        let _ = self.0.send(Ok(Frame::data(text.to_owned().into())));
    }

    pub fn break_off(self) {
        self.0.send(Err(io::Error::other("broken on purpose"))).unwrap();
    }

    pub fn is_abandoned(&self) -> bool {
        self.0.is_closed()
    }
}

/// The reading end of a body.
pub struct Pieces(pub(super) Incoming);

impl Pieces {
    /// Waits for exactly this text, without needing anything to follow it.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        let mut found = Vec::new();
        while found.len() < text.len() {
            found.extend(self.piece());
        }
        assert_eq!(String::from_utf8_lossy(&found), text);
    }

    /// Waits for a piece that ends a line.
    pub fn line(&mut self) -> String {
        let mut found = Vec::new();
        while !found.ends_with(b"\n") {
            found.extend(self.piece());
        }
        String::from_utf8(found).unwrap()
    }

    #[track_caller]
    pub fn piece(&mut self) -> Bytes {
        let frame = finish("more of the body", self.0.frame()).expect("the body ended");
        frame.unwrap().into_data().unwrap_or_default()
    }

    #[track_caller]
    pub fn rest(self) -> hyper::Result<Vec<u8>> {
        finish("the end of the body", self.0.collect()).map(|all| all.to_bytes().into())
    }
}
