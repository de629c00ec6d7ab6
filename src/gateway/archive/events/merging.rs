//! Any replica replaces the batches of a closed window by parts: it writes the index, then the part, and then
//! deletes the batches. The same batches always give the same parts, so two replicas that merge at once write
//! the same objects, and a merge that died is finished by the next.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use flate2::bufread::MultiGzDecoder;
use futures_util::future::try_join_all;
use tokio::task::spawn_blocking;

use super::EventsError;
use super::layout::{self, Kind, Object};
use super::part::{self, Index};
use crate::base::model::unix_now;
use crate::base::runtime::{memory, random_part_of};
use crate::gateway::archive::objects::DAY_SECONDS;
use crate::gateway::archive::{Archive, ArchiveError};

const WINDOW_SECONDS: i64 = 600;
/// An event is filed under the start of its request, and so may be written a request's timeout later.
const GRACE_SECONDS: i64 = 90;
/// A part is closed once its events have this size, before compression. A merge holds that much in memory.
const PART_BYTES: usize = 32 << 20;
const MAX_BATCH_BYTES: u64 = 64 << 20;
const CONCURRENT_CALLS: usize = 8;
const SHORTEST_PAUSE: Duration = Duration::from_secs(30);
/// One round in this many looks at every day, for batches that an outage held up.
const ROUNDS_PER_FULL_ROUND: u64 = 60;

pub async fn keep_merging(archive: Arc<Archive>) {
    for round in 0..u64::MAX {
        // Replicas that wake at different times seldom do the same work.
        tokio::time::sleep(SHORTEST_PAUSE + random_part_of(3 * SHORTEST_PAUSE)).await;
        let now = unix_now();
        let since = if round.is_multiple_of(ROUNDS_PER_FULL_ROUND) { 0 } else { now - DAY_SECONDS };
        match merge(&archive, since, now).await {
            Ok(0) => {}
            Ok(_) => memory::release(),
            Err(error) => tracing::warn!(%error, "cannot merge archived audit events; trying again later"),
        }
    }
}

/// Merges the windows that are closed at `now`, from the day of `since` on. Returns how many had batches.
pub async fn merge(archive: &Archive, since: i64, now: i64) -> Result<usize, EventsError> {
    let mut count = 0;
    for (_, day) in archive.days("events").await? {
        if *day.end() < since {
            continue;
        }
        let mut windows = BTreeMap::<i64, (Vec<Object>, Vec<Object>)>::new();
        for object in layout::objects(archive, *day.start()).await? {
            let (batches, parts) = windows.entry(object.first.div_euclid(WINDOW_SECONDS)).or_default();
            match object.kind {
                Kind::Batch => batches.push(object),
                Kind::Part => parts.push(object),
                Kind::Foreign => {}
            }
        }
        for (window, (batches, parts)) in windows {
            if !batches.is_empty() && (window + 1) * WINDOW_SECONDS + GRACE_SECONDS <= now {
                let batches = without_replaced(archive, batches, &parts).await?;
                merge_window(archive, &batches).await?;
                count += 1;
            }
        }
    }
    Ok(count)
}

/// Deletes the batches that one of `parts` already holds, and returns the others.
async fn without_replaced(
    archive: &Archive,
    batches: Vec<Object>,
    parts: &[Object],
) -> Result<Vec<Object>, ArchiveError> {
    let mut names = BTreeSet::new();
    for part in parts {
        let index = archive.get(&part.index_path(), None).await?.unwrap_or_default();
        names.extend(serde_json::from_slice::<Index>(&index).unwrap_or_default().replaces);
    }
    let (replaced, others): (Vec<_>, Vec<_>) =
        batches.into_iter().partition(|batch| names.contains(&batch.name));
    archive.delete_all(paths(&replaced)).await?;
    Ok(others)
}

async fn merge_window(archive: &Archive, batches: &[Object]) -> Result<(), EventsError> {
    let (mut taken, mut texts) = (Vec::new(), Vec::new());
    for some in batches.chunks(CONCURRENT_CALLS) {
        let paths = paths(some);
        let reads: Vec<_> = paths.iter().map(|path| archive.get(path, None)).collect();
        let contents = try_join_all(reads).await?;
        for (batch, content) in some.iter().zip(contents) {
            // Another replica is ahead in this window.
            let Some(content) = content else { return Ok(()) };
            let inflated = spawn_blocking(move || inflate(&content)).await?;
            match inflated {
                Ok(text) => {
                    taken.push(batch.clone());
                    texts.push(text);
                }
                Err(error) => {
                    tracing::warn!(object = batch.path(), %error, "a damaged batch is left unmerged")
                }
            }
            if texts.iter().map(Vec::len).sum::<usize>() >= PART_BYTES {
                replace(archive, std::mem::take(&mut taken), std::mem::take(&mut texts)).await?;
            }
        }
    }
    replace(archive, taken, texts).await
}

fn inflate(batch: &[u8]) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    MultiGzDecoder::new(batch).take(MAX_BATCH_BYTES).read_to_end(&mut text)?;
    if text.len() as u64 == MAX_BATCH_BYTES || !text.ends_with(b"\n") {
        return Err(io::Error::other("it is too large, or ends within a line"));
    }
    text.shrink_to_fit();
    Ok(text)
}

async fn replace(archive: &Archive, batches: Vec<Object>, texts: Vec<Vec<u8>>) -> Result<(), EventsError> {
    let first = batches.iter().map(|batch| batch.first).min();
    let last = batches.iter().map(|batch| batch.last).max();
    let Some((first, last)) = first.zip(last) else { return Ok(()) };
    let names: Vec<String> = batches.iter().map(|batch| batch.name.clone()).collect();
    let build = move || -> io::Result<(Object, Vec<u8>, Vec<u8>)> {
        let (bytes, index) = part::build(&texts, names)?;
        Ok((Object::new(Kind::Part, first, last, &bytes), bytes, serde_json::to_vec(&index)?))
    };
    let (part, bytes, index) = spawn_blocking(build).await??;
    archive.put(&part.index_path(), index.into()).await?;
    archive.put(&part.path(), bytes.into()).await?;
    Ok(archive.delete_all(paths(&batches)).await?)
}

fn paths(objects: &[Object]) -> Vec<String> {
    objects.iter().map(Object::path).collect()
}
