//! The embedded file: opened on first use, and again after a failure. All of it blocks.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

use parking_lot::{RwLock, RwLockWriteGuard};
use redb::{Database, DatabaseError};

use super::tables;
use crate::store::StoreError;

pub const FILE_NAME: &str = "store.redb";
/// redb's own default is a gibibyte.
const CACHE_BYTES: usize = 32 << 20;

pub struct DatabaseFile {
    folder: PathBuf,
    path: PathBuf,
    database: RwLock<Option<Database>>,
}

impl DatabaseFile {
    pub fn new(folder: PathBuf) -> Self {
        Self { path: folder.join(FILE_NAME), folder, database: RwLock::default() }
    }

    pub fn with<T>(&self, work: impl FnOnce(&Database) -> Result<T, redb::Error>) -> Result<T, StoreError> {
        let mut slot = self.database.read();
        if slot.is_none() {
            drop(slot);
            let mut exclusive = self.database.write();
            if exclusive.is_none() {
                *exclusive = Some(self.open()?);
            }
            slot = RwLockWriteGuard::downgrade(exclusive);
        }
        let result = slot.as_ref().map_or(Err(redb::Error::DatabaseClosed), work);
        drop(slot);
        result.map_err(|error| {
            // After an I/O error, such as a full disk, redb refuses everything until it is reopened.
            *self.database.write() = None;
            self.failure(error)
        })
    }

    pub fn failure(&self, cause: impl Display) -> StoreError {
        StoreError::File { path: self.path.clone(), cause: cause.to_string() }
    }

    fn open(&self) -> Result<Database, StoreError> {
        create_privately(&self.folder, &self.path).map_err(|error| self.failure(error))?;
        let database = match Database::builder().set_cache_size(CACHE_BYTES).create(&self.path) {
            Err(DatabaseError::DatabaseAlreadyOpen | DatabaseError::LockProtocolMismatch) => {
                return Err(StoreError::InUse(self.path.clone()));
            }
            opened => opened.map_err(|error| self.failure(error))?,
        };
        match tables::initialize(&database).map_err(|error| self.failure(error))? {
            tables::FORMAT => Ok(database),
            found => {
                Err(StoreError::UnknownFormat { path: self.path.clone(), found, supported: tables::FORMAT })
            }
        }
    }
}

/// A folder that exists keeps its mode, since it may hold more than the store.
#[cfg(unix)]
fn create_privately(folder: &Path, path: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};

    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    match fs::File::options().write(true).create_new(true).mode(0o600).open(path) {
        // A commit is durable only if the file's name is.
        Ok(_) => fs::File::open(folder)?.sync_all(),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

#[cfg(not(unix))]
fn create_privately(folder: &Path, _: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)
}
