//! A recording is stored as an entry and numbered segments, which one chain of hashes ties together.
//!
//! A segment is lines of asciicast events, and then a [`Seal`]. The chain starts from the recording's name and
//! `spec`, takes in each segment's events, and ends with `status`. Hashes cover the bytes as they are stored.

use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::base::model::hex;

/// Each writer renews an empty object of its own in this folder, for as long as it has a recording open.
pub const WRITERS: &str = "writers";
pub const HEARTBEAT: Duration = Duration::from_secs(2);
pub const ENTRIES: &str = "recordings";
pub const SEGMENTS: &str = "segments";

/// An entry is written before its shell starts, and again, with the last two fields, when all else is stored.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub spec: Box<RawValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

/// This is the last line of a segment. It is an object, whereas an event is an array.
#[derive(Serialize, Deserialize)]
pub struct Seal {
    /// Segments count from 1.
    pub segment: u32,
    pub sha256: String,
}

/// A name starts with the time, so names sort in time order and tell which day's folder to look in.
pub fn new_name(started: Timestamp) -> String {
    let random = uuid::Uuid::new_v4().simple().to_string();
    format!("{}-{random:.12}", started.strftime("%Y%m%d-%H%M%S"))
}

/// Returns the second in which a recording started, or `None` if `name` is no recording's.
pub fn started(name: &str) -> Option<Timestamp> {
    let (time, random) = name.rsplit_once('-')?;
    let is_well_formed =
        time.len() == 15 && random.len() == 12 && random.bytes().all(|it| it.is_ascii_hexdigit());
    let time = jiff::civil::DateTime::strptime("%Y%m%d-%H%M%S", time).ok().filter(|_| is_well_formed)?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()
}

fn day(name: &str) -> String {
    started(name).unwrap_or_default().strftime("day=%Y-%m-%d").to_string()
}

pub fn entry_path(name: &str) -> String {
    format!("{ENTRIES}/{}/{name}.json", day(name))
}

pub fn segments_folder(name: &str) -> String {
    format!("{SEGMENTS}/{}/{name}", day(name))
}

/// An object holds the segments from `first` to `last`. Those of a finished recording are joined.
pub fn segments_path(name: &str, first: u32, last: u32) -> String {
    format!("{}/{first:08}-{last:08}.jsonl", segments_folder(name))
}

/// Returns the chain's next hash, in hex. The first one follows from the recording's name.
pub fn chained(previous: &str, bytes: &[u8]) -> String {
    let mut context = Context::new(&SHA256);
    context.update(previous.as_bytes());
    context.update(bytes);
    hex(context.finish().as_ref())
}
