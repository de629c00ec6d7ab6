//! Propylon, an authenticating gateway for Kubernetes and OpenShift API servers.
//!
//! The product is the `propylon` command, and [`run`] is the library's whole public surface.

// A module imports only from the groups above its own, and no stage imports another.
mod model;

mod config;

mod telemetry;

mod runtime;

mod tls;

mod pki;

mod upstream;

mod cluster;
mod quota;
mod store;

mod admission;
mod audit;
mod authn;
mod authz;
mod flow;
mod impersonation;
mod locks;
mod request_info;
mod sanitize;

mod streams;

mod layers;
mod proxy;

mod oauth;

mod api;
mod console;
mod controllers;

mod pipeline;

mod server;

mod dev;
mod doctor;
mod load_test;
mod manifests;

mod cli;

#[cfg(any(test, feature = "internals"))]
#[doc(hidden)]
pub mod internals;

pub use cli::run;
