//! `propylon serve` and `propylon check`.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use super::Failure;
use crate::server::{Prepared, Server, Signals, StartError};

pub async fn serve(config: &Path) -> Result<(), Failure> {
    let mut signals = Signals::new()?;
    let server = Server::start(config).await.map_err(|error| match error {
        StartError::Config(faults) => Failure::invalid(config, &faults),
        other => other.into(),
    })?;
    tracing::debug!(address = %server.address(), "loading");
    tokio::select! {
        () = signals.terminated() => {}
        () = server.ready() => {
            tracing::info!("ready");
            signals.terminated().await;
        }
    }
    tracing::info!("shutting down");
    server.stop().await;
    Ok(())
}

pub fn check(config: &Path) -> Result<(), Failure> {
    Prepared::load(config, Arc::default()).map_err(|faults| Failure::invalid(config, &faults))?;
    Ok(writeln!(std::io::stdout(), "the configuration is valid")?)
}
