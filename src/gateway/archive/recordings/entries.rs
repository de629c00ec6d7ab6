//! Entries are read and listed here. One that was never finished is running for as long as its writer lives.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use jiff::Timestamp;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::format::{ENTRIES, Entry, HEARTBEAT, WRITERS, chained, entry_path, started};
use crate::base::model::recording::{Phase, Spec, Status};
use crate::gateway::archive::{Archive, ArchiveError};

/// A writer that has been silent for this long counts as dead.
pub const SILENCE: Duration = HEARTBEAT.saturating_mul(3);
pub const MAX_LISTED: usize = 5_000;
const MAX_LISTED_BYTES: usize = 16 << 20;
const MAX_CACHED_BYTES: u64 = 16 << 20;
const LIST_TIME: Duration = Duration::from_secs(20);
const CONCURRENT_READS: usize = 32;

#[derive(Clone, Default)]
pub struct Recording {
    pub name: String,
    pub spec: Spec,
    pub status: Status,
    pub sha256: Option<String>,
    /// The entry is not one that a gateway wrote, so nothing is known but the name.
    pub is_unreadable: bool,
    pub(super) first_hash: String,
    /// This is the status as the hash covers it. Only a finished recording has one.
    pub(super) stored_status: Option<String>,
    entry_bytes: usize,
}

impl Recording {
    /// Reads a recording as it stands now. `name` may be anything.
    pub async fn read(archive: &Archive, name: &str) -> Result<Option<Self>, ArchiveError> {
        let Some(mut recording) = Self::stored(archive, name).await? else { return Ok(None) };
        if recording.status.phase == Phase::Running {
            recording.settle(&Heartbeats::read(archive).await?);
        }
        Ok(Some(recording))
    }

    async fn stored(archive: &Archive, name: &str) -> Result<Option<Self>, ArchiveError> {
        let Some(second) = started(name) else { return Ok(None) };
        let unreadable = || Self {
            name: name.to_owned(),
            spec: Spec { started: second, ..Spec::default() },
            status: Status {
                phase: Phase::Cut,
                message: "the entry is damaged, and cannot be read".to_owned(),
                ..Status::default()
            },
            is_unreadable: true,
            ..Self::default()
        };
        let bytes = archive.get(&entry_path(name), None).await?;
        Ok(bytes.map(|bytes| Self::parse(name, &bytes).unwrap_or_else(|_| unreadable())))
    }

    fn parse(name: &str, bytes: &[u8]) -> serde_json::Result<Self> {
        let Entry { spec, status, sha256 } = serde_json::from_slice(bytes)?;
        let stored_status = status.map(|status| status.get().to_owned());
        Ok(Self {
            name: name.to_owned(),
            spec: serde_json::from_str(spec.get())?,
            status: serde_json::from_str(stored_status.as_deref().unwrap_or("{}"))?,
            sha256,
            is_unreadable: false,
            first_hash: chained(name, spec.get().as_bytes()),
            stored_status,
            entry_bytes: bytes.len(),
        })
    }

    fn settle(&mut self, heartbeats: &Heartbeats) {
        let alive = heartbeats.last(&self.spec.writer).max(self.spec.started);
        let is_silent = alive.checked_add(SILENCE).is_ok_and(|limit| limit < heartbeats.read_at);
        if self.status.phase == Phase::Running && is_silent {
            self.status.phase = Phase::Cut;
            self.status.message =
                "its gateway stopped, or lost the archive, before the shell ended".to_owned();
        }
    }
}

/// These tell when each writer was last heard of.
pub struct Heartbeats {
    writers: HashMap<String, Timestamp>,
    read_at: Timestamp,
}

impl Heartbeats {
    pub async fn read(archive: &Archive) -> Result<Self, ArchiveError> {
        let read_at = Timestamp::now();
        let writers = archive.list(WRITERS).await?.into_iter().map(|it| (it.name, it.modified)).collect();
        Ok(Self { writers, read_at })
    }

    pub fn last(&self, writer: &str) -> Timestamp {
        self.writers.get(writer).copied().unwrap_or_default()
    }
}

/// An entry that is written again changes its size or its time, and so is not found under its old key.
type Version = (String, u64, Timestamp);

/// The catalogue lists recordings, and remembers their entries so as not to read each one for each list.
pub struct Catalogue {
    pub archive: Arc<Archive>,
    known: Cache<Version, Recording>,
}

pub struct Listing {
    /// The newest comes first.
    pub recordings: Vec<Recording>,
    /// A limit was reached, and what started in this second or earlier may be left out.
    pub stopped_at: Option<Timestamp>,
}

impl Catalogue {
    pub fn new(archive: Arc<Archive>) -> Self {
        let weight = |_: &Version, it: &Recording| {
            u32::try_from(it.entry_bytes + 2 * size_of::<Recording>()).unwrap_or(u32::MAX)
        };
        let cache = Cache::builder().max_capacity(MAX_CACHED_BYTES).eviction_policy(EvictionPolicy::lru());
        Self { archive, known: cache.weigher(weight).build() }
    }

    /// Lists the newest recordings that started in `period` and that `fits` accepts.
    pub async fn list(
        &self,
        period: RangeInclusive<Timestamp>,
        fits: &(dyn Fn(&Recording) -> bool + Sync),
    ) -> Result<Listing, ArchiveError> {
        let (began, seconds) = (Instant::now(), period.start().as_second()..=period.end().as_second());
        let heartbeats = Heartbeats::read(&self.archive).await?;
        let (mut recordings, mut bytes, mut stopped_at) = (Vec::<Recording>::new(), 0, None);
        'days: for (folder, day) in self.archive.days(ENTRIES).await?.into_iter().rev() {
            if day.end() < seconds.start() || day.start() > seconds.end() {
                continue;
            }
            let mut versions: Vec<Version> = Vec::new();
            for listed in self.archive.list(&folder).await?.into_iter().rev() {
                let name = listed.name.strip_suffix(".json").unwrap_or_default();
                let second = started(name).map(|time| time.as_second());
                if second.is_some_and(|second| seconds.contains(&second) && day.contains(&second)) {
                    versions.push((name.to_owned(), listed.size, listed.modified));
                }
            }
            for batch in versions.chunks(CONCURRENT_READS) {
                let reads: Vec<_> = batch.iter().map(|version| self.entry(version)).collect();
                for mut recording in try_join_all(reads).await?.into_iter().flatten() {
                    if recordings.len() == MAX_LISTED
                        || bytes > MAX_LISTED_BYTES
                        || began.elapsed() > LIST_TIME
                    {
                        stopped_at = started(&recording.name);
                        break 'days;
                    }
                    recording.settle(&heartbeats);
                    if period.contains(&recording.spec.started) && fits(&recording) {
                        bytes += recording.entry_bytes;
                        recordings.push(recording);
                    }
                }
            }
        }
        recordings.sort_by_key(|recording| std::cmp::Reverse(recording.spec.started));
        Ok(Listing { recordings, stopped_at })
    }

    async fn entry(&self, version: &Version) -> Result<Option<Recording>, ArchiveError> {
        if let Some(known) = self.known.get(version) {
            return Ok(Some(known));
        }
        let read = Recording::stored(&self.archive, &version.0).await?;
        if let Some(recording) = &read {
            self.known.insert(version.clone(), recording.clone());
        }
        Ok(read)
    }
}
