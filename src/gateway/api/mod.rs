//! The gateway serves these APIs itself. [`OwnApis`] is the last stage before the forwarder, so a request
//! reaches it only once it is authorized. Each API implements [`Resource`], and `rest` adds the conventions.

mod access;
mod access_requests;
mod activities;
mod clusters;
mod discovery;
mod escalation;
mod form;
mod guardrails;
mod locks;
mod minting;
mod openshift_review;
mod ownership;
mod people;
mod projects;
mod recordings;
mod resource;
mod rest;
mod schema;
mod selection;
mod self_review;
mod snapshot;
mod spelling;
mod streams;
mod token_review;
mod tokens;
mod upstreams;
mod watch;
mod write;

use std::sync::Arc;

use crate::base::model::explanation::VERSION;
use crate::gateway::layers::{Around, Next, Skip};
use crate::gateway::stages::admit::Admitted;
pub use clusters::{ClusterList, ClusterStatus, ListedCluster};
use discovery::Discovery;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};
use resource::{Resource, Served};
use rest::Rest;
use serde_json::Value;
use snapshot::History;
use spelling::KnownUsers;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use crate::base::model::{Body, Outcome, Refusal, RequestInfo};
use crate::base::runtime::Setup;
use crate::cluster::Cluster;
use crate::cluster::upstream::UpstreamServer;
use crate::gateway::approvals::Approvals;
use crate::gateway::archive::Archive;
use crate::gateway::forward::Forwarder;
use crate::gateway::streams::Replicas;
use crate::identity::authn::{Authenticator, StoredTokens};
use crate::identity::oauth;
use crate::identity::store::Directory;
use crate::policy::Authorizer;
use crate::policy::admission::Admission;

/// This is far more than any of our objects needs.
const MAX_BODY_BYTES: usize = 1 << 20;

/// The APIs answer from these parts of the gateway.
pub struct Parts<'c> {
    pub authenticator: Arc<Authenticator>,
    pub authorizer: Arc<Authorizer>,
    pub forwarder: Arc<Forwarder>,
    pub replicas: Arc<Replicas>,
    pub servers: Arc<[Arc<UpstreamServer>]>,
    pub directory: Option<Arc<Directory>>,
    pub stored_tokens: Option<StoredTokens>,
    pub sign_in: Option<Arc<oauth::OAuthServer>>,
    pub admission: Arc<Admission>,
    pub cluster: &'c Cluster,
    pub clusters: Arc<ClusterList>,
    pub approvals: Option<Arc<Approvals>>,
    pub archive: Option<Arc<Archive>>,
    /// This is `None` at the home cluster itself.
    pub home: Option<&'c HomeApis>,
}

/// Every other cluster serves the fleet's resources as the home cluster made them, with its authorizer.
#[derive(Clone)]
pub struct HomeApis {
    pub authorizer: Arc<Authorizer>,
    resources: Vec<Arc<Served>>,
    history: History,
}

impl HomeApis {
    fn new(Parts { authorizer, directory, sign_in, clusters, approvals, archive, .. }: &Parts<'_>) -> Self {
        let store = directory.clone().map(|directory| {
            let prefixes = sign_in.iter().flat_map(|it| it.username_prefixes()).collect();
            let known =
                KnownUsers { store: directory.backend().clone(), authorizer: authorizer.clone(), prefixes };
            (directory, known)
        });
        let mut resources: Vec<Arc<dyn Resource>> =
            vec![Arc::new(locks::UserLocks { store: store.clone(), clusters: clusters.clone() })];
        resources.push(Arc::new(guardrails::Rules(authorizer.guardrails.clone())));
        let home = &authorizer.locks.cluster;
        resources.push(Arc::new(activities::Activities::new(archive.clone(), clusters.clone(), home)));
        resources.extend(access_requests::resources(approvals.clone(), authorizer));
        resources.push(Arc::new(recordings::Recordings::new(archive.clone(), authorizer.clone())));
        if let (Some(server), Some((_, known))) = (sign_in, &store) {
            let escalation = escalation::EscalationCheck::new(server.checks_escalation, authorizer);
            resources.extend(people::resources(server, &escalation, known));
            resources.extend(tokens::resources(server, authorizer));
            resources.extend(minting::resources(server, &escalation, clusters));
        }
        Self {
            authorizer: authorizer.clone(),
            resources: resources.into_iter().map(Served::new).collect(),
            history: History::default(),
        }
    }
}

pub struct OwnApis {
    pub home: HomeApis,
    authenticator: Arc<Authenticator>,
    authorizer: Arc<Authorizer>,
    rest: Rest,
    resources: Vec<Arc<Served>>,
    own_namespaces: Option<Arc<Served>>,
    discovery: Discovery,
    /// Only a cluster has a discovery to add ours to.
    is_cluster: bool,
}

enum Route<'i> {
    Resource,
    /// The path names a group of ours, and perhaps a version.
    Group(&'i str, Option<&'i str>),
    OpenApi(&'i str),
    AllGroups,
    SelfReview,
    TokenReview,
}

