//! The certificate controllers of one test: a signer name, a Lease and a store of its own.

use std::sync::Once;

use super::request::Asked;
use crate::support::*;

pub const GROUP: &str = "certificates.k8s.io";

pub struct Desk<'c> {
    pub cluster: &'c Cluster,
    pub shelf: Shelf<'c>,
    pub signer: String,
    lease_namespace: String,
}

/// Only in the shared cluster.
pub fn apply_shipped_rbac(cluster: &Cluster) {
    static APPLIED: Once = Once::new();
    APPLIED.call_once(|| {
        cluster.apply_shipped(
            "certificates.yaml",
            json!({"verb": "list", "group": GROUP, "resource": "certificatesigningrequests"}),
        )
    });
}

/// The `controllers.certificates` section, with the CA that only the gateway trusts.
pub fn signing(patch: Value) -> Value {
    let own = json!({"caCertFile": pki().clients.file, "caKeyFile": pki().clients.key_file()});
    json!({"controllers": {"certificates": patched(own, patch)}})
}

impl<'c> Desk<'c> {
    pub fn new(cluster: &'c Cluster) -> Self {
        apply_shipped_rbac(cluster);
        let (signer, lease_namespace) = (unique("test.example/client"), cluster.namespace());
        cluster.grant(
            GATEWAY_USER,
            "",
            &[patched(rule("approve sign", GROUP, "signers"), json!({"resourceNames": [signer]}))],
        );
        cluster.grant(
            GATEWAY_USER,
            &lease_namespace,
            &[rule("create get update", "coordination.k8s.io", "leases")],
        );
        Self { cluster, shelf: Shelf::new(cluster, Backend::Etcd), signer, lease_namespace }
    }

    pub fn patch(&self, section: Value) -> Value {
        let own = patched(signing(patched(json!({"signerName": self.signer}), section)), self.shelf.patch());
        patched(own, json!({"controllers": {"leaseNamespace": self.lease_namespace, "leaseDuration": "4s"}}))
    }

    pub fn gateway(&self, mode: Mode, section: Value) -> Gateway {
        self.cluster.gateway(mode, self.patch(section))
    }

    /// A new user who may make requests, and create these subresources.
    pub fn requester(&self, subresources: &[&str]) -> String {
        let user = unique("user");
        self.cluster.grant(&user, "", &[rule("create get", GROUP, "certificatesigningrequests")]);
        subresources.iter().for_each(|subresource| self.allow(&user, subresource));
        user
    }

    pub fn allow(&self, user: &str, subresource: &str) {
        self.cluster.grant(
            user,
            "",
            &[rule("create", GROUP, &format!("certificatesigningrequests/{subresource}"))],
        );
    }

    pub fn registry(&self) -> Registry<'_> {
        Registry(&self.shelf, Encoding::Json)
    }

    pub fn ask(&self, client: &Client, user: &str, groups: &[&str]) -> Asked {
        Asked::by(client, &self.signer, user, groups)
    }
}
