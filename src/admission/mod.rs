//! The admit stage: plugins that judge writes, each wrapped in decorators.

mod metered;
mod namespace_lifecycle;
mod run_level;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use metered::Metered;
use namespace_lifecycle::NamespaceLifecycle;
use run_level::{MAX_RUN_LEVEL, RunLevel};
use write::{Operation, Write};

use crate::cluster::{Cluster, Index, Namespace};
use crate::config::{self, AdmissionPlugin, nearest};
use crate::model::{Admissible, Refusal, RequestInfo, Stage};
use crate::runtime::Setup;

#[async_trait]
trait Plugin: Send + Sync {
    fn name(&self) -> &'static str;

    /// Whether the plugin has anything to say on such a request.
    fn handles(&self, operation: Operation, info: &RequestInfo) -> bool;

    /// The body is streamed on untouched unless the plugin asks `write` for it.
    async fn admit(&self, write: &mut Write<'_>) -> Result<(), Refusal>;
}

pub struct Admit {
    plugins: Vec<Box<dyn Plugin>>,
}

impl Admit {
    pub fn new(config: &config::Admission, cluster: &Cluster, setup: &mut Setup) -> Self {
        let defaults =
            [AdmissionPlugin { name: NamespaceLifecycle::NAME.to_owned(), ..AdmissionPlugin::default() }];
        let entries =
            config.plugins.as_deref().unwrap_or(if cluster.is_configured { &defaults } else { &[] });
        let mut plugins: Vec<Box<dyn Plugin>> = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let field = format!("admission.plugins[{index}]");
            if entry.skip_run_level > Some(MAX_RUN_LEVEL) {
                setup.faults.add(format!("{field}.skipRunLevel"), "must be 0 or 1");
            }
            if entries[..index].iter().any(|earlier| earlier.name == entry.name) {
                setup.faults.add(format!("{field}.name"), "is listed twice");
            }
            let build: fn(Arc<Index<Namespace>>) -> Box<dyn Plugin> = match entry.name.as_str() {
                NamespaceLifecycle::NAME => |namespaces| Box::new(NamespaceLifecycle { namespaces }),
                unknown => {
                    setup.faults.add(
                        format!("{field}.name"),
                        format!(
                            "unknown plugin {unknown:?}{}",
                            nearest(unknown, &[NamespaceLifecycle::NAME])
                        ),
                    );
                    continue;
                }
            };
            cluster.needed_by(&field, "remove this plugin", &mut setup.faults);
            let Some(namespaces) = cluster.namespaces(setup) else {
                continue;
            };
            let mut plugin = build(namespaces.clone());
            if let Some(level) = entry.skip_run_level {
                plugin = Box::new(RunLevel { plugin, level, namespaces: namespaces.clone() });
            }
            plugins.push(Box::new(Metered { plugin, metrics: setup.metrics.clone() }));
        }
        Self { plugins }
    }
}

impl<R: Admissible> Stage<R> for Admit {
    type Out = R;

    fn skip(&self, request: R) -> Result<R, R> {
        if Operation::of(&request.call().info).is_none() { Ok(request) } else { Err(request) }
    }

    async fn run(&self, mut request: R) -> Result<R, Refusal> {
        let Some(operation) = Operation::of(&request.call().info) else {
            return Ok(request);
        };
        let mut write = Write { operation, info: request.call().info.clone(), request: &mut request };
        for plugin in &self.plugins {
            if plugin.handles(operation, &write.info) {
                plugin.admit(&mut write).await?;
            }
        }
        Ok(request)
    }
}
