//! A [`Reader`] gives a recording's segments in order, and checks the chain of hashes as it goes. Playing,
//! searching and verifying all read through it, so none of them can take a damaged recording for whole.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;

use super::entries::Recording;
use super::format::{Seal, chained};
use super::segments::{self, Object};
use crate::base::model::recording::Phase;
use crate::gateway::archive::{Archive, ArchiveError};

/// A listing that runs beside a join can miss both the parts and the whole. A segment is missing only if this
/// many in a row lack it.
const LISTINGS: u8 = 3;

/// An event is its seconds since the start, its code and its text.
pub type Event = (f64, char, String);

pub enum Piece {
    /// These are whole lines, an event each.
    Events(Bytes),
    Damage(String),
}

pub struct Reader {
    archive: Arc<Archive>,
    pub recording: Recording,
    /// This is the first damage that was found.
    pub problem: Option<String>,
    /// These are still to be read. With `None` they must be listed.
    objects: Option<VecDeque<Object>>,
    /// This counts the listings since an object was last read.
    listings: u8,
    ready: VecDeque<Piece>,
    next: u32,
    /// The next segment's hash follows from this one, which is unknown after a gap.
    previous: Option<String>,
    /// The chain is whole for this many segments, and up to this hash.
    good: (u32, String),
    is_done: bool,
}

impl Reader {
    pub fn new(archive: Arc<Archive>, recording: Recording) -> Self {
        Self {
            archive,
            problem: recording.is_unreadable.then(|| recording.status.message.clone()),
            objects: None,
            listings: 0,
            ready: VecDeque::new(),
            next: 1,
            previous: Some(recording.first_hash.clone()),
            good: (0, recording.first_hash.clone()),
            is_done: recording.is_unreadable,
            recording,
        }
    }

    pub async fn piece(&mut self) -> Result<Option<Piece>, ArchiveError> {
        while self.ready.is_empty() && !self.is_done {
            self.advance().await?;
        }
        Ok(self.ready.pop_front())
    }

    /// Returns the number of the last segment, if the recording is finished.
    fn end(&self) -> Option<u32> {
        self.recording.stored_status.as_ref().map(|_| self.recording.status.segments)
    }

    async fn advance(&mut self) -> Result<(), ArchiveError> {
        let mut objects = match self.objects.take() {
            Some(objects) => objects,
            None => {
                self.listings += 1;
                VecDeque::from(segments::objects(&self.archive, &self.recording.name, self.next).await?)
            }
        };
        let (first, may_list) = (objects.front().map(|object| object.first), self.listings < LISTINGS);
        let is_due = self.end().is_some_and(|end| self.next <= end);
        if first.map_or(is_due, |first| first > self.next) {
            if may_list && self.problem.is_none() {
                return Ok(());
            }
            if is_due || self.end().is_none() {
                self.damage(format!("segment {} is missing", self.next));
                self.previous = None;
            }
            self.next = first.unwrap_or(self.next);
        }
        if first.is_none() {
            self.finish();
            return Ok(());
        }
        for bytes in segments::fetch(&self.archive, &self.recording.name, objects.make_contiguous()).await? {
            let Some(object) = objects.front().copied().filter(|it| it.first <= self.next) else { break };
            objects.pop_front();
            match bytes {
                Some(bytes) => self.split(object, &bytes),
                None if self.listings < LISTINGS => return Ok(()),
                None => break,
            }
        }
        self.objects = Some(objects);
        Ok(())
    }

    fn split(&mut self, object: Object, bytes: &Bytes) {
        let (mut number, mut start, mut at) = (object.first, 0, 0);
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            if line.starts_with(b"{") && number <= object.last {
                if number >= self.next {
                    self.check(number, bytes.slice(start..at), line);
                }
                (number, start) = (number + 1, at + line.len());
            }
            at += line.len();
        }
        if number <= object.last {
            self.damage(format!("segment {number} is missing or incomplete"));
            self.previous = None;
        } else if start < bytes.len() {
            self.damage(format!("segment {} has something added after it", object.last));
        }
        (self.next, self.listings) = (object.last + 1, 0);
    }

    fn check(&mut self, number: u32, events: Bytes, seal: &[u8]) {
        if self.end().is_some_and(|end| number > end) {
            return self.damage(format!("segment {number} comes after the recording's end"));
        }
        let seal = seal.strip_suffix(b"\n").and_then(|seal| serde_json::from_slice::<Seal>(seal).ok());
        let hash = seal.filter(|seal| seal.segment == number).map(|seal| seal.sha256);
        let expected = self.previous.as_ref().map(|previous| chained(previous, &events));
        if hash.is_none() || (expected.is_some() && expected != hash) {
            let what = if number == 1 { "it, the recording's name or its spec" } else { "it" };
            self.damage(format!("segment {number} does not match its hash: {what} has been changed"));
        }
        let events = match &hash {
            Some(hash) if self.problem.is_none() => {
                self.good = (number, hash.clone());
                events
            }
            // One line that is no event would keep a player from showing the rest.
            _ => {
                let lines = events.split_inclusive(|byte| *byte == b'\n');
                let whole = lines.filter(|line| serde_json::from_slice::<Event>(line).is_ok());
                Bytes::from(whole.collect::<Vec<&[u8]>>().concat())
            }
        };
        self.previous = hash;
        self.ready.push_back(Piece::Events(events));
    }

    fn finish(&mut self) {
        self.is_done = true;
        let Some(previous) = &self.previous else { return };
        let expected = self.recording.stored_status.as_ref().map(|it| chained(previous, it.as_bytes()));
        if expected != self.recording.sha256 {
            self.damage(
                "the entry does not match its hash: it, or what it follows, has been changed".to_owned(),
            );
        } else if let Some(hash) = expected.filter(|_| self.problem.is_none()) {
            self.good.1 = hash;
        }
    }

    fn damage(&mut self, problem: String) {
        self.problem.get_or_insert_with(|| problem.clone());
        self.ready.push_back(Piece::Damage(problem));
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub name: String,
    pub is_intact: bool,
    pub phase: Phase,
    /// The chain is whole for this many segments, and up to `sha256`.
    pub segments: u32,
    pub sha256: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

pub async fn verify(archive: Arc<Archive>, recording: Recording) -> Result<Verification, ArchiveError> {
    let mut reader = Reader::new(archive, recording);
    while reader.problem.is_none() && reader.piece().await?.is_some() {}
    let Reader { recording, problem, good: (segments, sha256), .. } = reader;
    let (name, phase) = (recording.name, recording.status.phase);
    Ok(Verification { name, is_intact: problem.is_none(), phase, segments, sha256, problem })
}
