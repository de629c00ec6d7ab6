//! Refuses a write that a plugin takes too long over.

use std::time::Duration;

use async_trait::async_trait;

use super::{Decorator, Phase, Plugin, Verdict, Write};
use crate::model::Refusal;

pub struct TimeLimit {
    pub name: &'static str,
    pub limit: Duration,
}

#[async_trait]
impl Decorator for TimeLimit {
    async fn around(
        &self,
        plugin: &dyn Plugin,
        phase: Phase,
        write: &mut Write<'_>,
    ) -> Result<Verdict, Refusal> {
        let Self { name, limit } = self;
        tokio::time::timeout(*limit, plugin.admit(phase, write)).await.unwrap_or_else(|_| {
            Err(Refusal::unavailable(format_args!(
                "the admission plugin {name} did not finish within {limit:?}"
            )))
        })
    }
}
