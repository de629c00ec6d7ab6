//! Handles on the parts that `benches/` measures. Each is built from a configuration file, as `serve`
//! builds it, and panics if that fails.

mod caller;
mod gateway;
mod stages;
mod store;

pub use caller::{Caller, Request};
pub use gateway::WholeChain;
pub use stages::{Question, Stages, verb_of};
pub use store::Store;

const READY_WITHIN: std::time::Duration = std::time::Duration::from_secs(120);
