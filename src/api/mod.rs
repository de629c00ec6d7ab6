//! The APIs that the gateway serves itself. A request reaches them only once it is authorized.

mod access;
mod discovery;
mod locks;
mod resource;
mod rest;
mod selection;
mod self_review;
mod streams;
mod table;

use std::sync::Arc;

use discovery::Discovery;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};
use resource::{Resource, VERSION};
use serde_json::Value;
use tower::ServiceExt;

use crate::authz::{Authorized, Chain};
use crate::model::{Admissible, Around, Body, Detour, Next, Outcome, Refusal, RequestInfo};
use crate::store::Directory;
use crate::streams::Fleet;

/// Far more than any of our objects needs.
const MAX_BODY_BYTES: usize = 1 << 20;

pub struct OwnApis {
    chain: Arc<Chain>,
    resources: Vec<Box<dyn Resource>>,
    discovery: Discovery,
    /// Whether the upstream has a discovery to add ours to.
    is_cluster: bool,
}

enum Route<'i> {
    Resource,
    /// A group of ours, and perhaps a version.
    Group(&'i str, Option<&'i str>),
    AllGroups,
    SelfReview,
}

impl OwnApis {
    pub fn new(
        chain: Arc<Chain>,
        fleet: Arc<Fleet>,
        directory: Option<Arc<Directory>>,
        is_cluster: bool,
    ) -> Self {
        let mut resources = access::resources(&chain);
        resources.push(Box::new(streams::OpenStreams(fleet)));
        resources.push(Box::new(locks::UserLocks(directory.map(|directory| directory.backend().clone()))));
        let discovery = Discovery::new(resources.iter().map(|resource| resource.description()));
        Self { chain, resources, discovery, is_cluster }
    }

    fn route<'i>(&self, info: &'i RequestInfo) -> Option<Route<'i>> {
        if info.is_resource_request {
            let is_ours = self.discovery.has_group(&info.api_group);
            return if is_ours {
                Some(Route::Resource)
            } else {
                self_review::is_review(info).then_some(Route::SelfReview)
            };
        }
        let mut segments = info.path.trim_matches('/').split('/');
        match (&*info.verb, segments.next(), segments.next()) {
            ("get", Some("apis"), None) if self.is_cluster => Some(Route::AllGroups),
            ("get", Some("apis"), Some(group)) if self.discovery.has_group(group) => {
                Some(Route::Group(group, segments.next()))
            }
            _ => None,
        }
    }

    fn resource(&self, info: &RequestInfo) -> Option<&dyn Resource> {
        let is_plain = info.api_version == VERSION && info.subresource.is_empty() && !info.is_namespaced();
        let mut all = self.resources.iter().map(Box::as_ref).filter(|_| is_plain);
        all.find(|resource| info.is_for(resource.description().group, resource.description().plural))
    }
}

impl Detour<Authorized> for OwnApis {
    fn concerns(&self, request: &Authorized) -> bool {
        self.route(&request.call().info).is_some()
    }
}

impl<N: Next<Authorized>> Around<Authorized, N> for OwnApis {
    type Reply = Response<Body>;
    type Error = Refusal;

    async fn around(&self, mut request: Authorized, forward: N) -> Outcome {
        let info = request.call().info.clone();
        match self.route(&info) {
            Some(Route::Resource) => {
                return rest::serve(self.resource(&info).ok_or_else(Refusal::no_such_route)?, request).await;
            }
            Some(Route::Group(group, version)) => {
                let document = self.discovery.document(group, version).ok_or_else(Refusal::no_such_route)?;
                return Ok(json_reply(StatusCode::OK, &document));
            }
            Some(Route::AllGroups) => return self.discovery.merged(request, forward).await,
            Some(Route::SelfReview) if self.chain.can_narrow(request.call().subject()) => {
                if let Some(answer) = self_review::answer_no(&self.chain, &mut request).await? {
                    return Ok(json_reply(StatusCode::CREATED, &answer));
                }
            }
            Some(Route::SelfReview) | None => {}
        }
        forward.oneshot(request).await
    }
}

fn json_reply(status: StatusCode, object: &Value) -> Response<Body> {
    let mut response = Response::new(Body::from(serde_json::to_vec(object).unwrap_or_default()));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
