//! Tests of the built binary.

#![allow(clippy::unwrap_used, clippy::panic)]

mod dev;
