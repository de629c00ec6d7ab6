//! The harness. Its calls block, each for a bounded time; one shared runtime does the I/O.

mod api_server;
mod audit_log;
mod body;
mod client;
mod cluster;
mod endpoint;
mod etcd;
mod gateway;
mod jwt;
mod kubectl;
mod kubelet;
mod load;
mod openshift;
mod pki;
mod port;
mod process;
mod relay;
mod reply;
mod scratch;
mod shelf;
mod socket;
mod spdy;
mod stand_in;
mod wait;
mod websocket;

pub mod browser;
pub mod cloud;
pub mod cutting_proxy;
pub mod der;
pub mod forward_proxy;
pub mod frames;
pub mod issuer;
pub mod json_server;
pub mod newer_server;
pub mod page_server;
pub mod provider;
pub mod resuming;
pub mod reviewer;
pub mod revoking;
pub mod s3;
pub mod shell_streams;
pub mod slapd;
pub mod tar;
pub mod tls_front;
pub mod verdicts;

pub use audit_log::{AuditLog, audit_policy};
pub use body::{Feed, Pieces};
pub use client::{Client, Pending, Request};
pub use cluster::{Cluster, GATEWAY_USER, Shared, rule};
pub use endpoint::{Credential, Endpoint};
pub use etcd::Etcd;
pub use gateway::{Gateway, Mode, base_config, binary, patched, propylon, write_config};
pub use http::{Method, Version};
pub use jwt::{ISSUER, SigningKey, account_claims, b64url, keys};
pub use kubectl::{Kubectl, Transport};
pub use load::{Load, size};
pub use openshift::{Encoding, Keeper, Registry};
pub use pki::{Authority, Leaf, Subject, pem, pki};
pub use port::Port;
pub use process::{Process, command};
pub use relay::Relay;
pub use reply::Reply;
pub use scratch::{Folder, pattern, repository, unique};
pub use serde_json::{Value, json};
pub use shelf::{Backend, STORED_KINDS, Shelf};
pub use socket::{Socket, in_time};
pub use stand_in::{StandIn, policy_grant, staff_certificate, staff_token};
pub use wait::{PATIENCE, eventually, now, until, with_time_to_spare};
pub use websocket::{UPGRADE_TO_SPDY, UPGRADE_TO_WEBSOCKET, WebSocket, bearer_protocol};

/// Makes a module with a test of each function, which is given `$argument` and needs a real API server.
macro_rules! tests_with {
    ($module:ident, $argument:expr, $($test:ident)+) => {
        mod $module {
            $(
                #[test]
                #[ignore = "needs a control plane"]
                fn $test() {
                    super::$test($argument);
                }
            )+
        }
    };
}
pub(crate) use tests_with;

/// Makes two tests of each `fn(Mode)`, one for each way of forwarding to a real API server.
macro_rules! in_both_modes {
    ($($test:ident),+ $(,)?) => {
        $crate::support::tests_with!(front_proxy, $crate::support::Mode::FrontProxy, $($test)+);
        $crate::support::tests_with!(impersonating, $crate::support::Mode::Impersonation, $($test)+);
    };
}
pub(crate) use in_both_modes;

/// Makes two tests of each `fn(Backend)`, one for each store that replicas can share.
macro_rules! on_both_stores {
    ($($test:ident),+ $(,)?) => {
        $crate::support::tests_with!(on_etcd, $crate::support::Backend::Etcd, $($test)+);
        $crate::support::tests_with!(on_kubernetes, $crate::support::Backend::Kubernetes, $($test)+);
    };
}
pub(crate) use on_both_stores;
