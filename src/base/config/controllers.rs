//! The `controllers` section sets up leader election and the certificate controllers.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{FilePath, Interval};
use crate::base::model::csr;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Controllers {
    /// This namespace holds the Leases by which replicas choose who runs each controller. See
    /// [leases.yaml](../deploy/rbac/leases.yaml).
    pub lease_namespace: String,
    /// A leader that has gone silent keeps its Lease for this long. It must be at least `2s`.
    pub lease_duration: Interval,
    /// Issues short-lived [client certificates](certificates.md). It is off unless present.
    pub certificates: Option<Certificates>,
}

impl Default for Controllers {
    fn default() -> Self {
        Self {
            lease_namespace: "kube-system".to_owned(),
            lease_duration: Interval::seconds(15),
            certificates: None,
        }
    }
}

/// These settings are for the approver, signer and cleaner of CertificateSigningRequests.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Certificates {
    /// The gateway answers only requests with this `spec.signerName`. Name it in
    /// [certificates.yaml](../deploy/rbac/certificates.yaml) too.
    pub signer_name: String,
    /// Holds the signing CA's certificate.
    pub ca_cert_file: Option<FilePath>,
    /// Holds the signing CA's key. Without it the controllers stay off, but a named file that is missing
    /// fails start-up.
    pub ca_key_file: Option<FilePath>,
    /// No certificate lasts longer than this, which must be at least `10m`. A request's `expirationSeconds`
    /// can shorten it.
    pub duration: Interval,
    /// Also answers for `kubernetes.io/kube-apiserver-client-kubelet`, where the controller manager does not.
    /// It is off unless present.
    pub kubelet_clients: Option<KubeletClients>,
    /// An issued, denied or failed request is kept for this long.
    pub keep_finished: Interval,
    /// A request that is not issued, denied or failed is kept for this long.
    pub keep_pending: Interval,
}

impl Default for Certificates {
    fn default() -> Self {
        Self {
            signer_name: csr::OWN_SIGNER.to_owned(),
            ca_cert_file: None,
            ca_key_file: None,
            duration: Interval::seconds(8 * 3600),
            kubelet_clients: None,
            keep_finished: Interval::seconds(3600),
            keep_pending: Interval::seconds(24 * 3600),
        }
    }
}

impl Certificates {
    pub fn signs_for_kubelets(&self) -> bool {
        self.ca_key_file.is_some()
            && (self.kubelet_clients.is_some() || self.signer_name == csr::KUBELET_SIGNER)
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KubeletClients {
    /// No kubelet's certificate lasts longer than this. The default is `controllers.certificates.duration`. A
    /// node that is off for longer needs a new bootstrap token, so choose weeks.
    pub duration: Option<Interval>,
}
