//! A query walks through the objects that may hold its events, in bounded memory, and shows each event in its
//! [`Scope`] to a [`Collector`]. Events come in no exact order, and may come twice.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flate2::bufread::MultiGzDecoder;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use memchr::memmem::Finder;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::EventsError;
use super::event::{Event, first_of};
use super::layout::{self, Kind, Object};
use super::part::Index;
use crate::gateway::archive::Archive;

/// S3 takes tens of milliseconds to answer, and a busy day has hundreds of parts.
const CONCURRENT_READS: usize = 48;
const CONCURRENT_SCANS: usize = 2;
/// The objects that a query has fetched and not yet scanned share this much memory.
const FETCHED_BYTES: u32 = 16 << 20;
/// A part below this size is read whole, which saves the request for its index.
const SMALL_PART_BYTES: u64 = 32 << 10;
/// The gateway writes nothing near these sizes.
const MAX_OBJECT_BYTES: u64 = 64 << 20;
const MAX_INFLATED_BYTES: u64 = 256 << 20;
const MAX_LINE_BYTES: u64 = 16 << 20;
const MAX_WARNINGS: usize = 10;
const MICROS: i64 = 1_000_000;

#[derive(Clone, Default)]
pub struct Scope {
    /// Only events that this user made, or that are about them, count.
    pub user: Option<String>,
    /// These are in Unix microseconds, and both are included.
    pub since: i64,
    pub until: i64,
    /// With `None`, every cluster counts.
    pub clusters: Option<Vec<String>>,
    /// An event that names no cluster is of this one.
    pub home: String,
    pub is_newest_first: bool,
}

impl Scope {
    /// Turns a time into a place, which grows in the order of the walk, or a place back into a time.
    pub(super) fn place(&self, time: i64) -> i64 {
        if self.is_newest_first { time.saturating_neg() } else { time }
    }

    /// Returns the earliest place in scope among these seconds, if any is in scope.
    fn entry(&self, first: i64, last: i64) -> Option<i64> {
        let (from, to) = (self.since.max(first * MICROS), self.until.min((last + 1) * MICROS - 1));
        (from <= to).then(|| self.place(from).min(self.place(to)))
    }
}

pub trait Collector: Default + Send + 'static {
    /// Says whether an event at this place, or after it, could still matter.
    fn wants(&self, place: i64) -> bool;

    fn collect(&mut self, place: i64, cluster: &str, event: &Event<'_>);
}

pub struct Walked<C> {
    pub collector: C,
    /// If time ran out, only the events before this place are sure to have been seen.
    pub stopped_at: Option<i64>,
    pub warnings: Vec<String>,
    /// The archive has events, in or out of the scope.
    pub is_archived: bool,
}

struct Walk<C> {
    archive: Arc<Archive>,
    scope: Scope,
    deadline: Instant,
    collector: Mutex<C>,
    warnings: Mutex<Vec<String>>,
    fetched: Semaphore,
    scans: Semaphore,
}

pub async fn walk<C: Collector>(
    archive: &Arc<Archive>,
    scope: Scope,
    patience: Duration,
    collector: C,
) -> Result<Walked<C>, EventsError> {
    let mut days = archive.days("events").await?;
    days.sort_by_key(|(_, day)| scope.place(*day.start()));
    let walk = Arc::new(Walk {
        archive: archive.clone(),
        scope,
        deadline: Instant::now() + patience,
        collector: Mutex::new(collector),
        warnings: Mutex::default(),
        fetched: Semaphore::new(FETCHED_BYTES as usize),
        scans: Semaphore::new(CONCURRENT_SCANS),
    });
    let mut stopped_at = None;
    for (_, day) in &days {
        if stopped_at.is_none() && walk.wants(*day.start(), *day.end()) {
            stopped_at = walk.read_day(*day.start()).await?;
        }
    }
    let collector = std::mem::take(&mut *walk.collector.lock());
    let warnings = std::mem::take(&mut *walk.warnings.lock());
    Ok(Walked { collector, stopped_at, warnings, is_archived: !days.is_empty() })
}

impl<C: Collector> Walk<C> {
    fn wants(&self, first: i64, last: i64) -> bool {
        self.scope.entry(first, last).is_some_and(|place| self.collector.lock().wants(place))
    }

    /// Returns the place at which time ran out, if it did.
    async fn read_day(self: &Arc<Self>, day: i64) -> Result<Option<i64>, EventsError> {
        let objects = layout::objects(&self.archive, day).await?;
        let listed: BTreeSet<String> = objects.iter().map(|object| object.name.clone()).collect();
        let (stopped_at, were_all_found) = self.read_all(objects, true).await?;
        if !were_all_found {
            // A batch is deleted only once its part is written, and parts stay.
            let mut parts = layout::parts(&self.archive, day).await?;
            parts.retain(|part| !listed.contains(&part.name));
            self.read_all(parts, false).await?;
        }
        Ok(stopped_at)
    }

