//! A part holds events in the order of their subjects, as a series of gzip members. To other tools it is one
//! gzip file, and its [`Index`] lets a query read only the members that have one user's events.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::ops::Range;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::event::Event;

/// Users with less than this share a member, which keeps the index small and the compression good.
const MEMBER_BYTES: usize = 64 << 10;

#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    /// The part holds every event of the batches with these names.
    pub replaces: Vec<String>,
    /// Each member has its first subject, its last subject, and the offset at which it ends.
    members: Vec<(String, String, u64)>,
    /// These users acted on the events of other subjects, in the members with these numbers.
    actors: BTreeMap<String, BTreeSet<usize>>,
}

struct Line<'t> {
    subject: String,
    /// This is `None` if the subject acted.
    actor: Option<String>,
    text: &'t [u8],
}

impl Index {
    /// Returns where the user's events may be, in order, or `None` if the index does not fit a part of `size`.
    pub fn ranges(&self, user: &str, size: u64) -> Option<Vec<Range<u64>>> {
        let (mut ranges, mut start) = (Vec::new(), 0);
        let acted = self.actors.get(user);
        for (number, (first, last, end)) in self.members.iter().enumerate() {
            if *end <= start {
                return None;
            }
            let is_subject = first.as_str() <= user && user <= last.as_str();
            if is_subject || acted.is_some_and(|numbers| numbers.contains(&number)) {
                ranges.push(start..*end);
            }
            start = *end;
        }
        (start == size).then_some(ranges)
    }

    fn add_member(&mut self, part: &mut Vec<u8>, lines: &[Line<'_>]) -> io::Result<()> {
        let (Some(first), Some(last)) = (lines.first(), lines.last()) else { return Ok(()) };
        let mut encoder = GzEncoder::new(&mut *part, Compression::new(2));
        for line in lines {
            encoder.write_all(line.text)?;
            if let Some(actor) = &line.actor {
                self.actors.entry(actor.clone()).or_default().insert(self.members.len());
            }
        }
        encoder.finish()?;
        self.members.push((first.subject.clone(), last.subject.clone(), part.len() as u64));
        Ok(())
    }
}

/// Builds a part from texts whose every line has its newline.
pub fn build(texts: &[Vec<u8>], replaces: Vec<String>) -> io::Result<(Vec<u8>, Index)> {
    let mut lines = Vec::new();
    for text in texts.iter().flat_map(|text| text.split_inclusive(|byte| *byte == b'\n')) {
        let event = Event::parse(text).unwrap_or_default();
        let actor = (event.actor() != event.subject()).then(|| event.actor().to_owned());
        lines.push(Line { subject: event.subject().to_owned(), actor, text });
    }
    lines.sort_by(|one, other| one.subject.cmp(&other.subject));

    let (mut part, mut index) = (Vec::new(), Index { replaces, ..Index::default() });
    let (mut start, mut end, mut size) = (0, 0, 0);
    for own in lines.chunk_by(|one, other| one.subject == other.subject) {
        let own_size: usize = own.iter().map(|line| line.text.len()).sum();
        if size + own_size > MEMBER_BYTES {
            index.add_member(&mut part, &lines[start..end])?;
            (start, size) = (end, 0);
        }
        end += own.len();
        size += own_size;
    }
    index.add_member(&mut part, &lines[start..])?;
    Ok((part, index))
}
