//! A [`MeteredBuffer`] adds its length to a total that many buffers share, so that their sum can be bounded.

use std::io;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

pub struct MeteredBuffer {
    bytes: Vec<u8>,
    total: &'static AtomicUsize,
}

impl MeteredBuffer {
    pub fn new(total: &'static AtomicUsize) -> Self {
        Self { bytes: Vec::new(), total }
    }

    pub fn total(&self) -> usize {
        self.total.load(Ordering::Relaxed)
    }

    pub fn write(&mut self, write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) {
        let before = self.bytes.len();
        // Writing to a Vec cannot fail.
        let _ = write(&mut self.bytes);
        self.total.fetch_add(self.bytes.len().wrapping_sub(before), Ordering::Relaxed);
    }

    /// Empties the buffer. Its bytes count until the result is dropped.
    pub fn take(&mut self) -> Bytes {
        Bytes::from_owner(std::mem::replace(self, Self::new(self.total)))
    }
}

impl Deref for MeteredBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl AsRef<[u8]> for MeteredBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for MeteredBuffer {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}
