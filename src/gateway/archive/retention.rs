//! What is older than the retention time is deleted. Every replica sweeps, since deleting twice does no harm.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::events::{is_events_name, is_index_name};
use super::objects::{Archive, ArchiveError};
use super::recordings::format::{ENTRIES, SEGMENTS, WRITERS, entry_path, segments_folder, started};
use super::recordings::{Heartbeats, Recording, SILENCE, segments_in};
use crate::base::model::recording::Phase;

/// Only these are swept, since the archive's place may hold other things. Entries go before their segments, and
/// indexes before their events, so that nothing points to what is gone.
const DAILY_FOLDERS: [&str; 4] = [ENTRIES, SEGMENTS, "index", "events"];

pub async fn sweep(archive: Arc<Archive>, retention: Duration) {
    let pause = (retention / 10).clamp(Duration::from_secs(1), Duration::from_secs(3600));
    loop {
        if let Ok(cutoff) = Timestamp::now().checked_sub(retention) {
            sweep_before(&archive, cutoff).await;
        }
        tokio::time::sleep(pause).await;
    }
}

/// A failure in one folder does not keep the others from being swept.
async fn sweep_before(archive: &Archive, cutoff: Timestamp) {
    for top in DAILY_FOLDERS {
        for (folder, day) in logged(archive.days(top).await) {
            logged(match top {
                _ if *day.start() > cutoff.as_second() => break,
                ENTRIES => sweep_entries(archive, &folder, cutoff).await,
                SEGMENTS => sweep_segments(archive, &folder, cutoff).await,
                _ if *day.end() < cutoff.as_second() => delete_older(archive, &folder, Timestamp::MAX).await,
                _ => delete_older(archive, &folder, cutoff).await,
            });
        }
    }
    let silent_since = Timestamp::now().checked_sub(SILENCE).unwrap_or_default();
    logged(delete_older(archive, WRITERS, cutoff.min(silent_since)).await);
}

fn logged<T: Default>(outcome: Result<T, ArchiveError>) -> T {
    outcome.unwrap_or_else(|error| {
        tracing::warn!(%error, "what is past archive.retention stays until the next sweep");
        T::default()
    })
}

async fn sweep_entries(archive: &Archive, folder: &str, cutoff: Timestamp) -> Result<(), ArchiveError> {
    for listed in archive.list(folder).await? {
        let name = listed.name.strip_suffix(".json").unwrap_or_default();
        if started(name).is_some_and(|time| time < cutoff) {
            logged(sweep_entry(archive, name, cutoff).await);
        }
    }
    Ok(())
}

async fn sweep_entry(archive: &Archive, name: &str, cutoff: Timestamp) -> Result<(), ArchiveError> {
    let Some(Recording { spec, status, .. }) = Recording::read(archive, name).await? else { return Ok(()) };
    let ended = match status.ended {
        _ if status.phase == Phase::Running => return Ok(()),
        Some(ended) => ended,
        // A shell may have been idle for long when its writer was last heard of.
        None => {
            let heard = Heartbeats::read(archive).await?.last(&spec.writer);
            let segments = archive.list(&segments_folder(name)).await?;
            segments.iter().map(|it| it.modified).fold(heard, Timestamp::max)
        }
    };
    if ended < cutoff { archive.delete(&entry_path(name)).await } else { Ok(()) }
}

/// Deletes the segments that have no entry, whether this sweep took it or something else did.
async fn sweep_segments(archive: &Archive, folder: &str, cutoff: Timestamp) -> Result<(), ArchiveError> {
    for name in archive.folders(folder).await? {
        let is_old = started(&name).is_some_and(|time| time < cutoff);
        if is_old && archive.get(&entry_path(&name), None).await?.is_none() {
            logged(delete_older(archive, &format!("{folder}/{name}"), Timestamp::MAX).await);
        }
    }
    Ok(())
}

async fn delete_older(archive: &Archive, folder: &str, cutoff: Timestamp) -> Result<(), ArchiveError> {
    let listed = archive.list(folder).await?;
    let old = listed.iter().filter(|it| it.modified < cutoff && is_own(folder, &it.name));
    let paths = old.map(|it| format!("{folder}/{}", it.name)).collect();
    archive.delete_all(paths).await
}

/// Others who share the bucket may have folders of the same names, so only names of our own form are deleted.
fn is_own(folder: &str, name: &str) -> bool {
    match folder.split('/').next().unwrap_or_default() {
        SEGMENTS => segments_in(name).is_some(),
        WRITERS => name.len() == 36 && uuid::Uuid::try_parse(name).is_ok(),
        "index" => is_index_name(name),
        _ => is_events_name(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::archive::recordings::tests::{Store, hours_ago};

    #[tokio::test]
    async fn only_what_ended_before_the_cutoff_is_deleted() {
        let store = Store::default();
        let write = async |writer: &str, ended: Option<i64>| {
            store.write(hours_ago(100), writer, &[&[('o', "a")]], ended.map(hours_ago)).await
        };
        let (old, long, orphan) =
            (write("", Some(99)).await, write("", Some(1)).await, write("", Some(1)).await);
        let [alive, dead] = [(); 2].map(|()| uuid::Uuid::new_v4().to_string());
        let (running, cut, cut_lately) =
            (write(&alive, None).await, write(&dead, None).await, write("", None).await);
        store.archive.delete(&entry_path(&orphan)).await.unwrap();
        let day = |hours| hours_ago(hours).strftime("day=%Y-%m-%d").to_string();
        let own = |hash: u8| format!("000001-000002-{hash:024x}");
        let others = [
            (format!("writers/{alive}"), 0, true),
            (format!("writers/{dead}"), 99, false),
            (format!("events/{}/{}.json.gz", day(100), own(0)), 0, false),
            (format!("index/{}/{}-part.json", day(100), own(0)), 0, false),
            (format!("events/{}/{}-part.json.gz", day(48), own(1)), 49, false),
            (format!("events/{}/{}.json.gz", day(48), own(2)), 47, true),
            (format!("events/{}/{}.json.gz", day(0), own(0)), 0, true),
            ("writers/tolstoy".to_owned(), 100, true),
            (format!("events/{}/000001-000002-clicks.json.gz", day(100)), 100, true),
            (format!("index/{}/a-part.json", day(100)), 100, true),
            (format!("recordings/{}/a.json", day(100)), 100, true),
            (format!("segments/{}/20200101-120000-0123456789ab/notes.jsonl", day(100)), 100, true),
            ("events/notes/a".to_owned(), 100, true),
            (format!("backups/{}/a", day(100)), 100, true),
        ];
        for (path, age, _) in &others {
            store.put(path, "").await;
            store.age(path, *age);
        }
        for name in [&running, &cut] {
            store.age(&format!("{}/00000001-00000001.jsonl", segments_folder(name)), 99);
        }

        sweep_before(&store.archive, hours_ago(48)).await;
        for (name, stays) in
            [(old, false), (long, true), (orphan, false), (running, true), (cut, false), (cut_lately, true)]
        {
            assert_eq!([store.has(&entry_path(&name)), !store.objects(&name).await.is_empty()], [stays; 2]);
        }
        for (path, _, stays) in others {
            assert_eq!(store.has(&path), stays, "{path}");
        }
    }
}
