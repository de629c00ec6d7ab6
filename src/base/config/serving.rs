//! The `serving` and `admin` sections set up the gateway's listeners.

use std::net::{Ipv4Addr, SocketAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FilePath, Interval};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Serving {
    /// The TLS listener has this IP address and port. On any listener, `"[::]:8443"` takes both IP families,
    /// or IPv4 alone where the machine has no IPv6. `0.0.0.0` is IPv4 alone.
    pub bind_address: SocketAddr,
    /// Clients use this address. It counts as the gateway's own origin, and is the issuer for
    /// [sign-in](sign-in.md).
    #[serde(rename = "publicURL")]
    pub public_url: Option<String>,
    /// Holds the serving certificate and its chain. It is required. Any PEM file may have text between its
    /// blocks.
    pub cert_file: Option<FilePath>,
    /// Holds that certificate's key. It is required. Any private key is PKCS#1, SEC1 or PKCS#8, and is not
    /// encrypted.
    pub key_file: Option<FilePath>,
    /// Clients must use this version of TLS or a later one.
    #[serde(rename = "minTLSVersion")]
    pub min_tls_version: TlsVersion,
    /// Fails the handshake of a client with no trusted certificate. It needs `authentication.x509`.
    pub require_client_certificate: bool,
    /// The pages of these other [origins](authentication.md#origins) may call the gateway.
    pub allowed_origins: Vec<String>,
    /// These addresses or CIDR ranges may [name the client](traffic.md#behind-a-load-balancer).
    pub trusted_proxies: Vec<String>,
    /// Requires a PROXY protocol v2 header from `trustedProxies`.
    pub proxy_protocol: bool,
    /// This many client connections may be open at once, tunnels included. The limit on
    /// [open files](traffic.md#open-files) can lower it. At the limit, connections that have not
    /// authenticated are [evicted](traffic.md#memory-and-connections).
    pub max_connections: usize,
    /// This many [workers](architecture.md#threads) serve requests, from 1 to 256. The default is one for
    /// each core, and follows a container's CPU limit.
    pub threads: Option<usize>,
    /// The PROXY header and the TLS handshake may together take this long.
    pub handshake_timeout: Interval,
    /// A connection that carries no request for this long is closed.
    pub idle_timeout: Interval,
    /// [Keep-alives](traffic.md#keep-alives) are sent this often. `0s` sends none.
    pub keep_alive_interval: Interval,
    /// This much time passes between failing `/readyz` and the start of the [drain](traffic.md#shutdown).
    pub shutdown_delay: Interval,
    /// The drain may take this long at most.
    pub shutdown_timeout: Interval,
}

impl Default for Serving {
    fn default() -> Self {
        Self {
            bind_address: (Ipv4Addr::LOCALHOST, 8443).into(),
            public_url: None,
            cert_file: None,
            key_file: None,
            min_tls_version: TlsVersion::Tls12,
            require_client_certificate: false,
            allowed_origins: Vec::new(),
            trusted_proxies: Vec::new(),
            proxy_protocol: false,
            max_connections: 50_000,
            threads: None,
            handshake_timeout: Interval::seconds(10),
            // This is over client-go's 90 s, so that it is the client that closes an idle connection.
            idle_timeout: Interval::seconds(120),
            // This is under the 30 s of the least patient common load balancers.
            keep_alive_interval: Interval::seconds(20),
            shutdown_delay: Interval::seconds(3),
            shutdown_timeout: Interval::seconds(10),
        }
    }
}

/// Versions are named as in kube-apiserver's `--tls-min-version`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TlsVersion {
    #[serde(rename = "VersionTLS12")]
    Tls12,
    #[serde(rename = "VersionTLS13")]
    Tls13,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Admin {
    /// The admin listener has this IP address and port.
    pub bind_address: SocketAddr,
}

impl Default for Admin {
    fn default() -> Self {
        Self { bind_address: (Ipv4Addr::LOCALHOST, 8081).into() }
    }
}
