//! An [`Output`] writes batches of audit events to a rotated file, standard output, a webhook or the archive.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;

use super::policy::API_VERSION;
use crate::base::config::{self, Faults};
use crate::base::runtime::Setup;
use crate::cluster::Api;
use crate::gateway::archive::{self, Archive};

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(30);

pub enum Output {
    File(RotatedFile),
    Stdout,
    Webhook { api: Api, target: String },
    Archive(Arc<Archive>),
}

/// An output takes batches up to this size, and may wait for one to gather.
pub struct Batching {
    pub max_events: usize,
    pub max_bytes: usize,
    pub wait: Duration,
}

pub struct WriteFailure {
    pub cause: String,
    /// The batch itself was refused, so sending it again would hold up all that follows, for ever.
    pub is_permanent: bool,
}

impl Output {
    pub fn all(config: &config::Audit, archive: Option<Arc<Archive>>, setup: &mut Setup) -> Vec<Self> {
        if config.file.is_none() && config.webhook.is_none() && !config.stdout && !config.archive {
            setup.faults.add("audit", "needs at least one of file, stdout, webhook and archive");
        }
        let file =
            config.file.as_ref().and_then(|file| RotatedFile::new(file, &setup.folder, &mut setup.faults));
        let webhook = config.webhook.as_ref().and_then(|webhook| {
            let (api, target) = Api::webhook("audit.webhook.kubeconfig", webhook.kubeconfig.as_ref(), setup)?;
            Some(Self::Webhook { api: api.with_timeout(WEBHOOK_TIMEOUT), target })
        });
        let archive = archive.filter(|_| config.archive);
        if let Some(archive) = &archive {
            setup.job(archive::events::keep_merging(archive.clone()));
        }
        let stdout = config.stdout.then_some(Self::Stdout);
        [file.map(Self::File), stdout, webhook, archive.map(Self::Archive)].into_iter().flatten().collect()
    }

    pub fn batching(&self) -> Batching {
        match self {
            // Each batch is an object, which costs a request to write and one to read.
            Self::Archive(_) => {
                Batching { max_events: 10_000, max_bytes: 8 << 20, wait: Duration::from_secs(3) }
            }
            _ => Batching { max_events: 400, max_bytes: 1 << 20, wait: Duration::ZERO },
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::File(_) => "file",
            Self::Stdout => "stdout",
            Self::Webhook { .. } => "webhook",
            Self::Archive(_) => "archive",
        }
    }

    pub async fn write(&self, events: &[Bytes]) -> Result<(), WriteFailure> {
        let file = match self {
            Self::File(file) => Some(file.clone()),
            Self::Stdout => None,
            Self::Archive(store) => {
                let written = archive::events::write(store, events.to_vec()).await;
                return written
                    .map_err(|error| WriteFailure { cause: error.to_string(), is_permanent: false });
            }
            Self::Webhook { api, target } => {
                let head =
                    format!(r#"{{"kind":"EventList","apiVersion":"{API_VERSION}","metadata":{{}},"items":["#);
                let list = [head.as_bytes(), &events.join(&b','), b"]}"].concat();
                return api.deliver(target, list).await.map_err(|error| WriteFailure {
                    is_permanent: error.is(StatusCode::BAD_REQUEST)
                        || error.is(StatusCode::PAYLOAD_TOO_LARGE),
                    cause: error.to_string(),
                });
            }
        };
        let mut lines = events.join(&b'\n');
        lines.push(b'\n');
        let written = tokio::task::spawn_blocking(move || match file {
            Some(file) => file.append(&lines).map_err(|error| format!("{}: {error}", file.path.display())),
            None => io::stdout().lock().write_all(&lines).map_err(|error| error.to_string()),
        });
        let written = written.await.unwrap_or_else(|error| Err(error.to_string()));
        written.map_err(|cause| WriteFailure { cause, is_permanent: false })
    }
}

/// The file is opened anew for each batch, so that it also works with logrotate, and across a reload.
#[derive(Clone)]
pub struct RotatedFile {
    path: PathBuf,
    max_bytes: u64,
    max_backups: u16,
}

impl RotatedFile {
    fn new(config: &config::AuditFile, folder: &Path, faults: &mut Faults) -> Option<Self> {
        if config.max_size_mib == 0 || config.max_backups == 0 {
            faults.add("audit.file", "maxSizeMiB and maxBackups must each be at least 1");
        }
        let path =
            faults.check("audit.file.path", config.path.as_ref().ok_or("is required"))?.resolve(folder);
        if path.is_dir() || !path.parent().is_some_and(|folder| folder.join(".").is_dir()) {
            faults
                .add("audit.file.path", format!("{} is not a file in a folder that exists", path.display()));
        }
        Some(Self { path, max_bytes: u64::from(config.max_size_mib) << 20, max_backups: config.max_backups })
    }

    fn append(&self, lines: &[u8]) -> io::Result<()> {
        let length = fs::metadata(&self.path).map_or(0, |metadata| metadata.len());
        if length > 0 && length + lines.len() as u64 > self.max_bytes {
            self.rotate()?;
        }
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.create(true).append(true).open(&self.path)?;
        let start = file.metadata()?.len();
        // The batch is written again later, so a full disk must not leave half a line.
        file.write_all(lines).inspect_err(|_| drop(file.set_len(start)))
    }

    /// `audit.log` becomes `audit.log.1`, that one `audit.log.2`, and the oldest is overwritten.
    fn rotate(&self) -> io::Result<()> {
        let numbered = |number: u16| {
            if number == 0 { self.path.clone() } else { self.path.with_added_extension(number.to_string()) }
        };
        (0..self.max_backups)
            .rev()
            .filter(|number| Path::exists(&numbered(*number)))
            .try_for_each(|number| fs::rename(numbered(number), numbered(number + 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_rotates_and_only_the_newest_backups_stay() {
        let folder = tempfile::tempdir().unwrap();
        let file = RotatedFile { path: folder.path().join("audit.log"), max_bytes: 4, max_backups: 2 };
        for line in 1..=7 {
            file.append(format!("{line}\n").as_bytes()).unwrap();
        }
        let content = ["", ".1", ".2", ".3"]
            .map(|suffix| fs::read_to_string(folder.path().join(format!("audit.log{suffix}"))).ok());
        assert_eq!(
            content.each_ref().map(Option::as_deref),
            [Some("7\n"), Some("5\n6\n"), Some("3\n4\n"), None]
        );
    }
}
