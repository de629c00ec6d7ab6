//! Every call on the archive's objects is made here, within a time limit.

use std::fmt::Display;
use std::fs::DirBuilder;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::sync::OnceCell;

use crate::base::config::{self, Faults};
use crate::base::model::{Refusal, error_chain};
use crate::base::runtime::Setup;
use crate::base::telemetry::Metrics;

/// A write has this long, and a second more for each `SLOWEST_RATE` bytes. A SeaweedFS that has just started
/// holds writes back for over ten seconds.
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
const SLOWEST_RATE: u64 = 512 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_READ_BYTES: u64 = 64 << 20;
const MAX_LISTED: usize = 500_000;
const CONCURRENT_DELETES: usize = 16;
pub const DAY_SECONDS: i64 = 24 * 3600;

pub struct Archive {
    /// A folder is made on first use, so that building a gateway leaves the disk alone.
    store: OnceCell<Arc<dyn ObjectStore>>,
    folder: PathBuf,
    /// Messages name the archive by this path or URL.
    place: String,
    metrics: Arc<Metrics>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action} {place}: {cause}")]
pub struct ArchiveError {
    action: &'static str,
    place: String,
    cause: String,
}

/// This is an object as a listing shows it.
#[derive(Clone, Debug)]
pub struct Listed {
    /// The path starts from the folder that was listed.
    pub name: String,
    pub size: u64,
    pub modified: Timestamp,
}

impl From<ArchiveError> for Refusal {
    fn from(error: ArchiveError) -> Self {
        Self::unavailable("the archive cannot be read; the gateway's log has the cause").because(error)
    }
}

impl Archive {
    pub fn new(config: &config::Archive, setup: &mut Setup) -> Option<Self> {
        let (faults, metrics) = (&mut setup.faults, setup.metrics.clone());
        let folder = config.folder.as_ref().map(|folder| folder.resolve(&setup.folder));
        let Some(s3) = &config.s3 else {
            let folder = folder.unwrap_or_else(|| setup.folder.join("archive"));
            if folder.exists() && !folder.is_dir() {
                faults.add("archive.folder", format!("{} is not a folder", folder.display()));
            }
            return Some(Self::in_folder(folder, metrics));
        };
        if folder.is_some() {
            faults.add("archive", "takes folder or s3, not both");
        }
        let place = format!("s3://{}/{}", s3.bucket, s3.prefix).trim_end_matches('/').to_owned();
        Some(Self { store: bucket(s3, faults)?.into(), folder: PathBuf::new(), place, metrics })
    }

    pub fn in_folder(folder: PathBuf, metrics: Arc<Metrics>) -> Self {
        Self { store: OnceCell::new(), place: folder.display().to_string(), folder, metrics }
    }

    /// Replaces the object. Once this has returned, the object outlives a crash of the machine.
    pub async fn put(&self, path: &str, bytes: Bytes) -> Result<(), ArchiveError> {
        let limit = WRITE_TIMEOUT + Duration::from_secs(bytes.len() as u64 / SLOWEST_RATE);
        let put = async { self.store().await?.put(&path.into(), bytes.into()).await };
        self.call("write", path, limit, put).await.map(drop)
    }

