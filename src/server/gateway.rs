//! Everything that belongs to one cluster, built from one configuration.

use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use tokio::task::JoinSet;

use crate::config::{Config, Faults};
use crate::pipeline::{self, Pipeline};
use crate::runtime::{Readiness, Setup, Watched};
use crate::store::{Backend, StoreError};
use crate::telemetry::Metrics;
use crate::tls;
use crate::upstream::{Server, Upstream};

pub struct Gateway {
    pub config: Config,
    pub pipeline: Pipeline,
    pub tls: Arc<Watched<Arc<ServerConfig>>>,
    pub readiness: Readiness,
    pub metrics: Arc<Metrics>,
    servers: Arc<[Arc<Server>]>,
    store: Option<Backend>,
    /// Dropping the gateway ends them.
    jobs: JoinSet<()>,
}

/// A gateway that is valid, and has not yet touched the network or its store.
pub struct Prepared {
    gateway: Gateway,
    setup: Setup,
}

impl Prepared {
    pub fn load(file: &Path, metrics: Arc<Metrics>) -> Result<Self, Faults> {
        let mut faults = Faults::default();
        let Some(config) = Config::load(file, &mut faults) else {
            return Err(faults);
        };
        let readiness = Readiness::new(config.upstream.max_staleness.0);
        let mut setup = Setup::new(config.folder.clone(), faults, metrics.clone(), readiness.clone());
        let tls = tls::server::settings(&config, &mut setup);
        let upstream = Upstream::new(&config.upstream, &mut setup);
        let store = config.store.as_ref().and_then(|store| Backend::new(store, &mut setup));
        let pipeline = pipeline::build(&config, upstream.as_ref(), store.clone(), &mut setup);
        match (tls, upstream, pipeline) {
            (Some(tls), Some(Upstream { servers, .. }), Some(pipeline)) if setup.faults.is_empty() => {
                let gateway = Gateway {
                    config,
                    pipeline,
                    tls,
                    readiness,
                    metrics,
                    servers,
                    store,
                    jobs: JoinSet::new(),
                };
                Ok(Self { gateway, setup })
            }
            _ => Err(setup.faults),
        }
    }

    pub async fn start(mut self) -> Result<Gateway, StoreError> {
        if let Some(store) = &self.gateway.store {
            store.open().await?;
        }
        self.gateway.jobs = self.setup.start_jobs();
        Ok(self.gateway)
    }
}

impl Gateway {
    /// Why the gateway is not ready, a line each.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.readiness.problems();
        if !self.servers.iter().any(|server| server.is_up()) {
            problems.push("no upstream server is healthy".to_owned());
        }
        problems
    }

    pub fn render_metrics(&self) -> String {
        let mirrors = self.readiness.mirrors();
        let ages = mirrors.iter().filter_map(|mirror| Some((mirror.name, mirror.age()?)));
        self.metrics
            .set_state(ages, self.servers.iter().map(|server| (server.name.as_str(), server.is_up())));
        self.metrics.render()
    }
}
