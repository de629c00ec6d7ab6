//! A decorator that times a plugin.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;

use super::{Operation, Plugin, Write};
use crate::model::{Refusal, RequestInfo};
use crate::telemetry::Metrics;

pub struct Metered {
    pub plugin: Box<dyn Plugin>,
    pub metrics: Arc<Metrics>,
}

#[async_trait]
impl Plugin for Metered {
    fn name(&self) -> &'static str {
        self.plugin.name()
    }

    fn handles(&self, operation: Operation, info: &RequestInfo) -> bool {
        self.plugin.handles(operation, info)
    }

    async fn admit(&self, write: &mut Write<'_>) -> Result<(), Refusal> {
        let started = Instant::now();
        let verdict = self.plugin.admit(write).await;
        self.metrics.time_admission(
            self.name(),
            write.operation.label(),
            verdict.is_err(),
            started.elapsed(),
        );
        verdict
    }
}
