//! A [`Cast`] writes a recording as asciicast v2, with a marker wherever something is damaged or missing.

use std::sync::Arc;

use serde_json::json;

use super::entries::Recording;
use super::reader::{Event, Piece, Reader};
use crate::base::model::recording::Phase;
use crate::gateway::archive::{Archive, ArchiveError};

const CHUNK_BYTES: usize = 64 << 10;
/// The terminal's size is looked for in this many events.
const FIRST_EVENTS: usize = 100;

pub struct Cast {
    reader: Reader,
    /// A marker takes the time of the last event, since time must not run backwards.
    seconds: f64,
    has_begun: bool,
    has_ended: bool,
}

impl Cast {
    pub fn new(archive: Arc<Archive>, recording: Recording) -> Self {
        Self { reader: Reader::new(archive, recording), seconds: 0.0, has_begun: false, has_ended: false }
    }

    /// Returns the first damage that has been found so far.
    pub fn problem(&self) -> Option<&str> {
        self.reader.problem.as_deref()
    }

    /// Returns the next whole lines. The first chunk starts with the header.
    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>, ArchiveError> {
        let mut chunk = Vec::new();
        while chunk.len() < CHUNK_BYTES && !self.has_ended {
            match self.reader.piece().await? {
                Some(Piece::Events(lines)) => {
                    let last = events(&lines).next_back();
                    self.seconds = last.map_or(self.seconds, |(seconds, ..)| seconds);
                    chunk.extend_from_slice(&lines);
                }
                Some(Piece::Damage(problem)) => chunk.extend(self.marker("damaged", &problem)),
                None => {
                    self.has_ended = true;
                    let status = &self.reader.recording.status;
                    if status.phase == Phase::Cut {
                        chunk.extend(self.marker("cut", &status.message));
                    }
                }
            }
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            chunk = [self.header(&chunk), chunk].concat();
        }
        Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
    }

    fn marker(&self, state: &str, why: &str) -> Vec<u8> {
        let text = json!(format!("the recording is {state}: {why}"));
        format!("[{:.6},\"m\",{text}]\n", self.seconds).into_bytes()
    }

    fn header(&self, start: &[u8]) -> Vec<u8> {
        let mut resizes = events(start).take(FIRST_EVENTS).filter(|(_, code, _)| *code == 'r');
        let (width, height) = resizes.find_map(|(.., text)| size(&text)).unwrap_or((80, 24));
        let spec = &self.reader.recording.spec;
        let header = json!({
            "version": 2,
            "width": width,
            "height": height,
            "timestamp": spec.started.as_second(),
            "command": spec.command.join(" "),
            "title": format!("{} in {}/{}", spec.user, spec.namespace, spec.pod),
        });
        format!("{header}\n").into_bytes()
    }
}

/// Reads those of the lines that are events.
pub fn events(lines: &[u8]) -> impl DoubleEndedIterator<Item = Event> {
    lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Event>(line).ok())
}

/// Reads the columns and rows of a resize.
pub fn size(text: &str) -> Option<(u16, u16)> {
    let (columns, rows) = text.split_once('x')?;
    let (columns, rows): (u16, u16) = (columns.parse().ok()?, rows.parse().ok()?);
    (columns > 0 && rows > 0).then_some((columns, rows))
}
