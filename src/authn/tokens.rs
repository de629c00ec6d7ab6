//! Hands each token to the one authenticator that claims it, and remembers the verdict.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use moka::future::Cache;
use moka::ops::compute::{CompResult, Op};
use moka::policy::EvictionPolicy;
use tokio::sync::Semaphore;

use super::jws::Jws;
use super::{Failure, identity};
use crate::model::{CredentialKind, Identity, User, Validity, unix_now};
use crate::telemetry::{CacheMetrics, Metrics};

/// Some 200,000 ordinary identities.
const ACCEPTED_BYTES: u64 = 256 << 20;
const ACCEPTED_IDLE: Duration = Duration::from_secs(600);
const REJECTED_ENTRIES: u64 = 10_000;
const INVALID_FOR: Duration = Duration::from_secs(2);
/// Just long enough for everyone who waited on one failed lookup to share its result.
const UNAVAILABLE_FOR: Duration = Duration::from_millis(250);
/// For each authenticator, so that a slow one holds up only its own tokens.
const CONCURRENT_LOOKUPS: usize = 32;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
const LOOKUP_ATTEMPTS: usize = 3;

/// A bearer token. It has no `Debug`, so that it cannot be logged.
pub struct Token<'t> {
    pub text: &'t str,
    /// Its parts, not yet verified, if it has the form of a JWT.
    pub jws: Option<Jws<'t>>,
}

/// Whom an authenticator vouches for.
pub struct Vouched {
    pub user: User,
    pub kind: CredentialKind,
    pub credential_id: String,
    /// Told the Unix second of each use.
    pub on_use: Option<Box<dyn Fn(i64) + Send + Sync>>,
}

#[async_trait]
pub trait TokenAuthenticator: Send + Sync {
    /// Whether the token is this authenticator's, by its issuer or prefix. No other then sees it.
    fn claims(&self, token: &Token<'_>) -> bool;

    /// Notes in `validity` all that the verdict rests on, a refusal too.
    async fn authenticate(&self, token: &Token<'_>, validity: &mut Validity) -> Result<Vouched, Failure>;
}

/// A token's SHA-256, so that no cache holds a credential.
type Key = [u8; 32];

struct Accepted {
    identity: Arc<Identity>,
    on_use: Option<Box<dyn Fn(i64) + Send + Sync>>,
}

struct Rejected {
    failure: Failure,
    validity: Validity,
    until: Instant,
}

pub struct Tokens {
    authenticators: Vec<(Box<dyn TokenAuthenticator>, Semaphore)>,
    accepted: Cache<Key, Arc<Accepted>>,
    /// Apart, so that bad tokens never evict good ones.
    rejected: moka::sync::Cache<Key, Arc<Rejected>>,
    metrics: CacheMetrics,
}

impl Tokens {
    pub fn new(authenticators: Vec<Box<dyn TokenAuthenticator>>, metrics: &Metrics) -> Self {
        Self {
            authenticators: authenticators
                .into_iter()
                .map(|authenticator| (authenticator, Semaphore::new(CONCURRENT_LOOKUPS)))
                .collect(),
            accepted: Cache::builder()
                .max_capacity(ACCEPTED_BYTES)
                .weigher(|_, accepted: &Arc<Accepted>| weight(&accepted.identity.user))
                .eviction_policy(EvictionPolicy::lru())
                .time_to_idle(ACCEPTED_IDLE)
                .build(),
            rejected: moka::sync::Cache::builder()
                .max_capacity(REJECTED_ENTRIES)
                .eviction_policy(EvictionPolicy::lru())
                .time_to_live(INVALID_FOR)
                .build(),
            metrics: metrics.cache("tokens"),
        }
    }

    pub async fn authenticate(&self, token: &str, now: i64) -> Result<Arc<Identity>, Failure> {
        let key = Key::try_from(digest(&SHA256, token.as_bytes()).as_ref()).map_err(Failure::unavailable)?;
        let accepted = match self.accepted.get(&key).await {
            Some(accepted) if accepted.identity.validity.holds(now) => {
                self.metrics.hits.inc();
                accepted
            }
            _ => {
                self.metrics.misses.inc();
                let lookup = tokio::time::timeout(LOOKUP_TIMEOUT, Box::pin(self.look_up(key, token))).await;
                lookup.map_err(|_| {
                    Failure::unavailable(format_args!("the token was not checked within {LOOKUP_TIMEOUT:?}"))
                })??
            }
        };
        if let Some(on_use) = &accepted.on_use {
            on_use(now);
        }
        Ok(accepted.identity.clone())
    }

    /// Callers with the same token take turns here, so all but the first find a verdict waiting.
    async fn look_up(&self, key: Key, token: &str) -> Result<Arc<Accepted>, Failure> {
        let turn = self.accepted.entry(key).and_try_compute_with(|entry| async move {
            if entry.is_some_and(|entry| entry.value().identity.validity.holds(unix_now())) {
                return Ok(Op::Nop);
            }
            if let Some(rejected) = self.rejected.get(&key)
                && Instant::now() < rejected.until
                && rejected.validity.is_undisturbed()
            {
                return Err(rejected.failure.clone());
            }
            let mut validity = Validity::default();
            self.verify(token, &mut validity).await.map(|accepted| Op::Put(Arc::new(accepted))).inspect_err(
                |failure| {
                    let life =
                        if matches!(failure, Failure::Invalid(_)) { INVALID_FOR } else { UNAVAILABLE_FOR };
                    self.rejected.insert(
                        key,
                        Arc::new(Rejected {
                            failure: failure.clone(),
                            validity,
                            until: Instant::now() + life,
                        }),
                    );
                },
            )
        });
        match turn.await? {
            CompResult::Inserted(entry) | CompResult::ReplacedWith(entry) | CompResult::Unchanged(entry) => {
                Ok(entry.into_value())
            }
            CompResult::StillNone(_) | CompResult::Removed(_) => {
                Err(Failure::unavailable("the token's verdict was lost"))
            }
        }
    }

    async fn verify(&self, text: &str, validity: &mut Validity) -> Result<Accepted, Failure> {
        let token = Token { text, jws: Jws::parse(text) };
        let claimant = self.authenticators.iter().find(|(authenticator, _)| authenticator.claims(&token));
        let (authenticator, lookups) =
            claimant.ok_or_else(|| Failure::invalid("no authenticator knows this kind of token"))?;
        let _permit = lookups.acquire().await.map_err(Failure::unavailable)?;
        for _ in 0..LOOKUP_ATTEMPTS {
            *validity = Validity::default();
            let Vouched { user, kind, credential_id, on_use } =
                authenticator.authenticate(&token, validity).await?;
            // Otherwise something changed in mid-lookup, and that may have been a revocation.
            if validity.is_undisturbed() {
                return Ok(Accepted {
                    identity: identity(user, kind, credential_id, validity.clone())?,
                    on_use,
                });
            }
        }
        Err(Failure::unavailable("what the token rests on keeps changing"))
    }
}

/// Roughly the bytes that an identity and its forwarded headers take.
fn weight(user: &User) -> u32 {
    let values = user.groups.iter().chain(user.extra.values().flatten()).chain([&user.name]);
    values
        .map(|value| 128 + 2 * value.len())
        .sum::<usize>()
        .saturating_add(512)
        .try_into()
        .unwrap_or(u32::MAX)
}
