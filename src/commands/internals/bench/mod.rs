//! These are handles on the parts that `benches/` measures. Each is built from a configuration file, as
//! `serve` builds it, and panics if that fails.

mod activity;
mod admission;
mod caller;
mod gateway;
mod guardrails;
mod stages;
mod store;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use activity::fill_archive;
pub use admission::{AdmitStage, Create};
pub use caller::{Caller, Request};
pub use gateway::WholeChain;
pub use guardrails::GuardrailSearch;
pub use stages::{Question, Stages, verb_of};
pub use store::Store;
use tokio::task::JoinSet;

use crate::base::config::{Config, Faults};
use crate::base::runtime::{Readiness, Setup};

const READY_WITHIN: Duration = Duration::from_secs(120);

fn load(file: &Path) -> (Config, Setup) {
    let mut faults = Faults::default();
    let config = Config::load(file, &mut faults).expect("the configuration can be read");
    let readiness = Readiness::new(config.upstream.max_staleness.0);
    let setup = Setup::new(config.folder.clone(), faults, Arc::default(), readiness);
    (config, setup)
}

async fn run_until_loaded(setup: &mut Setup) -> JoinSet<()> {
    assert!(setup.faults.is_empty(), "{}", setup.faults);
    let jobs = setup.start_jobs();
    setup.readiness.loaded_within(READY_WITHIN).await.expect("the mirrors load");
    jobs
}
