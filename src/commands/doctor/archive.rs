//! This check writes an object to the archive, reads it, lists it and deletes it.

use bytes::Bytes;

use super::finding::{AT_FAULT, Check, Finding, id};
use crate::base::config::{Config, Faults};
use crate::base::runtime::Setup;
use crate::gateway::archive::{self, Archive, ArchiveError};

const FOLDER: &str = "doctor";
const CONTENT: &[u8] = b"propylon doctor wrote this, and it may be deleted.\n";
const FOLDER_REMEDY: &str = "set archive.folder to a folder with room that the gateway's user may write";
const S3_REMEDY: &str = "check archive.s3 and the AWS_* variables; the credential needs s3:PutObject, \
    s3:GetObject, s3:DeleteObject and s3:ListBucket";

pub async fn check(config: &Config) -> Finding {
    let check = Check(id::ARCHIVE, "archive");
    let mut setup = Setup::standalone(config.folder.clone(), Faults::default());
    let archive = archive::configured(config, &mut setup);
    if !setup.faults.is_empty() {
        return check.skipped(AT_FAULT);
    }
    let Some(archive) = archive else { return check.skipped("nothing is archived") };

    let section = config.archive.clone().unwrap_or_default();
    let remedy = if section.s3.is_some() { S3_REMEDY } else { FOLDER_REMEDY };
    let folder = section.folder.as_ref().map(|folder| folder.resolve(&config.folder));
    let folder = folder.unwrap_or_else(|| config.folder.join("archive"));
    let is_new = section.s3.is_none() && !folder.exists();
    let outcome = round_trip(&archive).await;
    if is_new {
        // Left behind by another user, such as root, the folder would shut the gateway out.
        let _ = std::fs::remove_dir(folder);
    }
    match outcome {
        Ok(true) => check.info("it can be written, read, listed and deleted from"),
        Ok(false) => check.error("it does not show what was just written to it", remedy),
        Err(error) => check.error(error, remedy),
    }
}

/// Says whether the object came back as it was written.
async fn round_trip(archive: &Archive) -> Result<bool, ArchiveError> {
    let name = uuid::Uuid::new_v4().to_string();
    let path = format!("{FOLDER}/{name}");
    archive.put(&path, Bytes::from_static(CONTENT)).await?;
    let (read, listed) = tokio::join!(archive.get(&path, None), archive.list(FOLDER));
    archive.delete(&path).await?;
    Ok(read?.as_deref() == Some(CONTENT) && listed?.iter().any(|object| object.name == name))
}
