//! A control-plane node's folder, as `propylon pki` and `manifests` fill it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::support::*;

pub struct NodeFiles {
    /// Its home folder is the node's Kubernetes folder.
    pub shell: Kubectl,
    pub config: PathBuf,
    pub gateway: Port,
    pub api_server: Port,
}

pub fn yaml(file: &Path) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap()
}

/// A static pod's program and arguments.
pub fn command_line(file: &Path) -> Vec<String> {
    serde_json::from_value(yaml(file)["spec"]["containers"][0]["command"].take()).unwrap()
}

pub fn flags(file: &Path) -> BTreeMap<String, String> {
    let pairs = command_line(file).into_iter().filter_map(|word| {
        word.strip_prefix("--")?.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
    });
    pairs.collect()
}

impl NodeFiles {
    pub fn new(patch: Value) -> Self {
        let [gateway, api_server] = [Port::reserve(), Port::reserve()];
        let shell = Endpoint { address: api_server.address(), is_tls: true }.kubectl(&Credential::None);
        shell.propylon(
            &format!("pki create --dir pki --components --api-server https://{}", api_server.address()),
            0,
        );
        let config = json!({
            "apiVersion": "propylon/v1",
            "kind": "GatewayConfiguration",
            "serving": {"bindAddress": gateway.address(), "certFile": pki().server.cert_file, "keyFile": pki().server.key_file},
            "admin": {"bindAddress": "127.0.0.1:0"},
            "upstream": {
                "kubeconfig": "pki/gateway/upstream.kubeconfig",
                "requestHeader": {"certFile": "pki/front-proxy-client.crt", "keyFile": "pki/front-proxy-client.key"},
            },
            "authentication": {
                "x509": {"clientCAFile": "pki/gateway/client-ca.crt"},
                "serviceAccounts": {"issuers": ["https://kubernetes.default.svc.cluster.local"]},
                "tokenReview": {},
            },
        });
        Self {
            config: shell.home.write("gateway.json", patched(config, patch).to_string()),
            shell,
            gateway,
            api_server,
        }
    }

    pub fn path(&self, name: &str) -> String {
        self.shell.home.join(name).display().to_string()
    }

    /// Asserts the exit code, and gives what it printed to say so.
    #[track_caller]
    pub fn manifests(&self, line: &str, code: i32) -> String {
        let places = format!(
            "--config gateway.json --pki-dir {} --certificate-authority {}",
            self.path("pki"),
            pki().cluster.file.display()
        );
        self.shell.propylon(&format!("manifests {line} {places}"), code)
    }

    pub fn write_control_plane(&self, options: &str) {
        self.manifests(
            &format!(
                "control-plane --out . --force --kubernetes-dir {} {options}",
                self.shell.home.0.display()
            ),
            0,
        );
    }

    pub fn pod(&self, name: &str) -> PathBuf {
        self.shell.home.join(&format!("manifests/{name}.yaml"))
    }
}
