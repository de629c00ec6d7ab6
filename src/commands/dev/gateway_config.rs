//! `dev` writes the gateway's configuration to a file, as an operator would, so that it serves as an example.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::DevError;
use super::folder::Folder;
use super::pki::{certificate_file, key_file};
use super::samples::{self, Samples};
use crate::base::pki::layout;

pub const FILE: &str = "gateway.yaml";
const AUDIT_POLICY: &str = "audit-policy.yaml";

/// Writes the file and returns its path. `sections` holds what depends on the upstream.
pub fn write(
    folder: &Folder,
    gateway: SocketAddr,
    admin: SocketAddr,
    samples: &Samples,
    sections: Value,
) -> Result<PathBuf, DevError> {
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata"}],
    });
    folder.write_yaml(AUDIT_POLICY, &policy)?;
    let mut config = json!({
        "apiVersion": "propylon/v1",
        "kind": "GatewayConfiguration",
        "serving": {
            "bindAddress": gateway,
            "publicURL": format!("https://{gateway}"),
            "certFile": certificate_file(&layout::GATEWAY_SERVER),
            "keyFile": key_file(&layout::GATEWAY_SERVER),
            // No load balancer stands in front, and Ctrl-C should be quick.
            "shutdownDelay": "0s",
            "shutdownTimeout": "2s",
        },
        "admin": {"bindAddress": admin},
        "console": {"caFile": certificate_file(&layout::GATEWAY_CA)},
        "store": samples.store_section(),
        "archive": {"folder": "archive"},
        "recording": {},
        "audit": {"policyFile": AUDIT_POLICY, "archive": true},
    });
    if let (Some(config), Value::Object(sections)) = (config.as_object_mut(), sections) {
        config.extend(sections);
    }
    if let Some(oauth) = &samples.oauth {
        config["oauth"] = oauth.clone();
        config["accessRequests"] = samples::access_requests();
        config["guardrails"] = samples::guardrails();
    }
    if samples.users.iter().any(|sample| sample.certificate.is_some()) {
        config["authentication"]["x509"] = json!({"clientCAFile": certificate_file(&layout::CLIENT_CA)});
    }
    folder.write_yaml(FILE, &config)?;
    Ok(folder.path(FILE))
}
