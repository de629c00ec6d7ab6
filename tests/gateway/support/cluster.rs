//! A control plane with one node, and the objects that tests set up in it as its administrator.

use std::ops::Deref;
use std::sync::{LazyLock, Once};

use base64::prelude::*;
use serde_json::{Value, json};

use super::api_server::{ApiServer, admin};
use super::client::Client;
use super::endpoint::Credential;
use super::etcd::Etcd;
use super::gateway::{Gateway, Mode, base_config, patched};
use super::jwt::keys;
use super::kubectl::Kubectl;
use super::kubelet::Kubelet;
use super::process::{Process, command};
use super::scratch::{Folder, repository, unique};
use super::wait::until;

/// The gateway's own identity. It has only the rights that the shipped RBAC gives its group.
pub const GATEWAY_USER: &str = "propylon";
const GATEWAY_GROUP: &str = "propylon:gateways";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const NODE: &str = "node";

pub struct Cluster {
    pub api: ApiServer,
    pub etcd: Etcd,
    pub kubelet: Kubelet,
    pub admin: Client,
    impersonation: Once,
}

/// The cluster that most tests use at once, each with names of its own.
pub struct Shared(&'static Cluster);

impl Deref for Shared {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.0
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.api.process.show_logs_if_failing();
    }
}

/// An RBAC rule; the words are separated by spaces.
pub fn rule(verbs: &str, api_group: &str, resources: &str) -> Value {
    let words = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
    json!({"verbs": words(verbs), "apiGroups": [api_group], "resources": words(resources)})
}

impl Cluster {
    pub fn shared() -> Shared {
        static SHARED: LazyLock<Cluster> = LazyLock::new(|| Cluster::start(&[]));
        Shared(&SHARED)
    }

