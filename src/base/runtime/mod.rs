//! Background jobs, reloaded files and readiness keep a gateway current once it is built.
//!
//! Building a part has no effect outside the process. It only notes faults and queues jobs in a
//! [`Setup`], so `check` builds exactly what `serve` would and then runs none of it.

mod backoff;
mod bucket;
mod buckets;
mod corked;
mod counts;
pub mod cut;
mod descriptors;
mod kept;
pub mod memory;
mod metered;
mod readiness;
mod retained;
mod shutdown;
mod stamps;
mod watched;
mod workers;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use backoff::{Backoff, random_part_of};
pub use bucket::Bucket;
pub use buckets::Buckets;
pub use corked::Corked;
pub use counts::{Counted, Counts};
pub use descriptors::Descriptors;
use futures_util::future::BoxFuture;
pub use kept::KeptParts;
pub use metered::MeteredBuffer;
use parking_lot::Mutex;
pub use readiness::{Freshness, Readiness};
pub use retained::Retained;
pub use shutdown::Shutdown;
pub use stamps::Stamp;
use tokio::task::JoinSet;
use tracing::{Instrument, Span};
pub use watched::Watched;
pub use workers::Workers;

use crate::base::config::{Faults, File, FilePath, Source};
pub use crate::base::model::network;
use crate::base::telemetry::Metrics;

/// A `Setup` reads the files of one owner, the gateway or a cluster, and collects its faults and jobs.
pub struct Setup {
    pub faults: Faults,
    /// The configuration's relative paths start from this folder.
    pub folder: PathBuf,
    pub metrics: Arc<Metrics>,
    pub readiness: Readiness,
    /// Every file that a part has read is listed here.
    pub files: Vec<PathBuf>,
    /// The jobs log within this span, which may name their cluster.
    pub span: Span,
    /// The owner is a further cluster, of which there may be hundreds.
    pub is_member: bool,
    jobs: Vec<BoxFuture<'static, ()>>,
}

/// These jobs run from the first call of [`Self::start`] until they are dropped.
pub struct Jobs(Mutex<(Vec<BoxFuture<'static, ()>>, JoinSet<()>)>);

impl Jobs {
    pub fn start(&self) {
        let (queued, running) = &mut *self.0.lock();
        queued.drain(..).for_each(|job| drop(running.spawn(job)));
    }
}

impl Setup {
    pub fn new(folder: PathBuf, faults: Faults, metrics: Arc<Metrics>, readiness: Readiness) -> Self {
        Self {
            faults,
            folder,
            metrics,
            readiness,
            files: Vec::new(),
            span: Span::none(),
            is_member: false,
            jobs: Vec::new(),
        }
    }

    /// Starts a set-up for building one of the gateway's parts outside a gateway.
    pub fn standalone(folder: PathBuf, faults: Faults) -> Self {
        Self::new(folder, faults, Arc::default(), Readiness::new(Duration::from_secs(60)))
    }

    /// Starts the set-up of a part that has jobs and readiness of its own.
    pub fn apart(&self, max_staleness: Duration) -> Self {
        let readiness = Readiness::new(max_staleness);
        let own = Self::new(self.folder.clone(), self.faults.clone(), self.metrics.clone(), readiness);
        Self { span: self.span.clone(), is_member: self.is_member, ..own }
    }

    /// Queues work that runs for as long as its owner does.
    pub fn job(&mut self, job: impl Future<Output = ()> + Send + 'static) {
        self.jobs.push(Box::pin(job.instrument(self.span.clone())));
    }

    pub fn take_jobs(&mut self) -> Jobs {
        Jobs(Mutex::new((std::mem::take(&mut self.jobs), JoinSet::new())))
    }

    /// Starts the queued jobs. Dropping the result stops them.
    pub fn start_jobs(&mut self) -> JoinSet<()> {
        self.jobs.drain(..).collect()
    }

    /// Returns the file that a required field names, or notes a fault.
    pub fn required(&mut self, field: impl Display, path: Option<&FilePath>) -> Option<Source> {
        let path = self.faults.check(&field, path.ok_or("is required"))?;
        Some(path.source(field, &self.folder))
    }

    /// Reads the one line of the file that a required field names, and keeps it current.
    pub fn secret(&mut self, field: impl Display, path: Option<&FilePath>) -> Option<Arc<Watched<String>>> {
        let source = self.required(field, path)?;
        self.watch(vec![source], |files, faults| {
            let secret = files[0].text(faults)?.trim().to_owned();
            let is_one_line = File::lines(&secret).count() == 1;
            files[0].check(faults, is_one_line.then_some(secret).ok_or("must hold one line, the secret"))
        })
    }

    /// Returns the files that a list names, each under its index in `field`.
    pub fn listed(&self, field: &str, paths: &[FilePath]) -> Vec<Source> {
        let source =
            |(index, path): (usize, &FilePath)| path.source(format!("{field}[{index}]"), &self.folder);
        paths.iter().enumerate().map(source).collect()
    }
}

#[cfg(test)]
impl Setup {
    pub fn for_test(folder: &std::path::Path) -> Self {
        Self::standalone(folder.to_owned(), Faults::default())
    }
}
