//! `dev` runs etcd, an API server and perhaps a controller manager on loopback. The gateway is their front
//! proxy.

mod children;
mod kubelet;
mod process_group;

use std::net::SocketAddr;
use std::path::PathBuf;

pub use children::Children;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::folder::Folder;
use super::kubeconfig::Kubeconfig;
use super::pki;
use super::port::Reserved;
use super::session::Session;
use super::tools::{self, Version};
use super::wait::until_ready;
use super::{DevError, samples};
use crate::base::pki::layout;
use crate::commands::manifests::flags::{self, Pki};

const ETCD: &str = "etcd";
const API_SERVER: &str = "kube-apiserver";
const CONTROLLER_MANAGER: &str = "kube-controller-manager";

/// This kubeconfig reaches the API server without the gateway.
pub const SUPER_ADMIN_KUBECONFIG: &str = "super-admin.conf";
const CONTROLLER_MANAGER_KUBECONFIG: &str = "controller-manager.conf";
pub const GATEWAY_KUBECONFIG: &str = "gateway.kubeconfig";
const GATEWAY_RBAC: [&str; 3] = [
    include_str!("../../../../deploy/rbac/gateway.yaml"),
    include_str!("../../../../deploy/rbac/leases.yaml"),
    include_str!("../../../../deploy/rbac/certificates.yaml"),
];
const SELF_CLIENTS: &str = include_str!("../assets/self-clients.yaml");

/// These are the paths of the installed programs.
pub struct ControlPlane {
    etcd: PathBuf,
    api_server: PathBuf,
    controller_manager: Option<PathBuf>,
}

impl ControlPlane {
    /// Finds the programs, or fails with the names of those that are missing.
    pub fn find() -> Result<Self, String> {
        match (tools::find(ETCD), tools::find(API_SERVER)) {
            (Some(etcd), Some(api_server)) => {
                Ok(Self { etcd, api_server, controller_manager: tools::find(CONTROLLER_MANAGER) })
            }
            (Some(_), None) => Err(API_SERVER.to_owned()),
            (None, Some(_)) => Err(ETCD.to_owned()),
            (None, None) => Err(format!("{ETCD} or {API_SERVER}")),
        }
    }

    /// Returns the sections of the gateway's configuration that front this control plane.
    pub async fn start(&self, folder: &Folder, children: &mut Children) -> Result<Value, DevError> {
        let versions = tokio::try_join!(tools::version(&self.etcd), tools::version(&self.api_server))?;
        let etcd = self.start_etcd(folder, children).await?;
        let api_server = self.start_api_server(versions, etcd, folder, children).await?;
        for (file, user) in [
            (SUPER_ADMIN_KUBECONFIG, layout::SUPER_ADMIN),
            (CONTROLLER_MANAGER_KUBECONFIG, layout::CONTROLLER_MANAGER),
            (GATEWAY_KUBECONFIG, layout::GATEWAY_CLIENT),
        ] {
            Kubeconfig::new(folder, api_server, &layout::CLUSTER_CA)?.with_certificate(&user)?.write(file)?;
        }
        children.alive_during(populate(folder)).await?;
        self.start_controller_manager(folder, children)?;
        Ok(json!({
            "upstream": {
                "kubeconfig": GATEWAY_KUBECONFIG,
                "requestHeader": {
                    "certFile": pki::certificate_file(&layout::FRONT_PROXY_CLIENT),
                    "keyFile": pki::key_file(&layout::FRONT_PROXY_CLIENT),
                },
            },
            "authentication": {"serviceAccounts": {"issuers": [flags::SERVICE_ACCOUNT_ISSUER]}},
            "controllers": {
                "certificates": {
                    "caCertFile": pki::certificate_file(&layout::CLIENT_CA),
                    "caKeyFile": pki::key_file(&layout::CLIENT_CA),
                },
            },
        }))
    }

    async fn start_etcd(&self, folder: &Folder, children: &mut Children) -> Result<SocketAddr, DevError> {
        let [clients, peers] = [Reserved::any()?, Reserved::any()?].map(Reserved::release);
        children.start(ETCD, &self.etcd, &flags::etcd(Pki(pki::FOLDER), "etcd", clients, peers), folder)?;
        children.alive_during(until_ready(ETCD, async || TcpStream::connect(clients).await)).await?;
        Ok(clients)
    }

    async fn start_api_server(
        &self,
        (etcd_version, [_, minor_version, _]): (Version, Version),
        etcd: SocketAddr,
        folder: &Folder,
        children: &mut Children,
    ) -> Result<SocketAddr, DevError> {
        let address = Reserved::any()?.release();
        let mut flags =
            flags::api_server(Pki(pki::FOLDER), minor_version, address, &[format!("https://{etcd}")])
                // A loopback address is not a valid endpoint of the `kubernetes` Service.
                .with("endpoint-reconciler-type", "none");
        if minor_version >= 27 {
            // Without this, an open watch would hold up the API server's exit for a minute.
            flags = flags.with("shutdown-watch-termination-grace-period", "1s");
            if !reports_watch_progress(etcd_version) {
                flags = flags.with("feature-gates", "WatchList=false");
            }
        }
        if self.controller_manager.is_none() {
            // Pods would be refused for want of a default service account.
            flags = flags.with("disable-admission-plugins", "ServiceAccount");
        }
        children.start(API_SERVER, &self.api_server, &flags, folder)?;
        children.alive_during(until_ready(API_SERVER, async || TcpStream::connect(address).await)).await?;
        Ok(address)
    }

    fn start_controller_manager(&self, folder: &Folder, children: &mut Children) -> Result<(), DevError> {
        let Some(program) = &self.controller_manager else {
            tracing::warn!(
                "no {CONTROLLER_MANAGER} in {}: Deployments make no pods, deleted namespaces linger, and \
                 the roles view, edit and admin stay empty",
                tools::SEARCH_PATH
            );
            return Ok(());
        };
        let flags = flags::controller_manager(Pki(pki::FOLDER), CONTROLLER_MANAGER_KUBECONFIG)
            .with("secure-port", 0)
            // A second run would wait out the first one's lease.
            .with("leader-elect", false)
            // It creates this folder, by default under /usr.
            .with("flex-volume-plugin-dir", "volume-plugins");
        children.start(CONTROLLER_MANAGER, program, &flags, folder)
    }
}

async fn populate(folder: &Folder) -> Result<(), DevError> {
    let session = Session::open(&folder.path(SUPER_ADMIN_KUBECONFIG), None)?;
    until_ready(API_SERVER, async || session.check_ready().await).await?;
    for manifest in GATEWAY_RBAC.into_iter().chain([samples::NAMESPACE_MANIFEST, samples::RBAC, SELF_CLIENTS])
    {
        session.apply(manifest).await?;
    }
    session.apply(&kubelet::start()?).await
}

/// Without progress reports, a watch that starts with a streamed list ends in a timeout.
fn reports_watch_progress(etcd: Version) -> bool {
    etcd >= [3, 5, 13] || ([3, 4, 31]..[3, 5, 0]).contains(&etcd)
}
