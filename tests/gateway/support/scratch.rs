//! Files, names and data that belong to one test.

use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use super::process::when_tests_end;

/// Statics are never dropped, so a shell removes the folder, once the servers in it have died.
static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let root = tempfile::Builder::new().prefix("propylon-tests-").tempdir().unwrap().keep();
    let janitor = when_tests_end(r#"sleep 1; rm -rf -- "$1""#, &root);
    (root, janitor)
});

/// Lasts until the test process ends.
#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn new(purpose: &str) -> Self {
        let path = ROOT.0.join(unique(purpose));
        std::fs::create_dir(&path).unwrap();
        Self(path)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        std::fs::write(&path, content).unwrap();
        path
    }
}

/// A name that no other test uses, and that is no prefix of another's.
pub fn unique(stem: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{stem}-{:05}", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Bytes with a prime period, so that a lost, repeated or swapped block shows.
pub fn pattern(length: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).collect();
    let mut bytes = period.repeat(length.div_ceil(period.len()));
    bytes.truncate(length);
    bytes
}
