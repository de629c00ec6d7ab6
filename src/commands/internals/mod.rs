//! These functions assert what must hold of each parser on any input, for the property tests and `fuzz/`.
//!
//! No part of the public promise: it may change in any release. Each function panics on a violation.

#![allow(clippy::expect_used)]

pub mod bench;
mod request_info;
mod scopes;
mod selectors;
pub(crate) mod shell_frames;
mod stored_values;
mod subprotocol;
#[cfg(test)]
mod tests;

pub use request_info::request_info;
pub use scopes::scopes;
pub use selectors::{field_selector, label_selector};
pub use shell_frames::shell_frames;
pub use stored_values::stored_values;
pub use subprotocol::subprotocol;