    /// Reads an object or a part of one. A missing object gives `None`.
    pub async fn get(&self, path: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, ArchiveError> {
        let get = async {
            let options = GetOptions::new().with_range(range);
            match self.store().await?.get_opts(&path.into(), options).await {
                Ok(found) if found.range.end - found.range.start > MAX_READ_BYTES => {
                    Err(other("it is larger than any object that the gateway writes"))
                }
                Ok(found) => found.bytes().await.map(Some),
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                Err(error) => Err(error),
            }
        };
        self.call("read", path, READ_TIMEOUT, get).await
    }

    /// Lists every object below `folder`, in the order of their names.
    pub async fn list(&self, folder: &str) -> Result<Vec<Listed>, ArchiveError> {
        let list = async {
            let prefix = Path::from(folder);
            let listed = |object: object_store::ObjectMeta| Listed {
                name: object.location.as_ref().get(prefix.as_ref().len() + 1..).unwrap_or_default().into(),
                size: object.size,
                modified: Timestamp::from_millisecond(object.last_modified.timestamp_millis())
                    .unwrap_or_default(),
            };
            let objects = self.store().await?.list(Some(&prefix)).take(MAX_LISTED + 1).map_ok(listed);
            let mut all: Vec<Listed> = objects.try_collect().await?;
            all.sort_by(|one, other| one.name.cmp(&other.name));
            if all.len() > MAX_LISTED { Err(other("it holds too many objects")) } else { Ok(all) }
        };
        self.call("list", folder, READ_TIMEOUT, list).await
    }

    /// Lists the names of the folders directly in `folder`, in order.
    pub async fn folders(&self, folder: &str) -> Result<Vec<String>, ArchiveError> {
        let list = async { self.store().await?.list_with_delimiter(Some(&folder.into())).await };
        let found = self.call("list", folder, READ_TIMEOUT, list).await?.common_prefixes;
        let mut names: Vec<String> = found.iter().filter_map(Path::filename).map(str::to_owned).collect();
        names.sort();
        Ok(names)
    }

    /// Lists the paths of the days' folders in `top`, oldest first, each with its first and last Unix second.
    pub async fn days(&self, top: &str) -> Result<Vec<(String, RangeInclusive<i64>)>, ArchiveError> {
        let day = |folder: String| {
            let date: Date = folder.strip_prefix("day=")?.parse().ok()?;
            let first = Offset::UTC.to_timestamp(date.at(0, 0, 0, 0)).ok()?.as_second();
            Some((format!("{top}/{folder}"), RangeInclusive::new(first, first + DAY_SECONDS - 1)))
        };
        Ok(self.folders(top).await?.into_iter().filter_map(day).collect())
    }

    /// Deleting an object that is missing is no error.
    pub async fn delete(&self, path: &str) -> Result<(), ArchiveError> {
        let delete = async {
            match self.store().await?.delete(&path.into()).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                outcome => outcome,
            }
        };
        self.call("delete", path, READ_TIMEOUT, delete).await
    }

    pub async fn delete_all(&self, paths: Vec<String>) -> Result<(), ArchiveError> {
        for batch in paths.chunks(CONCURRENT_DELETES) {
            let deletions: Vec<_> = batch.iter().map(|path| self.delete(path)).collect();
            try_join_all(deletions).await?;
        }
        Ok(())
    }

    async fn store(&self) -> object_store::Result<&Arc<dyn ObjectStore>> {
        let open = || async {
            let mut builder = DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(&self.folder).map_err(other)?;
            let store = LocalFileSystem::new_with_prefix(&self.folder)?;
            Ok(Arc::new(store.with_fsync(true).with_automatic_cleanup(true)) as Arc<dyn ObjectStore>)
        };
        self.store.get_or_try_init(open).await
    }

    async fn call<T>(
        &self,
        action: &'static str,
        path: &str,
        limit: Duration,
        call: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, ArchiveError> {
        let cause = match tokio::time::timeout(limit, call).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => format!("{:.1000}", error_chain(&error)),
            Err(_) => format!("no answer within {limit:?}"),
        };
        self.metrics.count_archive_failure(action);
        Err(ArchiveError { action, place: format!("{}/{path}", self.place), cause })
    }
}

fn other(cause: impl Display) -> object_store::Error {
    object_store::Error::Generic { store: "archive", source: cause.to_string().into() }
}

fn bucket(config: &config::S3, faults: &mut Faults) -> Option<Arc<dyn ObjectStore>> {
    if config.bucket.is_empty() || config.bucket.contains(['/', ':', ' ']) {
        faults.add("archive.s3.bucket", "must be a bucket's bare name; a path within it goes in prefix");
    }
    // A shell waits for each write, so a server that is away must be found out soon.
    let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(2), ..Default::default() };
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(&config.bucket).with_retry(retry);
    if let Some(region) = &config.region {
        builder = builder.with_region(region);
    }
    if let Some(endpoint) = &config.endpoint {
        let url = url::Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
        let url = url.ok_or("must be a URL such as https://s3.example.com, with no credential in it");
        let is_plain = faults.check("archive.s3.endpoint", url)?.scheme() == "http";
        builder = builder.with_endpoint(endpoint.trim_end_matches('/')).with_allow_http(is_plain);
    }
    let prefix = faults.check("archive.s3.prefix", Path::parse(&config.prefix))?;
    Some(Arc::new(PrefixStore::new(faults.check("archive.s3", builder.build())?, prefix)))
}
