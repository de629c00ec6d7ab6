//! These parts are built once for the whole gateway, and every cluster's chain uses them.

use std::sync::Arc;

use super::reload::ReloadState;
use crate::base::config::Config;
use crate::base::runtime::{Readiness, Setup};
use crate::base::telemetry::Metrics;
use crate::base::telemetry::traces::Exporter;
use crate::gateway::api::ClusterList;
use crate::gateway::approvals::Approvals;
use crate::gateway::archive::{self, Archive};
use crate::gateway::audit::Audit;
use crate::gateway::console::Console;
use crate::gateway::recording::Recorder;
use crate::gateway::source::TrustedProxies;
use crate::gateway::stages::public_pages::PublicPages;
use crate::gateway::stages::sanitize::Origins;
use crate::gateway::stages::trace::Trace;
use crate::gateway::streams::{Replicas, Streams};
use crate::identity::IdentityService;
use crate::identity::oauth::PublicRoutes;
use crate::policy::guardrails::Guardrails;

pub struct SharedParts {
    pub identity: IdentityService,
    /// This covers what belongs to no cluster, such as the store.
    pub readiness: Readiness,
    pub proxies: TrustedProxies,
    exporter: Option<Arc<Exporter>>,
    pub audit: Option<Audit>,
    pub archive: Option<Arc<Archive>>,
    pub recorder: Option<Arc<Recorder>>,
    pub origins: Arc<Origins>,
    pub public_pages: PublicPages,
    pub streams: Arc<Streams>,
    pub replicas: Arc<Replicas>,
    pub clusters: Arc<ClusterList>,
    pub guardrails: Arc<Guardrails>,
    /// This is `None` without a store.
    pub approvals: Option<Arc<Approvals>>,
}

impl SharedParts {
    pub fn new(config: &Config, identity: IdentityService, state: &ReloadState, setup: &mut Setup) -> Self {
        let proxies = TrustedProxies::new(&config.serving, &mut setup.faults);
        let exporter = config.tracing.as_ref().and_then(|tracing| Exporter::new(tracing, &mut setup.faults));
        let console = config.console.as_ref().and_then(|console| Console::new(config, console, setup));
        let archive = archive::configured(config, setup);
        let audit = config.audit.as_ref().and_then(|audit| Audit::new(audit, archive.clone(), setup));
        if let (Some(audit), Some(sign_in)) = (audit.clone(), &identity.sign_in) {
            sign_in.accounts.observe_memberships(move |change| audit.record_membership(change));
        }
        let names_clusters = !config.guardrails.is_empty() || config.recording.is_some();
        let clusters = if names_clusters { config.cluster_names() } else { Vec::new() };
        let guardrails = Guardrails::new(&config.guardrails, &clusters, &state.tallies, &mut setup.faults);
        let recorder = config.recording.as_ref().zip(archive.clone()).map(|(section, archive)| {
            Recorder::new(section, archive, &clusters, identity.stored_tokens.clone(), setup)
        });
        Self {
            recorder,
            archive,
            guardrails: Arc::new(guardrails.with_store(identity.stored_tokens.clone())),
            approvals: Approvals::new(config, identity.directory.clone(), audit.clone(), setup),
            readiness: setup.readiness.clone(),
            proxies,
            exporter: exporter.map(Arc::new),
            audit,
            origins: Arc::new(Origins::new(&config.serving, config.console.as_ref(), &mut setup.faults)),
            public_pages: PublicPages { sign_in: identity.sign_in.clone().map(PublicRoutes::new), console },
            streams: state.streams.clone(),
            replicas: Replicas::new(state.streams.clone(), identity.directory.as_ref(), setup),
            clusters: Arc::default(),
            identity,
        }
    }

    pub fn trace(&self, metrics: &Arc<Metrics>) -> Trace {
        Trace::new(metrics.clone(), self.proxies.clone(), self.exporter.clone())
    }

    /// A client signs in at the address in its kubeconfig, whereas the console has only one.
    pub fn pages_of_further_clusters(&self) -> PublicPages {
        PublicPages { sign_in: self.public_pages.sign_in.clone(), console: None }
    }
}
