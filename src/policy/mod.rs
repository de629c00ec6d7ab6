//! This folder works out what someone may do. [`request_info`] reads what a request asks for, `decide.rs`
//! says whether it is allowed, and [`admission`] then judges the object that a write carries.

mod abac;
mod act_as;
pub mod admission;
mod agents;
mod authorizer;
mod built_in;
mod decide;
mod explain;
pub mod fleet;
pub mod guardrails;
pub mod impersonation;
pub mod matching;
mod namespaces;
mod offers;
pub mod quota;
pub mod rbac;
mod recheck;
mod recordings;
pub mod request_info;
mod review;
pub mod scopes;

pub use authorizer::Authorizer;
pub use decide::{Notes, Question, UpstreamCheck, review_permission};
pub use review::{SETTLING_TIME, unsettled_life};
