//! `propylon doctor` tries what a configuration relies on, and says what is wrong and how to mend it. It
//! leaves nothing changed.

mod access;
mod archive;
mod certificates;
mod finding;
mod fleet;
mod forwarding;
mod grant;
mod issuers;
mod network;
mod nodes;
mod offers;
mod probe;
mod rights;
mod store;
mod token;
mod trust;

use std::path::Path;

pub use access::Comparison;
use finding::{Check, id, skip_all};
pub use finding::{Finding, Level};
pub use fleet::find_cluster;
use grant::Origin;
use network::Upstreams;
pub use rights::{missing_rights, rights_to_grant};
use trust::Published;

use crate::base::config::{Config, Faults};
use crate::cluster::Api;
use crate::gateway::wiring::Prepared;

/// Runs every check, and returns at least one finding for each, by cluster and in the order of their IDs.
/// With `only`, it runs that cluster's checks alone, and fails if there is no such cluster.
pub async fn examine(
    file: &Path,
    only: Option<&str>,
    comparison: &Comparison,
) -> Result<Vec<Finding>, String> {
    let (faults, config) =
        (Prepared::check(file).err().unwrap_or_default(), Config::load(file, &mut Faults::default()));
    let mut findings: Vec<Finding> = faults
        .iter()
        .map(|fault| Check(id::CONFIG, &fault.field).error(&fault.message, config_remedy(&fault.message)))
        .collect();
    if let Some(config) = &config {
        if let Some(name) = only {
            find_cluster(config, name)?;
        }
        fleet::assign_faults(file, config, only, &mut findings);
    }
    if findings.is_empty() {
        findings.push(Check(id::CONFIG, "").info("it is valid"));
    }
    match config {
        Some(config) => findings.extend(examine_dependencies(file, &config, only, comparison).await),
        None => findings
            .extend(id::all().skip(1).map(|id| Check(id, "").skipped("the configuration cannot be read"))),
    }
    findings
        .sort_by_cached_key(|finding| (finding.cluster.clone(), id::all().position(|id| id == finding.id)));
    Ok(findings)
}

fn config_remedy(fault: &str) -> &'static str {
    match fault.starts_with("cannot read") {
        true => {
            "put the file there, readable by the gateway's user; `propylon pki create` makes certificates"
        }
        false => "correct it; `propylon config schema` lists every key",
    }
}

async fn examine_dependencies(
    file: &Path,
    config: &Config,
    only: Option<&str>,
    comparison: &Comparison,
) -> Vec<Finding> {
    let is_fleet = config.is_fleet() || only.is_some();
    let mut certificates = certificates::check(config);
    // The top-level sections hold the home cluster's certificates beside the whole gateway's.
    for finding in &mut certificates {
        if is_fleet && !finding.subject.starts_with("serving.") && !finding.subject.starts_with("store.") {
            finding.cluster = config.upstream.name().to_owned();
        }
    }
    certificates.retain(|finding| only.is_none_or(|only| finding.cluster == only));
    let (shared, clusters) = tokio::join!(
        async { if only.is_none() { examine_shared(config).await } else { Vec::new() } },
        async {
            match is_fleet {
                true => fleet::examine(file, config, only, comparison).await,
                false => examine_upstream(Origin { file, cluster: None }, config, config, comparison).await,
            }
        }
    );
    [certificates, shared, clusters].into_iter().flatten().collect()
}

/// Checks what a gateway has only once, however many clusters it serves.
async fn examine_shared(config: &Config) -> Vec<Finding> {
    let (etcd, space, issuers, archive) = tokio::join!(
        network::etcd(config),
        store::check_space(config),
        issuers::check(config),
        archive::check(config)
    );
    [etcd, space, issuers, vec![store::check_escalation(config), archive]].into_iter().flatten().collect()
}

/// `config` is one cluster's part of `whole`.
async fn examine_upstream(
    origin: Origin<'_>,
    whole: &Config,
    config: &Config,
    comparison: &Comparison,
) -> Vec<Finding> {
    let upstreams = network::upstreams(config).await;
    let cluster = examine_cluster(config, &upstreams, comparison).await;
    let mut findings: Vec<_> = upstreams.findings.into_iter().chain(cluster).collect();
    grant::fit_remedies(&mut findings, &upstreams.reached, origin).await;
    findings.push(token::check(config));
    let offered = whole.access_requests.as_ref().map(|section| section.offers.as_slice()).unwrap_or_default();
    findings.extend(offers::check(config, offered, &upstreams.reached).await);
    findings
}

async fn examine_cluster(
    config: &Config,
    Upstreams { located, reached, .. }: &Upstreams,
    comparison: &Comparison,
) -> Vec<Finding> {
    let Some(api) = reached.iter().find_map(|server| server.upstream.own.clone()).map(Api::new) else {
        let why = if config.upstream.is_cluster() {
            "no API server can be used"
        } else {
            "the upstream is not a cluster"
        };
        return skip_all(&[&id::CLUSTER[..], &[id::API_SERVER_NODE]].concat(), "", why);
    };
    let published = Published::fetch(&api).await;
    let mut findings = trust::check(config, &published);
    for server in reached {
        let identity = forwarding::check(config, server, published.as_ref().ok()).await;
        findings.push(match identity.first() {
            Some(finding) if finding.level != Level::Info => {
                Check(id::FORWARDED_ACCESS, &finding.subject).skipped("forwarded-identity did not pass")
            }
            _ => access::check(config, server, comparison).await,
        });
        findings.extend(identity);
    }
    let (rights, definitions, nodes) = tokio::join!(
        rights::check(config, &api),
        rights::check_definitions(config, &api),
        nodes::check(config, located, &api)
    );
    findings.extend(rights.into_iter().chain(definitions).chain(nodes));
    findings
}