    async fn read_all(
        self: &Arc<Self>,
        objects: Vec<Object>,
        may_stop: bool,
    ) -> Result<(Option<i64>, bool), EventsError> {
        let scope = &self.scope;
        let mut waiting: VecDeque<(i64, Object)> = objects
            .into_iter()
            .filter_map(|object| Some((scope.entry(object.first, object.last)?, object)))
            .collect();
        waiting.make_contiguous().sort_by_key(|(place, _)| *place);
        let start = scope.place(scope.since).min(scope.place(scope.until));
        let (mut reading, mut stopped_at, mut were_all_found) = (FuturesUnordered::new(), None, true);
        while let Some((place, object)) = waiting.pop_front() {
            if !self.wants(object.first, object.last) {
                break;
            }
            // A walk that stopped at its start would be taken up there for ever.
            if may_stop && place > start && Instant::now() >= self.deadline {
                stopped_at = Some(place);
                break;
            }
            reading.push(self.read(object));
            if reading.len() >= CONCURRENT_READS {
                were_all_found &= reading.next().await.unwrap_or(Ok(true))?;
            }
        }
        while let Some(was_found) = reading.next().await {
            were_all_found &= was_found?;
        }
        Ok((stopped_at, were_all_found))
    }

    /// Returns `false` if the object is gone.
    async fn read(self: &Arc<Self>, object: Object) -> Result<bool, EventsError> {
        let path = object.path();
        if object.size > MAX_OBJECT_BYTES {
            self.warn(&path, "it is too large");
            return Ok(true);
        }
        let ranges = self.ranges(&object).await?;
        let span = match ranges.as_deref() {
            Some([]) => return Ok(true),
            Some([first, .., last]) => Some(first.start..last.end),
            Some([only]) => Some(only.clone()),
            None => None,
        };
        let (offset, size) =
            span.as_ref().map_or((0, object.size), |span| (span.start, span.end - span.start));
        let _room = self.fetched.acquire_many(size.min(FETCHED_BYTES.into()) as u32).await;
        // The objects before this one may have filled the page by now.
        if !self.wants(object.first, object.last) {
            return Ok(true);
        }
        let Some(bytes) = self.archive.get(&path, span).await? else { return Ok(false) };
        let _turn = self.scans.acquire().await;
        if !self.wants(object.first, object.last) {
            return Ok(true);
        }
        let walk = Arc::clone(self);
        let scan = move || {
            let scanned = match ranges {
                None => walk.scan(&bytes),
                Some(ranges) => ranges.iter().try_for_each(|range| {
                    let member = bytes.get((range.start - offset) as usize..(range.end - offset) as usize);
                    walk.scan(member.ok_or(io::ErrorKind::UnexpectedEof)?)
                }),
            };
            if let Err(error) = scanned {
                walk.warn(&path, &error.to_string());
            }
        };
        spawn_blocking(scan).await?;
        Ok(true)
    }

    /// Returns the pieces of the object to read, or `None` for all of it. No event depends on an index.
    async fn ranges(&self, object: &Object) -> Result<Option<Vec<Range<u64>>>, EventsError> {
        let is_indexed = object.kind == Kind::Part && object.size >= SMALL_PART_BYTES;
        let (Some(user), true) = (&self.scope.user, is_indexed) else { return Ok(None) };
        let Some(index) = self.archive.get(&object.index_path(), None).await? else { return Ok(None) };
        let index = serde_json::from_slice::<Index>(&index).ok();
        Ok(index.and_then(|index| index.ranges(user, object.size)))
    }

    fn scan(&self, compressed: &[u8]) -> io::Result<()> {
        // Searching for the name as JSON spells it is much cheaper than parsing.
        let name = self.scope.user.as_ref().map(serde_json::to_vec).transpose()?.unwrap_or_default();
        let name = Finder::new(&name);
        let mut text =
            BufReader::with_capacity(64 << 10, MultiGzDecoder::new(compressed).take(MAX_INFLATED_BYTES));
        let (mut line, mut is_sound) = (Vec::new(), true);
        while text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
            if name.find(&line).is_some() {
                match Event::parse(&line) {
                    Some(event) => self.offer(&event),
                    None => is_sound = false,
                }
            }
            line.clear();
        }
        if is_sound && text.get_ref().limit() > 0 {
            Ok(())
        } else {
            Err(io::Error::other("it holds something other than audit events"))
        }
    }

    fn offer(&self, event: &Event<'_>) {
        let scope = &self.scope;
        let (time, cluster) =
            (event.time().as_microsecond(), first_of(&event.annotations.cluster, &scope.home));
        if (scope.since..=scope.until).contains(&time)
            && scope.user.as_deref().is_none_or(|user| user == event.actor() || user == event.subject())
            && scope.clusters.as_ref().is_none_or(|names| names.iter().any(|name| name == cluster))
            && event.stands_for_request()
        {
            self.collector.lock().collect(scope.place(time), cluster, event);
        }
    }

    fn warn(&self, path: &str, cause: &str) {
        let mut warnings = self.warnings.lock();
        if warnings.len() < MAX_WARNINGS {
            warnings.push(format!("events may be missing, since the archive's {path} is damaged: {cause}"));
        }
    }
}
