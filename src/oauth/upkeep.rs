//! Asks providers again about those who are signed in, and sweeps dead tokens.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::Server;
use super::accounts::Identity;
use super::error::Error;
use super::providers::Standing;
use crate::model::unix_now;
use crate::store::Kind;

const CONCURRENT_CHECKS: usize = 8;
/// Nobody is asked about later than this part of the interval past their time.
const ROUNDS_PER_INTERVAL: u32 = 5;

pub async fn run(server: Arc<Server>, interval: Duration) {
    let mut last_sweep = Instant::now();
    loop {
        tokio::time::sleep(interval / ROUNDS_PER_INTERVAL).await;
        // The store's mirror reports its outages.
        if server.accounts.check_store().is_err() {
            continue;
        }
        let identities = server.store.list::<Identity>(Kind::Identity).await.unwrap_or_default();
        let due = identities.into_iter().filter(|(_, identity)| is_due(identity, interval));
        let server = &server;
        // Each failure has been logged, and is tried again when it is next due.
        let check =
            |(name, _): (String, Identity)| async move { drop(recheck(server, &name, interval).await) };
        stream::iter(due.collect::<Vec<_>>()).for_each_concurrent(CONCURRENT_CHECKS, check).await;
        if last_sweep.elapsed() >= interval && server.tokens.sweep().await.is_ok() {
            last_sweep = Instant::now();
        }
    }
}

/// A round early rather than a round late.
fn is_due(identity: &Identity, interval: Duration) -> bool {
    let (now, link) = (unix_now(), &identity.link);
    let period = (interval - interval / ROUNDS_PER_INTERVAL).as_secs().max(1).cast_signed();
    now < link.signed_in_until && now >= link.checked + period
}

async fn recheck(server: &Server, name: &str, interval: Duration) -> Result<(), Error> {
    // One replica wins the turn, since a refresh token that is used twice is revoked.
    let found = server.store.get::<Identity>(Kind::Identity, name).await?;
    let Some((mut identity, revision)) = found.filter(|(identity, _)| is_due(identity, interval)) else {
        return Ok(());
    };
    identity.link.checked = unix_now();
    if !server.store.update(Kind::Identity, name, &identity, revision).await? {
        return Ok(());
    }
    let provider = server.provider(&identity.provider_name).filter(|_| !identity.link.is_disabled);
    let (renewed, standing) = match provider {
        Some(provider) => provider.recheck(&identity).await,
        None => (None, Ok(Standing::Gone)),
    };
    let groups = match (standing, provider) {
        (Ok(Standing::Gone), _) | (_, None) => Ok(None),
        (Ok(Standing::Known(profile)), Some(provider)) => {
            Ok(server.accounts.groups_of(provider, &profile).ok())
        }
        (Ok(Standing::Unknown), _) => Err(None),
        (Err(error), _) => Err(Some(error)),
    };
    let is_gone = matches!(groups, Ok(None));
    // What a sign-in has written meanwhile is newer than our answer.
    let is_current = |now: &Identity| {
        (now.link.signed_in_until, &now.link.sealed_refresh_token)
            == (identity.link.signed_in_until, &identity.link.sealed_refresh_token)
    };
    let mut was_current = !is_gone && renewed.is_none();
    if !was_current {
        let note = |old: Option<Identity>| {
            was_current = old.as_ref().is_some_and(is_current);
            let mut record = old.filter(is_current)?;
            record.link.is_disabled = is_gone;
            record.link.sealed_refresh_token = renewed.clone().filter(|_| !is_gone);
            Some(record)
        };
        server.store.modify(Kind::Identity, name, note).await?;
    }
    match groups {
        Err(error) => error.map_or(Ok(()), Err),
        _ if !was_current => Ok(()),
        Ok(Some(groups)) => Ok(server.accounts.sync_groups(name, &groups).await?),
        Ok(None) => disable(server, name, &identity).await,
    }
}

/// It is repeated at each interval until it has been done whole.
async fn disable(server: &Server, name: &str, identity: &Identity) -> Result<(), Error> {
    server.tokens.revoke_all_of(&identity.user.name).await?;
    server.accounts.sync_groups(name, &BTreeSet::new()).await?;
    tracing::info!(
        user = identity.user.name,
        provider = identity.provider_name,
        "the provider no longer vouches for a user, so their tokens are revoked"
    );
    let done = |old: Option<Identity>| {
        let mut record = old.filter(|old| old.link.is_disabled)?;
        record.link.signed_in_until = 0;
        Some(record)
    };
    Ok(server.store.modify(Kind::Identity, name, done).await.map(drop)?)
}
