//! End-to-end tests, which run the `propylon` binary and use nothing of its library.
//!
//! Those marked ignored need etcd, kube-apiserver and kubectl on `PATH`: `./scripts/test` runs them.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod support;

mod admission;
mod anonymous;
mod authorization;
mod certificates;
mod configuration;
mod credential_order;
mod dev;
mod differential;
mod everyday_kubectl;
mod forwarding;
mod identity_headers;
mod impersonation;
mod load_test;
mod oauth_tokens;
mod origins;
mod outages;
mod remote_commands;
mod request_targets;
mod saved_files;
mod scopes;
mod secrecy;
mod service_accounts;
mod serving;
mod shipped_rbac;
mod streaming;
mod tunnels;
mod websocket_watches;
mod whoami;
