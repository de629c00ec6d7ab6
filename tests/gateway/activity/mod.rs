//! What people did, as the archived audit events tell it.

mod suggestions;
mod timeline;
