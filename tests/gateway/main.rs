//! End-to-end tests, which run the `propylon` binary and use nothing of its library.
//!
//! Those marked ignored need etcd, kube-apiserver and kubectl on `PATH`: `./scripts/test` runs them.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod support;

mod access;
mod activity;
mod admission;
mod anonymous;
mod audit;
mod audit_changes;
mod audit_policies;
mod authorization;
mod balancing;
mod certificates;
mod clusters;
mod configuration;
mod console;
mod credential_order;
mod credentials;
mod deploy;
mod dev;
mod differential;
mod embedded_store;
mod escalation;
mod everyday_kubectl;
mod exhaustion;
mod failover;
mod fleet;
mod flow_control;
mod forwarding;
mod guardrails;
mod identity_headers;
mod impersonation;
mod issuing;
mod kubeconfigs;
mod limits;
mod load_balancers;
mod load_test;
mod long_running;
mod networks;
mod oauth_tokens;
mod observability;
mod offers;
mod origins;
mod outages;
mod recording;
mod releases;
mod reloading;
mod remote_commands;
mod request_targets;
mod resumption;
mod revocation;
mod saved_files;
mod scopes;
mod secrecy;
mod service_accounts;
mod serving;
mod shipped_rbac;
mod shutdown;
mod sign_in;
mod streaming;
mod tunnels;
mod websocket_watches;
mod whoami;
mod workers;
mod yaml_aliases;
