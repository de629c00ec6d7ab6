//! A store of one test's own in a cluster, read and written behind the gateway's back.
//!
//! Whichever the back end, keys are written as they are in OpenShift's etcd.

use std::sync::Once;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::*;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::openshift::Keeper;
use super::scratch::{repository, unique};

const ROOT: &str = "/openshift.io";
/// Each kind, and its folder.
pub const STORED_KINDS: [(&str, &str); 11] = [
    ("OAuthAccessToken", "oauth/accesstokens"),
    ("OAuthClient", "oauth/clients"),
    ("User", "users"),
    ("Group", "groups"),
    ("Identity", "useridentities"),
    ("Grant", "propylon/grants"),
    ("Meta", "propylon/meta"),
    ("UserLock", "propylon/locks"),
    ("Replica", "propylon/replicas"),
    ("Order", "propylon/orders"),
    ("Answer", "propylon/answers"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Etcd,
    Kubernetes,
}

pub struct Shelf<'c> {
    cluster: &'c Cluster,
    backend: Backend,
    /// An etcd prefix, or a namespace.
    place: String,
}

impl<'c> Shelf<'c> {
    /// Only in the shared cluster, which gets the CRD once.
    pub fn new(cluster: &'c Cluster, backend: Backend) -> Self {
        if backend == Backend::Etcd {
            return Self { cluster, backend, place: unique("/shelf") };
        }
        static DEFINED: Once = Once::new();
        let (kubectl, place) = (cluster.kubectl(), cluster.namespace());
        DEFINED.call_once(|| {
            kubectl.home.write("crd.yaml", kubectl.propylon("manifests store", 0));
            kubectl.ok("apply --server-side --force-conflicts -f crd.yaml");
            kubectl.ok("wait --for condition=Established -f crd.yaml");
        });
        let rbac = std::fs::read_to_string(repository("deploy/rbac/store.yaml")).unwrap();
        cluster.apply_rbac(&rbac.replace("namespace: propylon", &format!("namespace: {place}")));
        cluster.wait_until_gateway_may(json!({"verb": "list", "group": "store.propylon.internal", "resource": "storeentries", "namespace": place}));
        Self { cluster, backend, place }
    }

    /// For a gateway's configuration.
    pub fn patch(&self) -> Value {
        match self.backend {
            Backend::Etcd => json!({"store": {"etcd": {"prefix": self.place}}}),
            Backend::Kubernetes => json!({"store": {"etcd": null, "kubernetes": {"namespace": self.place}}}),
        }
    }

    fn in_etcd(&self, key: &str) -> String {
        key.replacen(ROOT, &self.place, 1)
    }

    /// The API path of all its StoreEntries.
    pub fn entries(&self) -> String {
        format!("/apis/store.propylon.internal/v1/namespaces/{}/storeentries", self.place)
    }

    /// The kind, the object's name and the resource's.
    fn parts(key: &str) -> (&'static str, &str, String) {
        let named = |(kind, folder): (&'static str, &str)| {
            Some((kind, key.strip_prefix(&format!("{ROOT}/{folder}/"))?))
        };
        let (kind, name) = STORED_KINDS.into_iter().find_map(named).unwrap();
        let hash: String =
            digest(&SHA256, name.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        (kind, name, format!("{}-{hash}", kind.to_lowercase()))
    }

    /// The API path of a StoreEntry.
    pub fn entry(&self, key: &str) -> String {
        format!("{}/{}", self.entries(), Self::parts(key).2)
    }

    pub fn delete(&self, key: &str) {
        match self.backend {
            Backend::Etcd => self.cluster.etcd.delete(&self.in_etcd(key)),
            Backend::Kubernetes => self.cluster.delete(&self.entry(key)),
        }
    }

    /// Each key that starts with `prefix`, its value as text, and whether it ends by itself.
    pub fn dump(&self, prefix: &str) -> Vec<(String, String, bool)> {
        if self.backend == Backend::Etcd {
            let all = self.cluster.etcd.dump(&self.place).into_iter();
            let all =
                all.map(|(key, value, is_leased)| (key.replacen(&self.place, ROOT, 1), value, is_leased));
            return all.filter(|(key, ..)| key.starts_with(prefix)).collect();
        }
        let list = self.cluster.admin.get(&self.entries()).send().ok().json();
        let all = list["items"].as_array().unwrap().iter().map(|entry| &entry["spec"]).map(|spec| {
            let folder = STORED_KINDS
                .iter()
                .find(|(kind, _)| spec["kind"] == *kind)
                .map_or("propylon", |(_, folder)| folder);
            let value = BASE64_STANDARD.decode(spec["value"].as_str().unwrap()).unwrap();
            (
                format!("{ROOT}/{folder}/{}", spec["name"].as_str().unwrap()),
                String::from_utf8_lossy(&value).into_owned(),
                spec["expires"].is_number(),
            )
        });
        all.filter(|(key, ..)| key.starts_with(prefix)).collect()
    }
}

impl Keeper for Shelf<'_> {
    fn keep(&self, key: &str, value: &[u8], seconds: Option<i64>) {
        if self.backend == Backend::Etcd {
            return self.cluster.etcd.keep(&self.in_etcd(key), value, seconds);
        }
        let (kind, name, resource) = Self::parts(key);
        let entry = json!({
            "apiVersion": "store.propylon.internal/v1",
            "kind": "StoreEntry",
            "metadata": {"name": resource, "labels": {"store.propylon.internal/kind": kind}},
            "spec": {"kind": kind, "name": name, "value": BASE64_STANDARD.encode(value), "expires": seconds.map(|life| super::now() + life)},
        });
        let created = self.cluster.admin.post(&self.entries(), &entry).send();
        if created.status == 409 {
            self.cluster.admin.patch(&format!("{}/{resource}", self.entries()), &entry).send()
        } else {
            created
        }
        .ok();
    }
}
