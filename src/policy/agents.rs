//! An agent's token acts as its owner, within limits that no scope lifts.

use crate::base::model::explanation::{GROUP, ROBOT_TOKENS, TOKEN_REQUESTS};
use crate::base::model::recording::RECORDINGS;
use crate::base::model::stored::{OAUTH_GROUP, STORE_GROUP};
use crate::base::model::{RequestInfo, csr};

/// Returns what the request would do, if that is beyond any agent.
pub fn forbidden(info: &RequestInfo, is_upgrade: bool) -> Option<&'static str> {
    let is_read = matches!(&*info.verb, "get" | "list" | "watch");
    let mints = info.is_for(GROUP, TOKEN_REQUESTS)
        || info.is_for(GROUP, ROBOT_TOKENS)
        || (info.is_for("", "serviceaccounts") && info.subresource == "token")
        || (info.api_group == csr::GROUP && !is_read);
    let holds_credentials = info.api_group == STORE_GROUP
        || (info.api_group == OAUTH_GROUP && !info.resource.ends_with("oauthaccesstokens"))
        || info.subresource == "secrets";
    if info.opens_tunnel_to_pod()
        || info.subresource == "ephemeralcontainers"
        || (is_upgrade && info.verb != "watch" && info.subresource != "log")
    {
        Some("exec, attach, debug or port-forward")
    } else if info.is_proxied() {
        Some("use a proxy")
    } else if info.verb.starts_with("impersonate") {
        Some("impersonate")
    } else if mints {
        Some("mint credentials")
    } else if info.is_for(GROUP, RECORDINGS) {
        Some("read recordings, in which no Secret is masked")
    } else {
        holds_credentials.then_some("read stored credentials")
    }
}

/// Says whether an agent's own scope for `namespace` covers the request. Other subresources can act on a GET.
pub fn is_read_in(namespace: &str, info: &RequestInfo) -> bool {
    info.is_resource_request
        && (namespace == "*" || namespace == info.namespace)
        && matches!(&*info.verb, "get" | "list" | "watch")
        && matches!(&*info.subresource, "" | "status" | "scale" | "log")
}