    pub fn start(api_server_flags: &[&str]) -> Self {
        let etcd = Etcd::start();
        let api = ApiServer::start(&etcd, api_server_flags);
        // A connection for each request, since the server closes one that has been idle.
        let admin = api.client(&admin()).speaking(http::Version::HTTP_11);
        let cluster = Self { api, etcd, kubelet: Kubelet::start(), admin, impersonation: Once::new() };
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": cluster.kubelet.port}},
        });
        cluster.create("/api/v1/nodes", &json!({"metadata": {"name": NODE}, "status": status}));
        cluster.apply_shipped("gateway.yaml", json!({"verb": "list", "resource": "namespaces"}));
        cluster.apply_shipped("admission.yaml", json!({"verb": "get", "resource": "nodes"}));
        cluster
    }

    /// With only the named controllers, acting as the administrator.
    pub fn controller_manager(&self, controllers: &str) -> Process {
        let kubeconfig =
            Folder::new("controllers").write("kubeconfig", self.api.kubeconfig(&admin()).to_string());
        let mut manager = command("kube-controller-manager");
        manager
            .args(["--leader-elect=false", "--secure-port=0", "--controllers", controllers, "--kubeconfig"])
            .arg(kubeconfig);
        Process::spawn(manager)
    }

    pub fn kubectl(&self) -> Kubectl {
        self.api.kubectl(&admin())
    }

    /// Another API server on the same etcd.
    pub fn add_api_server(&self, flags: &[&str]) -> ApiServer {
        ApiServer::start(&self.etcd, flags)
    }

    pub fn apply_shipped(&self, file: &str, granted: Value) {
        self.apply_rbac(&std::fs::read_to_string(repository("deploy/rbac").join(file)).unwrap());
        self.wait_until_gateway_may(granted);
    }

    /// Applies roles and bindings without kubectl, whose discovery and OpenAPI cost the server half a second.
    pub fn apply_rbac(&self, manifest: &str) {
        let objects: Vec<Value> = serde_saphyr::from_str_multiple(manifest).unwrap();
        for object in objects {
            let (kind, metadata) = (object["kind"].as_str().unwrap().to_lowercase(), &object["metadata"]);
            let place = metadata["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
            let (place, name) = (place.unwrap_or_default(), metadata["name"].as_str().unwrap());
            let path = format!("{RBAC}{place}/{kind}s/{name}?fieldManager=tests&force=true");
            let request = self.admin.request(http::Method::PATCH, &path);
            request
                .header("content-type", "application/apply-patch+yaml")
                .body(object.to_string())
                .send()
                .ok();
        }
    }

    pub fn wait_until_gateway_may(&self, attributes: Value) {
        self.wait_until_allowed(json!({"groups": [GATEWAY_GROUP], "resourceAttributes": attributes}));
    }

    fn wait_until_allowed(&self, spec: Value) {
        let review = json!({"spec": spec});
        until("the API server knows of the grant", || {
            self.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"]
                == true
        });
    }

    /// A gateway's configuration, with this cluster's etcd as its store.
    pub fn config(&self, mode: Mode) -> Value {
        if mode == Mode::Impersonation {
            let granted = json!({"verb": "impersonate", "resource": "users"});
            self.impersonation.call_once(|| self.apply_shipped("impersonation.yaml", granted));
        }
        let config = base_config(mode, &self.api, &Credential::direct(GATEWAY_USER, &[GATEWAY_GROUP]));
        patched(config, json!({"store": {"etcd": {"urls": [self.etcd.endpoint.url()]}}}))
    }

    pub fn gateway(&self, mode: Mode, patch: Value) -> Gateway {
        Gateway::start(&patched(self.config(mode), patch))
    }

    #[track_caller]
    pub fn create(&self, collection: &str, object: &Value) -> Value {
        self.admin.post(collection, object).send().ok().json()
    }

    /// As `create`, giving the new object's UID.
    #[track_caller]
    fn create_for_uid(&self, collection: &str, object: &Value) -> String {
        self.create(collection, object)["metadata"]["uid"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.admin.delete(&format!("{path}?gracePeriodSeconds=0")).send().ok();
    }

    pub fn namespace(&self) -> String {
        let name = unique("test");
        self.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        name
    }

    pub fn config_map(&self, namespace: &str, name: &str) {
        self.create(
            &format!("/api/v1/namespaces/{namespace}/configmaps"),
            &json!({"metadata": {"name": name}}),
        );
    }

    /// Gives the role's name.
    pub fn cluster_role(&self, rules: &[Value]) -> String {
        let name = unique("role");
        self.create(&format!("{RBAC}/clusterroles"), &json!({"metadata": {"name": name}, "rules": rules}));
        name
    }

    /// Binds `user` in the namespace, or everywhere if that is empty, and gives the binding's path
    /// once the API server acts on it.
    pub fn grant(&self, user: &str, namespace: &str, rules: &[Value]) -> String {
        let name = self.cluster_role(rules);
        let bindings = match namespace {
            "" => format!("{RBAC}/clusterrolebindings"),
            _ => format!("{RBAC}/namespaces/{namespace}/rolebindings"),
        };
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": user}],
        });
        self.create(&bindings, &binding);
        let first = |list: &str| rules[0][list][0].as_str().unwrap_or_default();
        let (resource, subresource) = first("resources").split_once('/').unwrap_or((first("resources"), ""));
        let attributes = json!({
            "namespace": namespace,
            "verb": first("verbs"),
            "group": first("apiGroups"),
            "resource": resource,
            "subresource": subresource,
            "name": first("resourceNames"),
        });
        self.wait_until_allowed(json!({"user": user, "resourceAttributes": attributes}));
        format!("{bindings}/{name}")
    }

    /// A new namespace, and a new user who may do anything to its core objects.
    pub fn tenant(&self) -> (String, String) {
        let (namespace, user) = (self.namespace(), unique("user"));
        self.grant(&user, &namespace, &[rule("*", "", "*")]);
        (namespace, user)
    }

    /// Gives the account's UID.
    pub fn service_account(&self, namespace: &str, name: &str) -> String {
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        self.create_for_uid(&accounts, &json!({"metadata": {"name": name}}))
    }

    /// A token from the API server's TokenRequest.
    pub fn bound_token(&self, namespace: &str, account: &str, pod: Option<&str>) -> String {
        let object = pod.map(|name| json!({"apiVersion": "v1", "kind": "Pod", "name": name}));
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let issued = self.create(&path, &json!({"spec": {"boundObjectRef": object}}));
        issued["status"]["token"].as_str().unwrap().to_owned()
    }

    /// A token in a Secret of the account's name, as the token controller would make it.
    pub fn legacy_token(&self, namespace: &str, account: &str, uid: &str) -> String {
        let token = keys()[0].sign(&json!({
            "iss": "kubernetes/serviceaccount",
            "sub": format!("system:serviceaccount:{namespace}:{account}"),
            "kubernetes.io/serviceaccount/namespace": namespace,
            "kubernetes.io/serviceaccount/secret.name": account,
            "kubernetes.io/serviceaccount/service-account.name": account,
            "kubernetes.io/serviceaccount/service-account.uid": uid,
        }));
        let secret = json!({
            "metadata": {"name": account, "annotations": {"kubernetes.io/service-account.name": account}},
            "type": "kubernetes.io/service-account-token",
            "data": {"token": BASE64_STANDARD.encode(&token)},
        });
        self.create(&format!("/api/v1/namespaces/{namespace}/secrets"), &secret);
        token
    }

    /// A running pod of the stand-in kubelet, whose account has the pod's name. Gives its UID.
    pub fn pod(&self, namespace: &str, name: &str) -> String {
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        let containers = json!([{"name": "main", "image": "none", "stdin": true}]);
        let spec = json!({"nodeName": NODE, "serviceAccountName": name, "containers": containers});
        let uid = self.create_for_uid(&pods, &json!({"metadata": {"name": name}, "spec": spec}));
        let status =
            json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        self.admin.patch(&format!("{pods}/{name}/status"), &status).send().ok();
        uid
    }
}
