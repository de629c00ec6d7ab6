//! Recordings are kept in the archive as `format` lays them out, and are read, searched and verified here.

pub mod format;
