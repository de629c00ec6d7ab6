//! Audit events are archived as gzipped lines under `events/day=YYYY-MM-DD/`, where other tools can read them.
//!
//! A replica writes a batch every few seconds. Later, a merge replaces batches by parts that are ordered
//! by user, and that each have an index. Nothing is locked, so an event may be in two objects, and a query
//! takes it once.

mod activity;
mod event;
mod layout;
mod merging;
mod part;
mod summary;
#[cfg(test)]
mod tests;
mod timeline;
mod walk;

use std::collections::BTreeMap;
use std::io::{self, Write};

pub use activity::OUTCOMES;
use bytes::Bytes;
use event::Event;
use flate2::Compression;
use flate2::write::GzEncoder;
use layout::{Kind, Object};
pub use layout::{is_events_name, is_index_name};
pub use merging::keep_merging;
#[cfg(any(test, feature = "internals"))]
pub use merging::merge;
pub use summary::summary;
pub use timeline::{Filter, timeline};
use tokio::task::{JoinError, spawn_blocking};
pub use walk::Scope;

use super::objects::DAY_SECONDS;
use super::{Archive, ArchiveError};
use crate::base::model::{Refusal, unix_now};

#[derive(Debug, thiserror::Error)]
pub enum EventsError {
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    #[error("cannot encode audit events: {0}")]
    Encoding(#[from] io::Error),
    #[error("the work on audit events was cut short: {0}")]
    Interrupted(#[from] JoinError),
    #[error("there are too many events to sum up in time; ask for a shorter time with since and until")]
    TooMany,
}

impl From<EventsError> for Refusal {
    fn from(error: EventsError) -> Self {
        match error {
            EventsError::Archive(error) => error.into(),
            EventsError::TooMany => Self::timeout(error),
            _ => Self::internal(error),
        }
    }
}

/// Stores events as one batch for each day. Names follow from content, so a second attempt adds nothing.
pub async fn write(archive: &Archive, events: Vec<Bytes>) -> Result<(), EventsError> {
    for (object, bytes) in spawn_blocking(move || batches(&events)).await?? {
        archive.put(&object.path(), bytes.into()).await?;
    }
    Ok(())
}

fn batches(events: &[Bytes]) -> io::Result<Vec<(Object, Vec<u8>)>> {
    let mut days = BTreeMap::new();
    for line in events {
        let second = Event::parse(line).map_or_else(unix_now, |event| event.time().as_second());
        let begin = || (second, second, GzEncoder::new(Vec::new(), Compression::fast()));
        let (first, last, encoder) = days.entry(second.div_euclid(DAY_SECONDS)).or_insert_with(begin);
        (*first, *last) = (second.min(*first), second.max(*last));
        encoder.write_all(line)?;
        encoder.write_all(b"\n")?;
    }
    let mut batches = Vec::new();
    for (first, last, encoder) in days.into_values() {
        let bytes = encoder.finish()?;
        batches.push((Object::new(Kind::Batch, first, last, &bytes), bytes));
    }
    Ok(batches)
}