impl OwnApis {
    pub fn new(parts: Parts<'_>, setup: &mut Setup) -> Self {
        let home = parts.home.cloned().unwrap_or_else(|| HomeApis::new(&parts));
        let authenticator = parts.authenticator.clone();
        let Parts { authorizer, forwarder, replicas, servers, admission, cluster, clusters: list, .. } =
            parts;
        let (here, mut resources) =
            (cluster.name.clone(), access::resources(&authorizer, admission, parts.stored_tokens));
        resources.push(Arc::new(streams::OpenStreams {
            replicas,
            here: here.clone(),
            is_home: parts.home.is_none(),
        }));
        resources.push(Arc::new(upstreams::Upstreams(servers)));
        resources.push(Arc::new(clusters::Clusters { list, here, home: home.authorizer.clone() }));
        let mut gettable = |description| {
            let (authorizer, namespaces) = (authorizer.clone(), cluster.namespaces(setup)?);
            Some(Arc::new(projects::Projects { description, authorizer, namespaces }) as Arc<dyn Resource>)
        };
        if parts.sign_in.is_some() {
            resources.push(Arc::new(openshift_review::OwnAccess(authorizer.clone())));
            resources.extend(gettable(&projects::PROJECTS));
        }
        let own_namespaces =
            authorizer.filters_namespaces.then(|| gettable(&projects::NAMESPACES)).flatten().map(Served::new);
        let resources: Vec<_> =
            resources.into_iter().map(Served::new).chain(home.resources.iter().cloned()).collect();
        let hidden = parts.sign_in.map(|server| server.hidden_api_groups.clone()).unwrap_or_default();
        let discovery = Discovery::new(resources.iter().map(|served| served.resource.description()), hidden);
        let replaced = CancellationToken::new();
        let guard = replaced.clone().drop_guard();
        setup.job(async move {
            let _guard = guard;
            std::future::pending::<()>().await;
        });
        let rest =
            Rest { authorizer: authorizer.clone(), forwarder, history: home.history.clone(), replaced };
        Self {
            home,
            authenticator,
            authorizer,
            rest,
            resources,
            own_namespaces,
            discovery,
            is_cluster: cluster.is_configured,
        }
    }

    fn route<'i>(&self, info: &'i RequestInfo) -> Option<Route<'i>> {
        if info.is_resource_request {
            if self.authorizer.is_served_here(info) {
                return Some(Route::Resource);
            }
            if token_review::is_review(info) {
                return Some(Route::TokenReview);
            }
            return self_review::is_review(info).then_some(Route::SelfReview);
        }
        let mut segments = info.path.trim_matches('/').split('/');
        match (&*info.verb, segments.next(), segments.next()) {
            ("get", Some("apis"), None) if self.is_cluster => Some(Route::AllGroups),
            ("get", Some("openapi"), Some("v3")) => match [segments.next(), segments.next(), segments.next()]
            {
                [None, ..] if self.is_cluster => Some(Route::AllGroups),
                [Some("apis"), Some(group), Some(VERSION)] if self.discovery.has_group(group) => {
                    Some(Route::OpenApi(group))
                }
                _ => None,
            },
            ("get", Some("apis"), Some(group)) if self.discovery.has_group(group) => {
                Some(Route::Group(group, segments.next()))
            }
            _ => None,
        }
    }

    fn resource(&self, info: &RequestInfo) -> Option<&Arc<Served>> {
        let is_plain = info.api_version == VERSION && info.subresource.is_empty() && !info.is_namespaced();
        let mut all = self.resources.iter().filter(|_| is_plain);
        all.find(|served| {
            info.is_for(served.resource.description().group, served.resource.description().plural)
        })
    }
}

impl Skip<Admitted> for OwnApis {
    type Out = Admitted;

    fn skip(&self, request: Admitted) -> Result<Admitted, Admitted> {
        if request.exchange.lists_own_namespaces || self.route(&request.info).is_some() {
            Err(request)
        } else {
            Ok(request)
        }
    }
}

impl<N: Next<Admitted>> Around<Admitted, N> for OwnApis {
    type Reply = Response<Body>;
    type Error = Refusal;

    async fn around(&self, mut request: Admitted, forward: N) -> Outcome {
        if request.exchange.lists_own_namespaces {
            return self
                .rest
                .serve(self.own_namespaces.as_ref().ok_or_else(Refusal::no_such_route)?, request)
                .await;
        }
        let info = request.info.clone();
        match self.route(&info) {
            Some(Route::Resource) => {
                let resource = self.resource(&info).ok_or_else(Refusal::no_such_route)?;
                return self.rest.serve(resource, request).await;
            }
            Some(Route::Group(group, version)) => {
                let document = self.discovery.document(group, version).ok_or_else(Refusal::no_such_route)?;
                return Ok(json_reply(StatusCode::OK, &document));
            }
            Some(Route::OpenApi(group)) => {
                let document = self.discovery.open_api(group).ok_or_else(Refusal::no_such_route)?;
                return Ok(json_reply(StatusCode::OK, &document));
            }
            Some(Route::AllGroups) => return self.discovery.merged(request, forward).await,
            Some(Route::SelfReview) => {
                if let Some(answer) = self_review::answer(&self.authorizer, &mut request).await? {
                    return Ok(json_reply(StatusCode::CREATED, &answer));
                }
            }
            Some(Route::TokenReview) => {
                let answer = token_review::answer(&self.authenticator, &self.authorizer, &mut request);
                if let Some(answer) = Box::pin(answer).await? {
                    return Ok(json_reply(StatusCode::CREATED, &answer));
                }
            }
            None => {}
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
