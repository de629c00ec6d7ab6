//! People sign in through this OAuth 2 server, which is compatible with OpenShift's. It checks them with an
//! identity provider and writes their User, groups and token to the store, where authentication finds them.
//! [`PublicRoutes`] serves its pages and endpoints before authentication. The state of a sign-in is in the
//! browser or the store and never in memory, so any replica can take the next step.

mod accounts;
mod authorize;
mod authorize_request;
mod browser;
mod clients;
mod consent;
mod device;
mod error;
mod error_page;
mod grants;
mod limits;
mod messages;
mod notes;
mod pages;
mod providers;
mod routes;
mod seal;
mod sign_in;
mod token_endpoint;
mod token_page;
mod tokens;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

pub use accounts::Accounts;
use clients::Clients;
pub use clients::{CHALLENGING_CLIENT, CLI_CLIENT, CONSOLE_CLIENT, DEVICE_GRANT};
pub use limits::LimitCounts;
use limits::Limits;
pub use notes::MembershipChange;
pub use pages::{ICON, STYLE};
use providers::Provider;
pub use routes::{METADATA_PATH, PublicRoutes};
pub use tokens::{NewToken, Tokens, check_scopes};

use crate::base::config::{self, Config};
use crate::base::model::stored::OPENSHIFT_GROUPS;
use crate::base::runtime::Setup;
use crate::base::telemetry::Metrics;
use crate::identity::authn::{KeyCache, ReservedNames};
use crate::identity::store::{Backend, Directory};

pub struct OAuthServer {
    /// The issuer is the gateway's public URL, with no trailing slash.
    issuer: String,
    console_url: Option<String>,
    clients: Clients,
    providers: Vec<Arc<Provider>>,
    limits: Limits,
    store: Backend,
    pub accounts: Accounts,
    pub tokens: Tokens,
    pub token_max_age: Duration,
    pub robot_token_max_age: Duration,
    pub checks_escalation: bool,
    pub hidden_api_groups: Vec<String>,
    metrics: Arc<Metrics>,
}

impl OAuthServer {
    pub fn new(
        config: &Config,
        oauth: &config::OAuth,
        directory: Option<&Arc<Directory>>,
        (keys, counts): (&KeyCache, &LimitCounts),
        setup: &mut Setup,
    ) -> Option<Arc<Self>> {
        if config.store.is_none() {
            setup.faults.add("oauth", "needs a store for its users and tokens; add a store section");
        }
        for (key, interval) in [
            ("accessTokenMaxAge", oauth.access_token_max_age),
            ("robotTokenMaxAge", oauth.robot_token_max_age),
            ("recheckInterval", oauth.recheck_interval),
            ("maxUnconfirmed", oauth.max_unconfirmed),
        ] {
            if interval.whole_seconds() == 0 {
                setup.faults.add(format!("oauth.{key}"), "must be at least 1s");
            }
        }
        for group in
            oauth.hidden_api_groups.iter().filter(|group| !OPENSHIFT_GROUPS.contains(&group.as_str()))
        {
            let problem = format!("{group:?} is not one of {}", OPENSHIFT_GROUPS.join(", "));
            setup.faults.add("oauth.hiddenAPIGroups", problem);
        }
        let issuer = setup.faults.check("serving.publicURL", issuer(&config.serving));
        let console = config.console.clone().unwrap_or_default();
        let clients = Clients::new(&oauth.clients, issuer.as_deref().unwrap_or_default(), &console, setup);
        let providers = Provider::all(&oauth.identity_providers, keys, setup);
        let limits = Limits::new(oauth.password_limits, counts, &mut setup.faults);
        let store = directory?.backend().clone();
        let server = Arc::new(Self {
            console_url: config.console.as_ref().zip(issuer.as_deref()).map(|(it, issuer)| it.url(issuer)),
            issuer: issuer?,
            clients,
            providers,
            limits,
            accounts: Accounts::new(directory?.clone(), ReservedNames::of(&config.authentication)),
            tokens: Tokens::new(directory?.clone()),
            store,
            token_max_age: oauth.access_token_max_age.0,
            robot_token_max_age: oauth.robot_token_max_age.0,
            hidden_api_groups: oauth.hidden_api_groups.clone(),
            checks_escalation: oauth.escalation_check,
            metrics: setup.metrics.clone(),
        });
        setup.job(upkeep::run(server.clone(), oauth.recheck_interval.0));
        Some(server)
    }

    fn note_sign_in(&self, result: &'static str) {
        self.metrics.count_sign_in(result);
        notes::annotate("sign-in", result);
    }

    pub fn username_prefixes(&self) -> impl Iterator<Item = String> {
        self.providers.iter().map(|it| it.username_prefix.clone()).filter(|prefix| !prefix.is_empty())
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.issuer)
    }

    fn provider(&self, name: &str) -> Option<&Arc<Provider>> {
        self.providers.iter().find(|provider| provider.name == name)
    }
}

/// Derives the issuer URL from the configuration, never from a `Host` header, which the client chooses.
pub fn issuer(serving: &config::Serving) -> Result<String, &'static str> {
    let address = serving.bind_address;
    match &serving.public_url {
        Some(url) if url.starts_with("https://") => Ok(url.trim_end_matches('/').to_owned()),
        Some(_) => Err("must be an https URL for sign-in"),
        None if address.ip().is_unspecified() || address.port() == 0 => {
            Err("is required with oauth: give the URL at which users reach the gateway")
        }
        None => Ok(format!("https://{address}")),
    }
}
