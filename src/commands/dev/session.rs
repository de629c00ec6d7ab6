//! `dev` makes its own calls to an API server or to the gateway as the user of a kubeconfig.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Method, Request};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::DevError;
use super::wait::until_ready;
use crate::base::config::{self, Faults};
use crate::base::model::{Body, User};
use crate::base::runtime::Setup;
use crate::cluster::upstream::{Client, Delivery, Upstream};
use crate::cluster::{Api, ApiError};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_STATUS_BYTES: usize = 64 << 10;

pub struct Session {
    pub api: Api,
    client: Arc<Client>,
    setup: Setup,
}

impl Session {
    pub fn open(kubeconfig: &Path, context: Option<&str>) -> Result<Self, DevError> {
        let mut setup = Setup::standalone(PathBuf::new(), Faults::default());
        let section = json!({"kubeconfig": kubeconfig.to_string_lossy(), "context": context});
        let section: Option<config::Upstream> =
            setup.faults.check("upstream", serde_json::from_value(section));
        match section.and_then(|section| Upstream::new(&section, &mut setup)?.own) {
            Some(client) if setup.faults.is_empty() => {
                Ok(Self { api: Api::new(client.clone()).with_timeout(CALL_TIMEOUT), client, setup })
            }
            _ => Err(DevError::Kubeconfig(setup.faults)),
        }
    }

    /// Waits for the kubeconfig's exec plugin, if it has one. It is rerun until the result is dropped.
    pub async fn obtain_credential(&mut self) -> Result<JoinSet<()>, DevError> {
        let (jobs, readiness) = (self.setup.start_jobs(), &self.setup.readiness);
        let obtained = async || readiness.problems().pop().map_or(Ok(()), Err);
        until_ready("the kubeconfig's credential", obtained).await?;
        Ok(jobs)
    }

    pub async fn who_am_i(&self) -> Result<User, ApiError> {
        self.who_am_i_under("").await
    }

    /// `prefix` is the path of one of a gateway's clusters.
    pub async fn who_am_i_under(&self, prefix: &str) -> Result<User, ApiError> {
        let path = format!("{prefix}/apis/authentication.k8s.io/v1/selfsubjectreviews");
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let mut answer: Value = self.api.review(&path, &review).await?;
        let user = answer.pointer_mut("/status/userInfo").map(Value::take).unwrap_or_default();
        serde_json::from_value(user).map_err(|_| ApiError::Unreadable("it names no user".to_owned()))
    }

    pub async fn check_ready(&self) -> Result<(), ApiError> {
        self.send(Method::GET, "/readyz", Body::Empty).await
    }

    /// Creates or updates each object of a built-in manifest, and its status if it has one.
    pub async fn apply(&self, manifest: &str) -> Result<(), DevError> {
        let objects: Vec<Value> =
            serde_saphyr::from_str_multiple(manifest).map_err(|error| DevError::Yaml(error.to_string()))?;
        for object in objects {
            let path = object_path(&object);
            let parts: &[&str] = if object.get("status").is_some() { &["", "/status"] } else { &[""] };
            for part in parts {
                let target = format!("{path}{part}?fieldManager=propylon-dev&force=true");
                let applied = self.send(Method::PATCH, &target, object.to_string().into_bytes().into()).await;
                applied.map_err(|source| DevError::Cluster { action: format!("apply {path}"), source })?;
            }
        }
        Ok(())
    }

    async fn send(&self, method: Method, target: &str, body: Body) -> Result<(), ApiError> {
        let request = Request::builder()
            .method(method)
            .uri(target)
            .header(CONTENT_TYPE, "application/apply-patch+yaml");
        let request = request.body(body).map_err(|error| ApiError::Unreadable(error.to_string()))?;
        let exchange = async {
            let response = self.client.send(request, Delivery::READ).await?;
            let code = response.status();
            let body = Body::boxed(response.into_body()).read(MAX_STATUS_BYTES).await.unwrap_or_default();
            let message = String::from_utf8_lossy(&body).into_owned();
            if code.is_success() { Ok(()) } else { Err(ApiError::Refused { code, message }) }
        };
        tokio::time::timeout(CALL_TIMEOUT, exchange).await.unwrap_or(Err(ApiError::Timeout(CALL_TIMEOUT)))
    }
}

/// Every kind in the built-in manifests makes its plural with an s.
fn object_path(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let version = text("/apiVersion");
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = match text("/metadata/namespace") {
        "" => String::new(),
        namespace => format!("/namespaces/{namespace}"),
    };
    format!("/{root}/{version}{scope}/{}s/{}", text("/kind").to_lowercase(), text("/metadata/name"))
}
