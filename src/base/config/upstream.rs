//! The `upstream` section says how the gateway reaches the API server, and how it passes on identities.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{FilePath, Interval};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Upstream {
    /// This is the home cluster's name in a [fleet](fleet.md). The default is `home`.
    pub name: Option<String>,
    /// Holds the gateway's own identity. Every kubeconfig of the gateway, a webhook's too, may use a client
    /// certificate, `token`, `tokenFile`, an exec plugin and a [`proxy-url`](networks.md#forward-proxies). It
    /// is read [as the commands read one](commands.md#the-commands-kubeconfig), but
    /// `insecure-skip-tls-verify`, `auth-provider`, `username` and `as` are refused. An exec plugin's
    /// credential is renewed halfway through its life, and at least every 5 minutes.
    pub kubeconfig: Option<FilePath>,
    /// Chooses a context of the kubeconfig. The default is its current one.
    pub context: Option<String>,
    /// Uses the pod's service account in place of a kubeconfig.
    pub in_cluster: bool,
    /// These are the servers' URLs, [with a path](networks.md#a-server-with-a-path) or without. They must be
    /// `https` for a cluster or with `requestHeader`. The default is the kubeconfig's server, or the pod's.
    pub servers: Vec<String>,
    /// Holds the CAs of the servers' certificates. The default is the kubeconfig's or the pod's, or else the
    /// system's.
    pub ca_file: Option<FilePath>,
    /// The servers' certificates must be for this name. The default is the kubeconfig's, or else each URL's
    /// host.
    pub server_name: Option<String>,
    /// Passes identities on in headers, as a front proxy. The four headers must match the API server's flags.
    pub request_header: Option<RequestHeader>,
    /// These further extra keys are sent when impersonating. Case matters, here and in the grant.
    pub forward_extras: Vec<String>,
    /// These further headers are removed from requests. A final `*` makes a prefix.
    pub strip_headers: Vec<String>,
    /// A short request waits this long for its reply to start, or to move.
    pub request_timeout: Interval,
    /// A mirror grants access for this long after its watch is cut off, and a stream stays open
    /// [unchecked](revocation.md#outages) for as long.
    pub max_staleness: Interval,
}

impl Default for Upstream {
    fn default() -> Self {
        Self {
            name: None,
            kubeconfig: None,
            context: None,
            in_cluster: false,
            servers: Vec::new(),
            ca_file: None,
            server_name: None,
            request_header: None,
            forward_extras: Vec::new(),
            strip_headers: Vec::new(),
            // This is just over the API server's own 60 s, so that its more precise answer comes first.
            request_timeout: Interval::seconds(65),
            max_staleness: Interval::seconds(60),
        }
    }
}

impl Upstream {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("home")
    }

    /// Says whether the upstream is an API server that the gateway has an identity on.
    pub fn is_cluster(&self) -> bool {
        self.kubeconfig.is_some() || self.in_cluster
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RequestHeader {
    /// Holds the front proxy's client certificate. It is required.
    pub cert_file: Option<FilePath>,
    /// Holds that certificate's key. It is required.
    pub key_file: Option<FilePath>,
    /// This header carries the user's name.
    pub username_header: String,
    /// This header carries the user's UID.
    pub uid_header: String,
    /// This header carries the user's groups.
    pub group_header: String,
    /// The headers that carry the user's extras start with this.
    pub extra_header_prefix: String,
}

impl Default for RequestHeader {
    fn default() -> Self {
        Self {
            cert_file: None,
            key_file: None,
            username_header: "X-Remote-User".to_owned(),
            uid_header: "X-Remote-Uid".to_owned(),
            group_header: "X-Remote-Group".to_owned(),
            extra_header_prefix: "X-Remote-Extra-".to_owned(),
        }
    }
}
