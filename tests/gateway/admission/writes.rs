//! Every way in which a client can write an object.

use crate::support::*;

pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub const APPLY: &str = "application/apply-patch+yaml";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Json,
    Untyped,
    Yaml,
    Protobuf,
    Apply,
    JsonPatch,
    MergePatch,
    StrategicPatch,
}

pub const CREATES: [Way; 5] = [Way::Json, Way::Untyped, Way::Yaml, Way::Protobuf, Way::Apply];
pub const UPDATES: [Way; 7] =
    [Way::Json, Way::Yaml, Way::Protobuf, Way::Apply, Way::JsonPatch, Way::MergePatch, Way::StrategicPatch];

/// A tenant behind a gateway.
pub struct Writer<'c> {
    pub cluster: &'c Cluster,
    pub client: Client,
    pub namespace: String,
    pub user: String,
}

impl<'c> Writer<'c> {
    pub fn new(cluster: &'c Cluster, gateway: &Gateway) -> Self {
        let (namespace, user) = cluster.tenant();
        Self { cluster, client: gateway.client(&Credential::user(&user, &[])), namespace, user }
    }

    pub fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace)
    }

    pub fn stored(&self, path: &str) -> Value {
        self.cluster.admin.get(path).send().ok().json()
    }

    pub fn mark_namespace(&self, metadata: Value) {
        self.cluster.admin.patch(&self.path(""), &json!({"metadata": metadata})).send().ok();
    }

    pub fn send(
        &self,
        method: Method,
        target: &str,
        content_type: &str,
        body: impl Into<bytes::Bytes>,
    ) -> Reply {
        self.client.request(method, target).header("content-type", content_type).body(body).send()
    }

    pub fn create(&self, way: Way, collection: &str, object: &Value) -> Reply {
        match way {
            Way::Apply => {
                self.apply(&format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap()), object)
            }
            _ => self.state(way, Method::POST, collection, object),
        }
    }

    pub fn apply(&self, path: &str, object: &Value) -> Reply {
        let target = format!("{path}?fieldManager=test&force=true");
        self.send(Method::PATCH, &target, APPLY, serde_saphyr::to_string(object).unwrap())
    }

    /// Changes the object at `path` so that `change` holds of it, with no precondition.
    pub fn update(&self, way: Way, path: &str, change: impl Fn(&mut Value)) -> Reply {
        let old = self.stored(path.trim_end_matches("/finalize"));
        let mut new = old.clone();
        change(&mut new);
        let operations = json!(json_patch::diff(&old, &new));
        let unconditional =
            json!({"metadata": {"resourceVersion": null, "uid": null, "managedFields": null}});
        let new = patched(new, unconditional);
        match way {
            Way::JsonPatch => self.send(Method::PATCH, path, JSON_PATCH, operations.to_string()),
            Way::MergePatch => self.send(Method::PATCH, path, MERGE_PATCH, new.to_string()),
            Way::StrategicPatch => self.send(Method::PATCH, path, STRATEGIC_PATCH, new.to_string()),
            Way::Apply => self.apply(path, &new),
            // A custom resource takes no PUT without its version.
            _ if path.starts_with("/apis/") => {
                self.state(way, Method::PUT, path, &patched(new, json!({"metadata": old["metadata"]})))
            }
            _ => self.state(way, Method::PUT, path, &new),
        }
    }

    fn state(&self, way: Way, method: Method, path: &str, object: &Value) -> Reply {
        match way {
            Way::Untyped => self.client.request(method, path).body(object.to_string()).send(),
            Way::Yaml => {
                self.send(method, path, "application/yaml", serde_saphyr::to_string(object).unwrap())
            }
            Way::Protobuf => {
                // The API server's own encoding of it.
                let dry_run = self.cluster.admin.request(method.clone(), &format!("{path}?dryRun=All"));
                let encoded = dry_run.header("accept", PROTOBUF).body(object.to_string()).send().ok().body;
                assert!(encoded.starts_with(b"k8s\0"));
                self.send(method, path, PROTOBUF, encoded)
            }
            _ => self.send(method, path, "application/json; charset=utf-8", object.to_string()),
        }
    }
}

pub fn plugins(plugins: Value) -> Value {
    json!({"admission": {"plugins": plugins}})
}

/// With a new name, and one container unless `spec` has others.
pub fn pod(image: &str, spec: Value) -> Value {
    let spec = patched(json!({"containers": [{"name": "main", "image": image}]}), spec);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": unique("pod")}, "spec": spec})
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

#[track_caller]
pub fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "{text:?} lacks {expected:?}");
}
