//! OpenShift's `projects` are the namespaces that the caller may get. With `authorization.filterNamespaces`,
//! so are the `namespaces` of someone who may not list them all.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::resource::Cell::{Age, Text};
use super::resource::{Column, Description, Resource, ResourceRequest};
use crate::base::model::stored::PROJECT_GROUP;
use crate::base::model::{Refusal, Witness};
use crate::cluster::{Index, Namespace};
use crate::policy::rbac::get_namespace;
use crate::policy::{Authorizer, UpstreamCheck};

pub static PROJECTS: Description = Description {
    group: PROJECT_GROUP,
    plural: "projects",
    kind: "Project",
    verbs: &["get", "list", "watch"],
    columns: &[
        Column("Display Name", Text("/metadata/annotations/openshift.io~1display-name")),
        Column("Status", Text("/status/phase")),
    ],
    fields: &["status.phase"],
};

pub static NAMESPACES: Description = Description {
    group: "",
    plural: "namespaces",
    kind: "Namespace",
    verbs: &["list", "watch"],
    columns: &[Column("Status", Text("/status/phase")), Column("Age", Age("/metadata/creationTimestamp"))],
    fields: &["status.phase"],
};

pub struct Projects {
    pub description: &'static Description,
    pub authorizer: Arc<Authorizer>,
    pub namespaces: Arc<Index<Namespace>>,
}

#[async_trait]
impl Resource for Projects {
    fn description(&self) -> &'static Description {
        self.description
    }

    fn witnesses(&self) -> Vec<Witness> {
        self.authorizer.namespaces_witness().into_iter().chain([self.namespaces.witness_all()]).collect()
    }

    async fn list(&self, request: &ResourceRequest) -> Result<Vec<Value>, Refusal> {
        let stale = |cause| Refusal::unavailable("projects cannot be listed now").because(cause);
        self.namespaces.freshness().check().map_err(stale)?;
        let names = self
            .authorizer
            .gettable_namespaces(&request.subject, request.impersonator(), || self.namespaces.names())
            .await?;
        Ok(names
            .iter()
            .filter_map(|name| Some(object(self.description, &*self.namespaces.mirrored("", name)?)))
            .collect())
    }

    /// Whoever may not get a project does not learn whether it exists.
    async fn get(&self, request: &ResourceRequest) -> Result<Value, Refusal> {
        let name = &request.info.name;
        let permission = get_namespace(name);
        let question = request.question(&permission).with(UpstreamCheck::UnlessMirrored);
        if let Err(refusal) = self.authorizer.require(question).await {
            let forbidden = Refusal::not_authorized(&request.subject, &request.info, "");
            return Err(if refusal.is_doubt() { refusal } else { forbidden });
        }
        let found = self.namespaces.get("", name, |_| true).await;
        let found =
            found.map_err(|cause| Refusal::unavailable("the project cannot be read now").because(cause))?;
        Ok(object(self.description, &*found.ok_or_else(|| self.description.not_found(name))?))
    }
}

fn object(description: &Description, namespace: &Namespace) -> Value {
    let metadata = json!({
        "name": namespace.name,
        "uid": namespace.uid,
        "resourceVersion": namespace.resource_version,
        "creationTimestamp": namespace.creation_timestamp,
        "labels": namespace.labels,
        "annotations": namespace.annotations,
    });
    let phase = if namespace.deletion_timestamp.is_some() { "Terminating" } else { "Active" };
    description.object(metadata, json!({"spec": {}, "status": {"phase": phase}}))
}
