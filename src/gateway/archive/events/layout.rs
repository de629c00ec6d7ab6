//! An object's name tells which seconds it covers, so that a listing says what a query must read.
//!
//! ```text
//! events/day=2026-01-31/085512-085515-HASH.json.gz        a batch
//! events/day=2026-01-31/085001-085959-HASH-part.json.gz   a part
//! index/day=2026-01-31/085001-085959-HASH-part.json       its index
//! ```

use jiff::Timestamp;

use crate::base::model::{hex, sha256};
use crate::gateway::archive::objects::DAY_SECONDS;
use crate::gateway::archive::{Archive, ArchiveError};

const SUFFIX: &str = ".json.gz";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Batch,
    Part,
    /// Someone else put this file here. It is read whole, and never merged.
    Foreign,
}

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: Kind,
    pub name: String,
    /// These are the Unix seconds of its earliest and its latest event, which are of one day.
    pub first: i64,
    pub last: i64,
    pub size: u64,
}

impl Object {
    pub fn new(kind: Kind, first: i64, last: i64, content: &[u8]) -> Self {
        let hash = hex(&sha256(content)[..12]);
        let (from, to) = (formatted(first, "%H%M%S"), formatted(last, "%H%M%S"));
        let mark = if kind == Kind::Part { "-part" } else { "" };
        let name = format!("{from}-{to}-{hash}{mark}{SUFFIX}");
        Self { kind, name, first, last, size: content.len() as u64 }
    }

    fn listed(day: i64, name: String, size: u64) -> Self {
        let second = |clock: &str| {
            let digits = i64::from(clock.parse::<u32>().ok().filter(|_| clock.len() == 6)?);
            let second = digits / 10_000 * 3600 + digits / 100 % 100 * 60 + digits % 100;
            (second < DAY_SECONDS).then_some(day + second)
        };
        let pieces: Vec<_> = name.trim_end_matches(SUFFIX).split('-').collect();
        let is_hash = |hash: &str| hash.len() == 24 && hash.bytes().all(|it| it.is_ascii_hexdigit());
        let known = match pieces[..] {
            [from, to, hash] if is_hash(hash) => second(from).zip(second(to)).map(|span| (Kind::Batch, span)),
            [from, to, hash, "part"] if is_hash(hash) => {
                second(from).zip(second(to)).map(|span| (Kind::Part, span))
            }
            _ => None,
        };
        let (kind, (first, last)) = known.unwrap_or((Kind::Foreign, (day, day + DAY_SECONDS - 1)));
        Self { kind, name, first, last, size }
    }

    pub fn path(&self) -> String {
        format!("{}/{}", folder("events", self.first), self.name)
    }

    pub fn index_path(&self) -> String {
        format!("{}/{}", folder("index", self.first), self.name.trim_end_matches(".gz"))
    }
}

/// Says whether the gateway gives such a name to a batch or a part.
pub fn is_events_name(name: &str) -> bool {
    name.ends_with(SUFFIX) && Object::listed(0, name.to_owned(), 0).kind != Kind::Foreign
}

pub fn is_index_name(name: &str) -> bool {
    name.ends_with("-part.json") && is_events_name(&format!("{name}.gz"))
}

fn formatted(second: i64, format: &str) -> String {
    Timestamp::from_second(second).unwrap_or_default().strftime(format).to_string()
}

fn folder(top: &str, second: i64) -> String {
    format!("{top}/day={}", formatted(second, "%Y-%m-%d"))
}

/// Lists a day's objects so that every event that was stored before the call is in one of them.
pub async fn objects(archive: &Archive, day: i64) -> Result<Vec<Object>, ArchiveError> {
    // A listing during a merge may miss both a batch and its part. The next listing has that part.
    let mut objects = list(archive, day).await?;
    objects.retain(|object| object.kind != Kind::Part);
    objects.extend(parts(archive, day).await?);
    Ok(objects)
}

pub async fn parts(archive: &Archive, day: i64) -> Result<Vec<Object>, ArchiveError> {
    let mut objects = list(archive, day).await?;
    objects.retain(|object| object.kind == Kind::Part);
    Ok(objects)
}

async fn list(archive: &Archive, day: i64) -> Result<Vec<Object>, ArchiveError> {
    let listed = archive.list(&folder("events", day)).await?;
    let files = listed.into_iter().filter(|file| file.name.ends_with(SUFFIX));
    Ok(files.map(|file| Object::listed(day, file.name, file.size)).collect())
}
