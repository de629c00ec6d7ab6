//! All that belongs to one cluster is built here, and each stage is handed what it needs of the others.

use std::sync::Arc;

use super::refusing;
use super::reload::ClusterState;
use super::shared::SharedParts;
use crate::base::config::Config;
use crate::base::model::Refusal;
use crate::base::runtime::{Jobs, Setup};
use crate::base::telemetry::Metrics;
use crate::cluster::upstream::{Upstream, UpstreamServer};
use crate::cluster::{Cluster, Version};
use crate::gateway::api::{self, ClusterStatus, HomeApis, OwnApis};
use crate::gateway::chain::{self, Stages};
use crate::gateway::controllers;
use crate::gateway::forward::{self, Forwarder};
use crate::gateway::layers::Chain;
use crate::gateway::rate_limits::RateLimits;
use crate::gateway::stages::admit::Admit;
use crate::gateway::stages::answer::Answer;
use crate::gateway::stages::authenticate::Authenticate;
use crate::gateway::stages::cors::Cors;
use crate::gateway::stages::decide::Decide;
use crate::gateway::stages::flow_control::FlowControl;
use crate::gateway::stages::impersonate::Impersonate;
use crate::gateway::stages::loaded::RequireLoaded;
use crate::gateway::stages::sanitize::Sanitize;
use crate::gateway::streams::{ClusterStreams, StreamAuthorizer, StreamState};
use crate::identity::authn::Authenticator;
use crate::policy::Authorizer;
use crate::policy::admission::Admission;

/// This holds one cluster's pools, mirrors, caches, authorizers and admission, and the chain to it. Dropping it
/// ends its jobs.
pub struct ServedCluster {
    pub chain: Chain,
    /// A further cluster answers by this chain until it has loaded.
    loading: Option<Chain>,
    pub status: Arc<ClusterStatus>,
    pub metrics: Arc<Metrics>,
    pub admission: Arc<Admission>,
    pub home_apis: HomeApis,
    pub state: Arc<ClusterState>,
    pub jobs: Jobs,
    stream_state: Arc<StreamState>,
    stream_authorizer: Arc<StreamAuthorizer>,
    forwarder: Arc<Forwarder>,
}

/// A cluster is built from these, beside its configuration.
pub struct Parts<'p> {
    pub upstream: Option<Upstream>,
    pub cluster: Cluster,
    pub shared: &'p SharedParts,
    pub state: Arc<ClusterState>,
    /// These count the cluster's traffic, in a fleet under its name.
    pub metrics: Arc<Metrics>,
    /// This is `None` for the home cluster itself.
    pub home: Option<&'p HomeApis>,
}

