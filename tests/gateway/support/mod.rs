//! The harness. Its calls block, each for a bounded time; one shared runtime does the I/O.

mod api_server;
mod body;
mod client;
mod cluster;
mod der;
mod endpoint;
mod etcd;
mod gateway;
mod jwt;
mod kubectl;
mod kubelet;
mod openshift;
mod pki;
mod port;
mod process;
mod reply;
mod scratch;
mod socket;
mod spdy;
mod stand_in;
mod tar;
mod wait;
mod websocket;

pub use client::{Client, Request};
pub use cluster::{Cluster, GATEWAY_USER, rule};
pub use endpoint::{Credential, Endpoint};
pub use etcd::Etcd;
pub use gateway::{Gateway, Mode, patched, propylon, write_config};
pub use http::{Method, Version};
pub use jwt::{ISSUER, SigningKey, account_claims, b64url, keys};
pub use kubectl::{Kubectl, Transport};
pub use openshift::{Encoding, Registry};
pub use pki::{Authority, Leaf, Subject, pem, pki};
pub use port::Port;
pub use process::{Process, command};
pub use reply::Reply;
pub use scratch::{Folder, pattern, repository, unique};
pub use serde_json::{Value, json};
pub use socket::Socket;
pub use stand_in::{StandIn, staff_certificate, staff_token};
pub use wait::{PATIENCE, eventually, now, until};
pub use websocket::{UPGRADE_TO_SPDY, UPGRADE_TO_WEBSOCKET, bearer_protocol};

/// Makes two tests of each `fn(Mode)`, one for each way of forwarding to a real API server.
macro_rules! in_both_modes {
    ($($test:ident),+ $(,)?) => {
        in_both_modes!(@ front_proxy FrontProxy $($test)+);
        in_both_modes!(@ impersonating Impersonation $($test)+);
    };
    (@ $module:ident $mode:ident $($test:ident)+) => {
        mod $module {
            $(
                #[test]
                #[ignore = "needs a control plane"]
                fn $test() {
                    super::$test($crate::support::Mode::$mode);
                }
            )+
        }
    };
}
pub(crate) use in_both_modes;
