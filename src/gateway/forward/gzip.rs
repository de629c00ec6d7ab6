//! A gzipped watch is inflated so that its events can be told apart, and is then deflated again. The API server
//! closes a gzip member at each flush and so do we, so an idle watch holds no compression state.

use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use flate2::write::GzEncoder;
use flate2::{Compression, Decompress, FlushDecompress, Status};
use http::Response;
use http::header::CONTENT_ENCODING;
use http_body::Frame;
use http_body_util::BodyExt;

use super::body::{Polled, Source};
use crate::base::model::{Body, BoxError};
use crate::cluster::upstream::Reply;

const MAX_FRAME_BYTES: usize = 32 << 10;
const WINDOW_BITS: u8 = 15;

/// This is a reply's body, without the gzip that it may have had.
pub struct Plain {
    pub reply: Reply,
    gzip: Option<Box<Inflation>>,
}

#[derive(Default)]
struct Inflation {
    input: Bytes,
    member: Option<Decompress>,
}

impl Plain {
    pub fn of(mut response: Response<Reply>) -> Response<Self> {
        let is_gzip = response.headers().get(CONTENT_ENCODING).is_some_and(|it| it == "gzip");
        if is_gzip {
            response.headers_mut().remove(CONTENT_ENCODING);
        }
        response.map(|reply| Self { reply, gzip: is_gzip.then(Box::default) })
    }

    pub fn was_gzip(&self) -> bool {
        self.gzip.is_some()
    }
}

impl Inflation {
    /// Returns nothing only once it needs more input.
    fn inflate(&mut self) -> Result<Vec<u8>, BoxError> {
        let mut output = Vec::new();
        while output.is_empty() && (self.member.is_some() || !self.input.is_empty()) {
            let member = self.member.get_or_insert_with(|| Decompress::new_gzip(WINDOW_BITS));
            let before = member.total_in();
            output.reserve(MAX_FRAME_BYTES);
            let status = member.decompress_vec(&self.input, &mut output, FlushDecompress::None)?;
            self.input.advance(usize::try_from(member.total_in() - before)?);
            match status {
                Status::StreamEnd => self.member = None,
                _ if self.input.is_empty() => break,
                _ => {}
            }
        }
        output.shrink_to_fit();
        Ok(output)
    }
}

impl Source for Plain {}

impl http_body::Body for Plain {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Self { reply, gzip } = self.get_mut();
        let Some(gzip) = gzip else { return Pin::new(reply).poll_frame(cx) };
        loop {
            let output = gzip.inflate()?;
            if !output.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(output.into()))));
            }
            // An empty slice would still keep the connection's buffer.
            gzip.input = Bytes::new();
            match ready!(Pin::new(&mut *reply).poll_frame(cx)?) {
                Some(frame) => gzip.input = frame.into_data().unwrap_or_default(),
                None => return Poll::Ready(gzip.member.take().map(|_| Err("the gzip stream is cut".into()))),
            }
        }
    }
}

pub fn deflated(mut response: Response<Body>) -> Response<Body> {
    let member = |data: Bytes| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        // Go holds the data of a member's final block back until the next member comes, so that block is empty.
        let flushed = encoder.write_all(&data).and_then(|()| encoder.flush());
        // Writing to a Vec cannot fail.
        Bytes::from(flushed.and_then(|()| encoder.finish()).unwrap_or_default())
    };
    response.headers_mut().insert(CONTENT_ENCODING, http::HeaderValue::from_static("gzip"));
    response.map(|body| Body::boxed(body.map_frame(move |frame| frame.map_data(member))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_member_has_all_its_data_before_its_final_block() {
        let member = deflated(Response::new(b"{}\n".to_vec().into())).into_body().read(100).await.unwrap();
        let flushed = memchr::memmem::find(&member, &[0, 0, 0xff, 0xff]).unwrap();
        let mut inflation = Inflation { input: member.slice(..flushed), member: None };
        assert_eq!(inflation.inflate().unwrap(), b"{}\n");
    }
}
