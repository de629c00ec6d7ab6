//! Keys and certificates: which there are, how each is made, and keeping a folder of them usable.

mod files;
mod issue;
pub mod layout;

pub use files::{FOLDER, certificate_file, ensure_all, key_file};
