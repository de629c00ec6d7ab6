//! Propylon, an authenticating gateway for Kubernetes and OpenShift API servers.

mod config;
mod model;
mod runtime;
mod store;
mod telemetry;
mod tls;
