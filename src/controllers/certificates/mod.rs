//! Approves, signs and removes the CertificateSigningRequests of our signer names.
//!
//! All state is in the requests, so a new leader goes on where the last one stopped.

mod agenda;
mod approver;
mod cleaner;
mod object;
mod signer;

use std::sync::Arc;
use std::time::Duration;

use agenda::{Agenda, Item};
use approver::{Approver, Wait};
use cleaner::Cleaner;
use futures_util::FutureExt;
use futures_util::future::join_all;
use http::StatusCode;
use object::{APPROVED, SigningRequest};
use serde::de::IgnoredAny;
use signer::Signer;
use tokio::time::sleep;

use super::Needs;
use super::election::Election;
use crate::authn::StoredTokens;
use crate::cluster::{Api, ApiError, Cluster, encoded};
use crate::config::Config;
use crate::model::csr;
use crate::pki::{self, PkiError};
use crate::runtime::{Backoff, Freshness, Setup};
use crate::telemetry::Metrics;

const SECTION: &str = "controllers.certificates";
const CONCURRENT_VISITS: usize = 4;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);

struct Controllers {
    api: Api,
    approver: Approver,
    signers: Vec<Signer>,
    cleaner: Cleaner,
    metrics: Arc<Metrics>,
}

#[derive(Debug, thiserror::Error)]
enum Setback {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Signing(#[from] PkiError),
}

pub fn start(whole: &Config, cluster: &Cluster, needs: &Needs, setup: &mut Setup) {
    let Some(config) = &whole.controllers.certificates else { return };
    for (key, keep) in [("keepFinished", config.keep_finished), ("keepPending", config.keep_pending)] {
        if keep.whole_seconds() == 0 {
            setup.faults.add(format!("{SECTION}.{key}"), "must be at least 1s");
        }
    }
    let signers = Signer::all(whole, config, setup);
    let (Some(api), Some(authorizer), false) = (&cluster.api, &needs.authorizer, signers.is_empty()) else {
        let why = if signers.is_empty() { "no caKeyFile is set" } else { "the upstream is no cluster" };
        return setup.job(async move { say_off(why) });
    };
    let tokens = needs.directory.clone().map(|directory| StoredTokens::new(whole, directory));
    let controllers = Controllers {
        api: api.clone(),
        approver: Approver { authorizer: authorizer.clone(), tokens },
        signers,
        cleaner: Cleaner { keep_finished: config.keep_finished.0, keep_pending: config.keep_pending.0 },
        metrics: setup.metrics.clone(),
    };
    let election = Election::new("certificates", &whole.controllers, api, setup);
    setup.job(async move {
        controllers.until_the_api_is_served().await;
        election
            .run(|| join_all(controllers.signers.iter().map(|signer| controllers.serve(signer))).map(drop))
            .await;
    });
}

fn say_off(why: &str) {
    tracing::warn!("the certificate controllers are off: {why}");
}

fn retry_after(item: &Item) -> Duration {
    FIRST_RETRY.saturating_mul(2_u32.saturating_pow(item.visits)).min(SLOWEST_RETRY)
}

impl Controllers {
    async fn until_the_api_is_served(&self) {
        let (mut backoff, mut has_said) = (Backoff::default(), false);
        loop {
            match self.api.find::<IgnoredAny>(csr::API).await {
                Ok(None) => {
                    if !std::mem::replace(&mut has_said, true) {
                        say_off("the upstream does not serve certificates.k8s.io/v1");
                    }
                    sleep(SLOWEST_RETRY).await;
                }
                // Discovery may be closed to us while the requests are not.
                Ok(Some(_)) | Err(ApiError::Refused { code: StatusCode::FORBIDDEN, .. }) => return,
                Err(_) => backoff.wait().await,
            }
        }
    }

    async fn serve(&self, signer: &Signer) {
        let agenda = Arc::new(Agenda::default());
        let (selector, fed) =
            (encoded(&format!("spec.signerName={}", signer.name)).to_string(), agenda.clone());
        let freshness = Freshness::new(csr::RESOURCE, SLOWEST_RETRY);
        let feed = self.api.follow(csr::COLLECTION, &selector, freshness, move |change| fed.apply(change));
        let workers = (0..CONCURRENT_VISITS).map(|_| self.work(signer, &agenda));
        tokio::join!(feed, join_all(workers));
    }

    async fn work(&self, signer: &Signer, agenda: &Agenda) {
        loop {
            let item = agenda.next().await;
            let after = self.visit(signer, &item).await.unwrap_or_else(|error| {
                if !matches!(&error, Setback::Api(error) if error.is(StatusCode::CONFLICT) || error.is(StatusCode::NOT_FOUND)) {
                    tracing::error!(request = item.name, %error, "cannot act on a certificate request; retrying");
                }
                retry_after(&item)
            });
            agenda.again(&item, after);
        }
    }

    /// Takes the request one step on, and says when to come back unless it changes before.
    async fn visit(&self, signer: &Signer, item: &Item) -> Result<Duration, Setback> {
        let found = SigningRequest::fetch(&self.api, &item.name).await?;
        // Any other version is on its way to the agenda.
        let Some(request) =
            found.filter(|found| found.version() == item.version && found.signer_name() == signer.name)
        else {
            return Ok(retry_after(item));
        };
        let time_left = self.cleaner.time_left(&request, item.since.elapsed(), jiff::Timestamp::now());
        let (name, requester) = (item.name.as_str(), request.requester());
        let result = if time_left.is_zero() {
            request.remove(&self.api).await?;
            "removed"
        } else if request.is_finished() {
            return Ok(time_left);
        } else {
            match signer.check(&request) {
                Err(why) => {
                    request.fail(&self.api, why).await?;
                    tracing::info!(
                        request = name,
                        by = requester.name,
                        why,
                        "a certificate request has failed"
                    );
                    "failed"
                }
                Ok(requested) if request.is(APPROVED) => {
                    let certificate = signer.sign(&requested, request.wanted_seconds())?;
                    request.issue(&self.api, &certificate).await?;
                    let (user, fingerprint) = (requested.user.name, pki::fingerprint(&certificate));
                    tracing::info!(
                        request = name,
                        by = requester.name,
                        user,
                        fingerprint,
                        "issued a certificate"
                    );
                    "issued"
                }
                Ok(requested) => {
                    match self.approver.judge(&requester, &requested.user, &request.usages()).await {
                        Ok(message) => request.approve(&self.api, &message).await.map(|()| "approved")?,
                        Err(Wait { why, may_change }) => {
                            if item.visits == 0 {
                                tracing::info!(
                                    request = name,
                                    by = requester.name,
                                    why,
                                    "a certificate request waits for approval"
                                );
                            }
                            return Ok(if may_change { retry_after(item).min(time_left) } else { time_left });
                        }
                    }
                }
            }
        };
        self.metrics.count_certificate_request(result);
        Ok(SLOWEST_RETRY)
    }
}
