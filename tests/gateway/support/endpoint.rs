//! Where a server listens, and what a caller shows it.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::pki::{Leaf, Subject, pki};

#[derive(Clone)]
pub enum Credential {
    None,
    Token(String),
    Certificate(Leaf),
}

impl Credential {
    /// A certificate that only the gateway trusts.
    pub fn user(name: &str, groups: &[&str]) -> Self {
        Self::Certificate(pki().clients.issue(Subject::user(name, groups)))
    }

    /// A certificate that only the API server trusts.
    pub fn direct(name: &str, groups: &[&str]) -> Self {
        Self::Certificate(pki().cluster.issue(Subject::user(name, groups)))
    }
}

#[derive(Clone, Copy)]
pub struct Endpoint {
    pub address: SocketAddr,
    /// If so, its certificate is the cluster CA's.
    pub is_tls: bool,
}

impl Endpoint {
    pub fn url(&self) -> String {
        format!("{}://{}", if self.is_tls { "https" } else { "http" }, self.address)
    }

    pub fn kubeconfig(&self, credential: &Credential) -> Value {
        let user = match credential {
            Credential::None => json!({}),
            Credential::Token(token) => json!({"token": token}),
            Credential::Certificate(leaf) => {
                json!({"client-certificate": leaf.cert_file, "client-key": leaf.key_file})
            }
        };
        let cluster = json!({"server": self.url(), "certificate-authority": pki().cluster.file});
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        })
    }
}
