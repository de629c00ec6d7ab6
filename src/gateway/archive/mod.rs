//! The [`Archive`] keeps recordings and audit events in a folder or an S3 bucket, which replicas may share.
//! Objects are only ever written whole, so no reader sees half of one and no writer needs a lock.

pub mod events;
mod objects;
pub mod recordings;
mod retention;

use std::sync::Arc;

pub use objects::{Archive, ArchiveError};

use crate::base::config::Config;
use crate::base::runtime::Setup;

/// Builds the archive if anything asks for one, and queues its upkeep.
pub fn configured(config: &Config, setup: &mut Setup) -> Option<Arc<Archive>> {
    let is_written = config.recording.is_some() || config.audit.as_ref().is_some_and(|audit| audit.archive);
    let section = config.archive.clone().or_else(|| is_written.then(Default::default))?;
    let archive = Arc::new(Archive::new(&section, setup)?);
    if !section.retention.0.is_zero() {
        setup.job(retention::sweep(archive.clone(), section.retention.0));
    }
    Some(archive)
}
