//! Recordings are kept in the archive as `format` lays them out, and are read, searched and verified here.

mod cast;
mod entries;
pub mod format;
mod reader;
mod search;
mod segments;
#[cfg(test)]
pub mod tests;

pub use cast::Cast;
pub use entries::{Catalogue, Heartbeats, MAX_LISTED, Recording, SILENCE};
pub use reader::verify;
pub use search::{Findings, MAX_SOUGHT_CHARS, search};
pub use segments::{join, segments_in};
