//! This folder is the running gateway. [`server`] accepts connections, [`chain`] lists the [`stages`]
//! that each request passes, and [`forward`] sends it upstream. [`wiring`] builds all of these from
//! a configuration. Start reading at `chain.rs`.

mod announce;
mod api;
mod approvals;
pub mod archive;
mod audit;
mod chain;
mod console;
mod controllers;
pub mod forward;
pub mod layers;
mod rate_limits;
pub mod recording;
pub mod server;
mod source;
pub mod stages;
mod streams;
pub mod webhook;
pub mod wiring;
