//! One folder holds all of `dev`'s state, and is locked to one run at a time.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::DevError;

/// The lock file also marks the folder as ours.
const LOCK: &str = "dev.lock";
/// `dev` writes these names, which a folder of someone's own could well hold.
const COMMON_NAMES: [&str; 11] = [
    "pki",
    "etcd",
    "store",
    "archive",
    "audit-policy.yaml",
    "gateway.yaml",
    "policy.yaml",
    "watch.py",
    "admin.kubeconfig",
    "developer.kubeconfig",
    "gateway.kubeconfig",
];

/// Methods take file names relative to the folder. All that they create is for its owner only.
pub struct Folder {
    root: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, DevError> {
        let root = absolute(path)?;
        let (is_new, lock_path) = (!root.exists(), root.join(LOCK));
        if !lock_path.exists()
            && let Some(found) = COMMON_NAMES.iter().map(|name| root.join(name)).find(|path| path.exists())
        {
            return Err(DevError::ForeignFile(found));
        }
        let lock = create(&lock_path, OpenOptions::new().append(true))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(DevError::FolderInUse(root)),
            Err(TryLockError::Error(error)) => return Err(DevError::file("lock", &lock_path)(error)),
        }
        let folder = Self { root, _lock: lock };
        if is_new {
            // It may lie in someone's repository, and is about to hold keys.
            folder.write(".gitignore", "*\n")?;
        }
        Ok(folder)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.root.join(file)
    }

    /// A missing file reads as empty: both call for a new one.
    pub fn read(&self, file: &str) -> Result<String, DevError> {
        let path = self.path(file);
        match fs::read(&path) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            Err(error) => Err(DevError::file("read", &path)(error)),
        }
    }

    /// Replaces the file in one step, unless it already has this content.
    pub fn write(&self, file: &str, content: &str) -> Result<(), DevError> {
        if self.read(file)? == content {
            return Ok(());
        }
        let (path, partial) = (self.path(file), self.path(&format!("{file}.partial")));
        create(&partial, OpenOptions::new().write(true).truncate(true))?
            .write_all(content.as_bytes())
            .and_then(|()| fs::rename(&partial, &path))
            .map_err(DevError::file("write", &path))
    }

    pub fn write_yaml(&self, file: &str, value: &Value) -> Result<(), DevError> {
        let yaml = serde_saphyr::to_string(value).map_err(|error| DevError::Yaml(error.to_string()))?;
        self.write(file, &format!("# `propylon dev` rewrites this file each time it starts.\n{yaml}"))
    }

    pub fn create_empty(&self, file: &str) -> Result<File, DevError> {
        create(&self.path(file), OpenOptions::new().write(true).truncate(true))
    }

    pub fn remove_folder(&self, name: &str) -> Result<(), DevError> {
        let path = self.path(name);
        match fs::remove_dir_all(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(DevError::file("remove", &path)(error))
            }
            _ => Ok(()),
        }
    }
}

/// Makes a path absolute, and refuses one that cannot be printed or written into YAML.
pub fn absolute(path: &Path) -> Result<PathBuf, DevError> {
    let path = std::path::absolute(path).map_err(DevError::file("find", path))?;
    if path.to_str().is_none_or(|text| text.contains(char::is_control)) {
        return Err(DevError::UnprintablePath(path));
    }
    Ok(path)
}

fn create(path: &Path, options: &mut OpenOptions) -> Result<File, DevError> {
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    {
        folders.mode(0o700);
        options.mode(0o600);
    }
    if let Some(parent) = path.parent() {
        folders.recursive(true).create(parent).map_err(DevError::file("create", parent))?;
    }
    options.create(true).open(path).map_err(DevError::file("write", path))
}
