//! A recording's asciicast is read here piece by piece, since it can be larger than the memory.

use http_body_util::BodyExt;

use crate::base::model::error_chain;
use crate::base::model::explanation::GROUP;
use crate::base::model::recording::RECORDINGS;
use crate::commands::cli::Failure;
use crate::commands::cli::remote::{LONG_TIMEOUT, Remote, path_of};

const MAX_LINE_BYTES: usize = 64 << 20;

/// Gives whole lines to `take` as they arrive, several at a time. Only silence is timed, not the whole.
pub async fn read(
    remote: &Remote,
    name: &str,
    mut take: impl FnMut(&str) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let broken = |why: &str| {
        Failure::from(format!("the recording broke off ({why}); `propylon recordings verify` checks it"))
    };
    let target = path_of(GROUP, RECORDINGS, Some(name)) + "?format=asciicast";
    let mut body = remote.open(&target).await?;
    let mut held = Vec::new();
    loop {
        let frame = match tokio::time::timeout(LONG_TIMEOUT, body.frame()).await {
            Ok(Some(Ok(frame))) => frame,
            Ok(Some(Err(error))) => return Err(broken(&error_chain(&*error))),
            Ok(None) if held.is_empty() => return Ok(()),
            Ok(None) => return Err(broken("its last line is not whole")),
            Err(_) => return Err(broken("the gateway stopped sending it")),
        };
        let Ok(piece) = frame.into_data() else { continue };
        let (whole, rest) = piece.split_at(memchr::memrchr(b'\n', &piece).map_or(0, |end| end + 1));
        if !whole.is_empty() {
            held.extend_from_slice(whole);
            take(&String::from_utf8_lossy(&held))?;
            held.clear();
        }
        held.extend_from_slice(rest);
        if held.len() > MAX_LINE_BYTES {
            return Err(broken("a line is too long"));
        }
    }
}
