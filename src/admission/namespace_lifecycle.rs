//! Keeps writes out of namespaces that are missing or terminating, and keeps the essential ones.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Operation, Plugin, Write};
use crate::cluster::{Index, Namespace};
use crate::model::{Refusal, RequestInfo};

const IMMORTAL: [&str; 3] = ["default", "kube-system", "kube-public"];

pub struct NamespaceLifecycle {
    pub namespaces: Arc<Index<Namespace>>,
}

impl NamespaceLifecycle {
    pub const NAME: &str = "NamespaceLifecycle";
}

#[async_trait]
impl Plugin for NamespaceLifecycle {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn handles(&self, operation: Operation, info: &RequestInfo) -> bool {
        match operation {
            Operation::Delete => info.is_for("", "namespaces"),
            // An access review must not reveal whether a namespace exists.
            Operation::Create | Operation::Update => {
                info.is_namespaced() && !info.resource.ends_with("accessreviews")
            }
            Operation::Connect => false,
        }
    }

    async fn admit(&self, write: &mut Write<'_>) -> Result<(), Refusal> {
        let info = write.info.clone();
        if write.operation == Operation::Delete {
            return if IMMORTAL.contains(&info.name.as_str()) {
                Err(Refusal::forbidden(&info, "this namespace may not be deleted"))
            } else {
                Ok(())
            };
        }
        let name = &info.namespace;
        let is_open = |namespace: &Namespace| {
            write.operation == Operation::Update || namespace.deletion_timestamp.is_none()
        };
        match self.namespaces.get("", name, is_open).await {
            Err(error) => Err(Refusal::unavailable("the namespace cannot be looked up now").because(error)),
            Ok(None) => Err(Refusal::not_found("", "namespaces", name)),
            Ok(Some(namespace)) if is_open(&namespace) => Ok(()),
            Ok(Some(_)) => {
                let refusal = write
                    .forbid(&format!(
                        "unable to create new content in namespace {name} because it is being terminated"
                    ))
                    .await;
                Err(refusal.with_status_cause(
                    "NamespaceTerminating",
                    &format!("namespace {name} is being terminated"),
                    "metadata.namespace",
                ))
            }
        }
    }
}
