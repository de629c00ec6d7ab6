//! Finds an issuer's keys by OpenID Connect discovery.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::authn::key_set::KeySet;
use crate::authn::public_key::Jwks;
use crate::cluster::Api;
use crate::config::{self, Source};
use crate::runtime::{Setup, Watched};
use crate::telemetry::Metrics;
use crate::upstream::{Credential, Credentials, Endpoint};

#[derive(Deserialize)]
struct Document {
    issuer: String,
    jwks_uri: String,
}

struct Discovery {
    issuer: String,
    url: String,
    trust: Arc<Watched<Credential>>,
    metrics: Arc<Metrics>,
}

/// An issuer that is down affects only its own tokens, so it has no part in readiness.
pub fn keys(config: &config::Issuer, field: &str, setup: &mut Setup) -> Option<KeySet> {
    let mut check_url = |key: &str, url: &str| {
        let is_plain = Endpoint::parse(url, None).is_ok_and(|(endpoint, _)| endpoint.is_tls())
            && !url.contains(['?', '#']);
        if !is_plain {
            setup.faults.add(format!("{field}.{key}"), "must be an https URL with no query or fragment");
        }
    };
    check_url("url", &config.url);
    let url = if config.discovery_url.is_empty() {
        format!("{}/.well-known/openid-configuration", config.url.trim_end_matches('/'))
    } else {
        check_url("discoveryURL", &config.discovery_url);
        config.discovery_url.clone()
    };
    let origin = format!("{} {url} {}", config.url, config.certificate_authority);
    let authority = Some(&config.certificate_authority).filter(|pem| !pem.is_empty());
    let authority =
        authority.map(|pem| Source::inline(format!("{field}.certificateAuthority"), pem.clone().into()));
    let trust = Credentials { authority, ..Credentials::default() }.follow("authentication.jwt", setup)?;
    let discovery =
        Arc::new(Discovery { issuer: config.url.clone(), url, trust, metrics: setup.metrics.clone() });

    let (issuer, mut last) = (config.url.clone(), None);
    let report = move |fetched: Result<(), String>| {
        match &fetched {
            _ if last.as_ref() == Some(&fetched) => {}
            Ok(()) => tracing::info!(issuer, "fetched the issuer's keys"),
            Err(cause) => {
                tracing::warn!(issuer, cause, "cannot fetch the issuer's keys; any known ones stay in force")
            }
        }
        last = Some(fetched);
    };
    Some(KeySet::fetched(origin, setup, move || discovery.clone().fetch(), report))
}

impl Discovery {
    async fn fetch(self: Arc<Self>) -> Result<Jwks, String> {
        let document: Document = self.get(&self.url).await?;
        if document.issuer != self.issuer {
            return Err(format!("{} names the issuer {:.200}", self.url, format!("{:?}", document.issuer)));
        }
        self.get(&document.jwks_uri).await
    }

    async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<T, String> {
        let (endpoint, target) = Endpoint::parse(url, None).map_err(|why| format!("{url:.200} {why}"))?;
        if !endpoint.is_tls() {
            return Err(format!("{url:.200} is not https"));
        }
        let api = Api::outside(endpoint, self.trust.clone(), self.metrics.clone());
        api.get(target.as_str()).await.map_err(|error| format!("{url:.200}: {error}"))
    }
}