impl ServedCluster {
    /// Returns `None` if a part is missing for a fault in `setup`. Every part is built, to report its own.
    pub fn new(config: &Config, parts: Parts<'_>, setup: &mut Setup) -> Option<Self> {
        let Parts { ref upstream, ref cluster, shared, state, metrics, home } = parts;
        let (identity, accepted) = (&shared.identity, &state.accepted_before);
        let limits =
            RateLimits::new(&config.flow_control, &cluster.name, &state.rule_counts, &mut setup.faults);
        let limits = Arc::new(limits);
        let sanitize = Sanitize::new(&config.upstream, shared.origins.clone(), cluster, setup);
        let authenticator =
            Authenticator::new(&config.authentication, &identity.authenticators, cluster, accepted, setup);
        let authenticator = Arc::new(authenticator);
        let (has_sign_in, directory) = (config.oauth.is_some(), identity.directory.clone());
        let of_home = home.map(|home| home.authorizer.clone());
        let authorizer = Authorizer::new(
            &config.authorization,
            shared.guardrails.clone(),
            has_sign_in,
            cluster,
            directory,
            of_home,
            setup,
        )
        .map(|built| Arc::new(built.with_offers(shared.approvals.as_ref().map(|it| it.offers.clone()))));
        let admission = Admission::new(&config.admission, cluster, authorizer.clone(), setup);
        let parts = controllers::Parts {
            elections: &state.elections,
            ledger: admission.ledger.clone(),
            authorizer: authorizer.clone(),
            stored_tokens: identity.stored_tokens.clone(),
        };
        controllers::start(config, cluster, parts, setup);
        let limit = config.flow_control.max_streams_per_user;
        let server_names = upstream.as_ref().map(|upstream| names_of(&upstream.servers)).unwrap_or_default();
        let stream_state = state.streams_for(&server_names, home.is_none());
        let streams =
            ClusterStreams::new(shared.streams.clone(), stream_state.clone(), limit, metrics.clone());
        let parts = forward::Parts {
            cluster: cluster.name.clone(),
            streams,
            recorder: shared.recorder.clone(),
            current: state.forwarder.clone(),
            metrics: metrics.clone(),
        };
        let forwarder = Arc::new(Forwarder::new(config, upstream.as_ref(), parts, setup)?);
        let (authorizer, servers) = (authorizer?, upstream.as_ref()?.servers.clone());

        let stream_authorizer = Arc::new(StreamAuthorizer {
            authenticator: authenticator.clone(),
            authorizer: authorizer.clone(),
            max_staleness: config.upstream.max_staleness.0,
            review_interval: config.streams.review_interval.0,
            ends_all_on_expiry: config.streams.end_all_on_expiry,
        });
        let parts = api::Parts {
            authenticator: authenticator.clone(),
            authorizer: authorizer.clone(),
            forwarder: forwarder.clone(),
            replicas: shared.replicas.clone(),
            servers: servers.clone(),
            directory: identity.directory.clone(),
            stored_tokens: identity.stored_tokens.clone(),
            sign_in: identity.sign_in.clone(),
            admission: admission.clone(),
            cluster,
            clusters: shared.clusters.clone(),
            approvals: shared.approvals.clone(),
            archive: shared.archive.clone(),
            home,
        };
        let own_apis = OwnApis::new(parts, setup);
        let (home_apis, readiness) = (own_apis.home.clone(), setup.readiness.clone());
        let stages = Stages {
            trace: shared.trace(&metrics),
            cors: Cors::new(shared.origins.clone()),
            answer: Answer(servers.clone()),
            audit: shared.audit.clone(),
            loaded: RequireLoaded(vec![shared.readiness.clone(), readiness.clone()]),
            sanitize,
            public_pages: home
                .map_or_else(|| shared.public_pages.clone(), |_| shared.pages_of_further_clusters()),
            authenticate: Authenticate {
                authenticator: authenticator.clone(),
                authorizer: Some(authorizer.clone()),
            },
            impersonate: Impersonate { authorizer: authorizer.clone(), limits: limits.clone() },
            flow_control: FlowControl(limits),
            decide: Decide { authorizer: authorizer.clone(), metrics: metrics.clone() },
            admit: Admit { admission: admission.clone(), duration: metrics.stage_duration("admit") },
            own_apis,
            forwarder: forwarder.clone(),
        };
        let version = cluster.api.as_ref().map(Version::new);
        let status = Arc::new(ClusterStatus { authorizer, servers, readiness: readiness.clone(), version });
        let not_loaded = move || {
            let message = "the gateway has not been able to load this cluster yet";
            Refusal::unavailable(message).because(readiness.problems().join("; "))
        };
        let answer = Answer(status.servers.clone());
        let loading =
            home.map(|_| refusing::after_authentication(shared, &metrics, authenticator, answer, not_loaded));
        let (chain, jobs) = (chain::build(stages, &metrics), setup.take_jobs());
        Some(Self {
            chain,
            loading,
            status,
            metrics,
            admission,
            home_apis,
            state,
            jobs,
            stream_state,
            stream_authorizer,
            forwarder,
        })
    }

    pub fn current_chain(&self) -> &Chain {
        self.loading.as_ref().filter(|_| !self.status.readiness.has_loaded()).unwrap_or(&self.chain)
    }

    /// Has this configuration judge the cluster's open streams, now and from now on.
    pub fn take_over_streams(&self) {
        self.state.set_streams(self.stream_state.clone(), names_of(&self.status.servers));
        *self.state.forwarder.lock() = Arc::downgrade(&self.forwarder);
        let current = &self.stream_state.authorizer;
        if !Option::as_ref(&current.get()).is_some_and(|known| Arc::ptr_eq(known, &self.stream_authorizer)) {
            current.set(Some(self.stream_authorizer.clone()));
        }
    }
}

fn names_of(servers: &[Arc<UpstreamServer>]) -> Vec<String> {
    servers.iter().map(|server| server.name.clone()).collect()
}
