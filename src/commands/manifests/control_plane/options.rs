//! An operator shapes a control plane with these flags, which are checked before any file is made.

use std::net::IpAddr;

use clap::Args;
use ipnet::IpNet;

use crate::base::config::Faults;
use crate::commands::manifests::flags::SERVICE_SUBNET;
use crate::commands::manifests::via_gateway::{ViaGateway, absolute};

const OLDEST_MINOR_VERSION: u32 = 31;
/// The controller manager keeps a bit for each node's range, and refuses more than 2^16.
const MOST_NODE_BITS: u8 = 16;

#[derive(Args)]
#[group(skip)]
pub struct ControlPlane {
    #[command(flatten)]
    pub(super) gateway: ViaGateway,
    /// This node's address, at which pods and other nodes reach its API server
    #[arg(long, value_name = "ADDRESS")]
    pub(super) advertise_address: IpAddr,
    /// The API server's port
    #[arg(long, default_value = "6443", value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) port: u16,
    /// The tag of Kubernetes' images
    #[arg(long, value_name = "VERSION", default_value = "v1.34.3", value_parser = version)]
    pub(super) kubernetes_version: (String, u32),
    /// Where the images are
    #[arg(long, value_name = "PREFIX", default_value = "registry.k8s.io")]
    pub(super) image_repository: String,
    /// The node's folder for the kubeconfigs
    #[arg(long, value_name = "FOLDER", default_value = "/etc/kubernetes", value_parser = absolute)]
    pub(super) kubernetes_dir: String,
    /// The members of an external etcd; without them a local one gets a pod. That is one member on loopback,
    /// so several nodes need this flag
    #[arg(long, value_name = "URLS", value_delimiter = ',', value_parser = etcd_url, conflicts_with_all = ["etcd_arguments", "etcd_version"])]
    pub(super) etcd_servers: Vec<String>,
    /// The tag of the local etcd's image
    #[arg(long, value_name = "VERSION", default_value = "3.6.5-0")]
    pub(super) etcd_version: String,
    /// The API server's, in order
    #[arg(long = "authorization-mode", value_name = "MODES", value_delimiter = ',', default_value = "Node,RBAC",
        value_parser = ["Node", "RBAC", "ABAC", "Webhook", "AlwaysAllow", "AlwaysDeny"])]
    pub(super) authorization_modes: Vec<String>,
    /// The range of Services' addresses, or one for each IP family
    #[arg(long = "service-subnet", value_name = "CIDRS", value_delimiter = ',', default_value = SERVICE_SUBNET)]
    pub(super) service_subnets: Vec<IpNet>,
    /// Likewise for pods; with it, the controller manager gives each node a part
    #[arg(long = "pod-subnet", value_name = "CIDRS", value_delimiter = ',')]
    pub(super) pod_subnets: Vec<IpNet>,
    /// The prefix length of a node's IPv4 part
    #[arg(long, value_name = "BITS", default_value = "24", requires = "pod_subnets")]
    node_mask_size: u8,
    /// Likewise for IPv6
    #[arg(long, value_name = "BITS", default_value = "64", requires = "pod_subnets")]
    node_mask_size_ipv6: u8,
    /// The node does not hold ca.key, so the controller manager signs nothing
    #[arg(long)]
    pub(super) external_ca: bool,
    /// A further flag for the API server, or another value for one; may be repeated. A file that it names is
    /// mounted
    #[arg(long = "api-server-arg", value_name = "NAME=VALUE", value_parser = argument, allow_hyphen_values = true)]
    pub(super) api_server_arguments: Vec<(String, String)>,
    /// Likewise for the controller manager
    #[arg(long = "controller-manager-arg", value_name = "NAME=VALUE", value_parser = argument, allow_hyphen_values = true)]
    pub(super) manager_arguments: Vec<(String, String)>,
    /// Likewise for the scheduler
    #[arg(long = "scheduler-arg", value_name = "NAME=VALUE", value_parser = argument, allow_hyphen_values = true)]
    pub(super) scheduler_arguments: Vec<(String, String)>,
    /// Likewise for the local etcd
    #[arg(long = "etcd-arg", value_name = "NAME=VALUE", value_parser = argument, allow_hyphen_values = true)]
    pub(super) etcd_arguments: Vec<(String, String)>,
}

/// Parses a version into an image tag and its minor number.
fn version(text: &str) -> Result<(String, u32), String> {
    let bare = text.trim_start_matches('v');
    let minor = bare.strip_prefix("1.").and_then(|rest| rest.split_once('.')?.0.parse().ok());
    let minor = minor.filter(|minor| *minor >= OLDEST_MINOR_VERSION);
    minor
        .map(|minor| (format!("v{bare}"), minor))
        .ok_or_else(|| format!("write it as in v1.34.3, from v1.{OLDEST_MINOR_VERSION}.0 on"))
}

fn etcd_url(text: &str) -> Result<String, &'static str> {
    let is_url = url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    is_url.then(|| text.to_owned()).ok_or("write it as in https://etcd.example:2379")
}

fn argument(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |name: &str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let pair = text.trim_start_matches('-').split_once('=').filter(|(name, _)| is_name(name));
    pair.map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("write NAME=VALUE, as in profiling=false")
}

impl ControlPlane {
    /// Returns the suffix of the flag for a subnet's family, and the size of a node's part.
    pub(super) fn node_mask(&self, subnet: &IpNet) -> (&'static str, u8) {
        match subnet {
            IpNet::V4(_) => ("ipv4", self.node_mask_size),
            IpNet::V6(_) => ("ipv6", self.node_mask_size_ipv6),
        }
    }

    /// Refuses what would otherwise show only as a pod that keeps restarting.
    pub(super) fn check(&self, faults: &mut Faults) {
        for (flag, subnets) in
            [("--service-subnet", &self.service_subnets), ("--pod-subnet", &self.pod_subnets)]
        {
            let count =
                |is_ipv4: bool| subnets.iter().filter(|subnet| subnet.addr().is_ipv4() == is_ipv4).count();
            if count(true).max(count(false)) > 1 {
                faults.add(flag, "takes at most one range of each IP family");
            }
        }
        for pods in &self.pod_subnets {
            let sizes = pods.prefix_len()..=pods.max_prefix_len().min(pods.prefix_len() + MOST_NODE_BITS);
            if !sizes.contains(&self.node_mask(pods).1) {
                let flag = if pods.addr().is_ipv4() { "--node-mask-size" } else { "--node-mask-size-ipv6" };
                faults.add(flag, format!("must be from {} to {} for {pods}", sizes.start(), sizes.end()));
            }
            if self.service_subnets.iter().any(|services| services.contains(pods) || pods.contains(services))
            {
                faults.add("--pod-subnet", format!("{pods} overlaps the Services' range"));
            }
        }
        for (mode, needed) in
            [("Webhook", "authorization-webhook-config-file"), ("ABAC", "authorization-policy-file")]
        {
            if self.authorization_modes.iter().any(|own| own == mode)
                && self.api_server_arguments.iter().all(|(name, _)| name != needed)
            {
                faults.add("--authorization-mode", format!("{mode} needs --api-server-arg {needed}=FILE"));
            }
        }
    }
}
