//! A recording's segments lie in objects, which are listed, fetched and joined here. A joined object is written
//! before its parts are deleted, so each segment is always in at least one object, and may be in two.

use std::cmp::Reverse;

use bytes::Bytes;
use futures_util::future::try_join_all;
use tokio::sync::Semaphore;

use super::format::{segments_folder, segments_path};
use crate::gateway::archive::{Archive, ArchiveError};

/// No more than this is joined into one object, or fetched at once from several.
const MAX_BYTES: u64 = 4 << 20;
const CONCURRENT_CALLS: usize = 16;

/// Each join holds an object in memory, and a drain ends every shell at once.
static JOINS: Semaphore = Semaphore::const_new(4);

#[derive(Clone, Copy)]
pub struct Object {
    pub first: u32,
    pub last: u32,
    size: u64,
}

/// Returns the first and the last segment in an object of this name, if the gateway gives such a name.
pub fn segments_in(name: &str) -> Option<(u32, u32)> {
    let number =
        |text: &str| text.parse::<u32>().ok().filter(|it| *it < 100_000_000 && format!("{it:08}") == text);
    let (first, last) = name.strip_suffix(".jsonl")?.split_once('-')?;
    let (first, last) = (number(first)?, number(last)?);
    (1..=last).contains(&first).then_some((first, last))
}

/// Lists the objects by their first segment, and the longest first among those that start alike.
async fn all_objects(archive: &Archive, name: &str) -> Result<Vec<Object>, ArchiveError> {
    let listed = archive.list(&segments_folder(name)).await?;
    let objects = listed.iter().filter_map(|listed| {
        segments_in(&listed.name).map(|(first, last)| Object { first, last, size: listed.size })
    });
    let mut objects: Vec<Object> = objects.collect();
    objects.sort_by_key(|object| (object.first, Reverse(object.last)));
    Ok(objects)
}

/// Leaves out the objects that add nothing from the segment `next` on.
fn needed(mut objects: Vec<Object>, mut next: u32) -> Vec<Object> {
    objects.retain(|object| {
        let adds = object.last >= next;
        next = next.max(object.last + 1);
        adds
    });
    objects
}

/// Lists, in order, the objects to read for the segments from `next` on.
pub async fn objects(archive: &Archive, name: &str, next: u32) -> Result<Vec<Object>, ArchiveError> {
    Ok(needed(all_objects(archive, name).await?, next))
}

/// Reads the first few of `objects`, and at least one. One that has gone since it was listed gives `None`.
pub async fn fetch(
    archive: &Archive,
    name: &str,
    objects: &[Object],
) -> Result<Vec<Option<Bytes>>, ArchiveError> {
    let (mut paths, mut size) = (Vec::new(), 0);
    for object in objects.iter().take(CONCURRENT_CALLS) {
        size += object.size;
        if size > MAX_BYTES && !paths.is_empty() {
            break;
        }
        paths.push(segments_path(name, object.first, object.last));
    }
    let reads: Vec<_> = paths.iter().map(|path| archive.get(path, None)).collect();
    try_join_all(reads).await
}

/// Joins the many small objects of a finished recording into few. It may be stopped, or run again, at any point.
pub async fn join(archive: &Archive, name: &str) -> Result<(), ArchiveError> {
    let _turn = JOINS.acquire().await;
    let all = all_objects(archive, name).await?;
    let mut groups: Vec<(Object, Vec<Object>)> = Vec::new();
    for part in needed(all.clone(), 1) {
        match groups.last_mut() {
            Some((whole, parts)) if part.first == whole.last + 1 && whole.size + part.size <= MAX_BYTES => {
                (whole.last, whole.size) = (part.last, whole.size + part.size);
                parts.push(part);
            }
            _ => groups.push((part, vec![part])),
        }
    }
    for (whole, parts) in groups {
        let path = segments_path(name, whole.first, whole.last);
        if parts.len() > 1 {
            let (mut joined, mut done) = (Vec::with_capacity(whole.size as usize), 0);
            while done < parts.len() {
                for bytes in fetch(archive, name, &parts[done..]).await? {
                    // Retention is deleting the recording.
                    let Some(bytes) = bytes else { return Ok(()) };
                    joined.extend_from_slice(&bytes);
                    done += 1;
                }
            }
            archive.put(&path, joined.into()).await?;
        }
        let spare: Vec<String> = all
            .iter()
            .filter(|it| whole.first <= it.first && it.last <= whole.last)
            .map(|it| segments_path(name, it.first, it.last))
            .filter(|part| *part != path)
            .collect();
        archive.delete_all(spare).await?;
    }
    Ok(())
}
