//! Authentication looks tokens, users, groups and locks up here, and learns when an answer goes stale.

use std::sync::Arc;

use tokio::sync::broadcast;

use super::access_requests::RequestIndex;
use super::codec::{self, DecodeError};
use super::locks::LockIndex;
use super::mirror::Mirror;
use super::raw::{Entry, WRITE_ATTEMPTS, is_object_name};
use super::{Backend, Kind, Result, StoreError, alarms, inactivity};
use crate::base::model::stored::{AccessToken, StoredUser};
use crate::base::model::{Epoch, Validity, Witness, unix_now};
use crate::base::runtime::{Freshness, Setup};

/// A directory reads the store and watches it. It names objects by their keys, whatever their values say.
pub struct Directory {
    backend: Backend,
    mirror: Arc<Mirror>,
}

impl Directory {
    pub fn new(backend: Backend, has_strict_locks: bool, setup: &mut Setup) -> Arc<Self> {
        let mirror = Arc::new(Mirror::new(setup.readiness.track("store"), has_strict_locks));
        setup.job(mirror.clone().follow(backend.clone()));
        setup.job(alarms::report(backend.clone(), setup.metrics.clone()));
        Arc::new(Self { backend, mirror })
    }

    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// Succeeds while the store's watch is delivering changes.
    pub fn check(&self) -> Result<()> {
        self.mirror.check()
    }

    /// Returns a witness that ends when any object of `kind` is seen to change, if that kind is watched.
    pub fn witness_all(&self, kind: Kind) -> Option<Witness> {
        self.mirror.epoch_of(kind).map(Epoch::witness)
    }

    pub fn access_requests(&self) -> &RequestIndex {
        &self.mirror.access_requests
    }

    pub fn locks(&self) -> &LockIndex {
        &self.mirror.locks
    }

    /// Returns how current the locks are, but only if `store.strictLocks` is set.
    pub fn strict_freshness(&self) -> Option<&Freshness> {
        self.mirror.has_strict_locks.then_some(&self.mirror.freshness)
    }

    /// Subscribes to the [`Kind::Order`] objects that any replica posts from now on.
    pub fn orders(&self) -> broadcast::Receiver<(String, Vec<u8>)> {
        self.mirror.orders.subscribe()
    }

    /// Returns a token as stored, expired or not. Any change to it ends `validity`.
    pub async fn token(&self, name: &str, validity: &mut Validity) -> Result<Option<AccessToken>> {
        validity.rests_on(self.mirror.witness_token(name).await?);
        let found = self.read(Kind::AccessToken, name, codec::decode_token).await?;
        Ok(found.map(|(token, _)| AccessToken { name: name.to_owned(), ..token }))
    }

    /// Returns a user and the sorted names of their groups. A change to either ends `validity`.
    pub async fn user(
        &self,
        name: &str,
        validity: &mut Validity,
    ) -> Result<Option<(StoredUser, Vec<String>)>> {
        validity.rests_on(self.mirror.witness_user(name).await?);
        let found = self.read(Kind::User, name, codec::decode_user).await?;
        // No write marks the end of a membership, so the verdict carries the time.
        let (now, ends) = (unix_now(), self.mirror.groups.read().ends_of(name));
        ends.into_iter().filter(|(_, end)| now < *end).for_each(|(_, end)| validity.ends_by(end));
        Ok(found.map(|(user, _)| (StoredUser { name: name.to_owned(), ..user }, self.mirror.groups_of(name))))
    }

    /// Returns the sorted names of a user's groups, as the watch last saw them.
    pub fn groups_of(&self, user: &str) -> Vec<String> {
        self.mirror.groups_of(user)
    }

    /// Names the groups that may be missing from a verdict on `user`: those that are damaged, and those that
    /// list them soon after a repair, since a request under way may have been authenticated before it.
    pub fn unsure_groups_of(&self, user: &str) -> Vec<String> {
        let mut damaged = self.mirror.recent_damage();
        damaged.retain(|group, repaired| repaired.is_none() || self.groups_of(user).contains(group));
        damaged.into_keys().collect()
    }

    /// Returns a witness that ends when a group is damaged or repaired.
    pub fn witness_damage(&self) -> Witness {
        self.mirror.damaged_groups.witness()
    }

    /// Names the groups in which a user's membership has an end, past or not.
    pub fn expiring_groups_of(&self, user: &str) -> Vec<String> {
        self.mirror.groups.read().ends_of(user).into_iter().map(|(group, _)| group).collect()
    }

    /// Names the groups that still list someone whose membership has ended.
    pub fn overdue_groups(&self) -> Vec<String> {
        self.mirror.groups.read().overdue(unix_now())
    }

    /// Has the watch keep an index for [`Self::tokens_of`]. It must be called before the jobs start.
    pub fn index_tokens(&self) {
        self.mirror.token_index.write().get_or_insert_default();
    }

    /// Stores a token, which [`Self::tokens_of`] finds from then on.
    pub async fn put_token(&self, token: &AccessToken) -> Result<()> {
        self.backend.put_token(token).await?;
        self.mirror.token_index.write().iter_mut().for_each(|index| index.add(&token.name, token));
        Ok(())
    }

    /// Names the tokens that a user holds or has minted, as the watch last saw them. With `None`, the store
    /// must be listed.
    pub fn tokens_of(&self, user: &str) -> Option<Vec<String>> {
        self.mirror.token_index.read().as_ref()?.of(user)
    }

    /// Records a token's last use. Losing to another writer is no error, as the next use is recorded too.
    pub async fn note_use(&self, name: &str, used_at: i64) -> Result<()> {
        let found = self.read(Kind::AccessToken, name, codec::decode_token).await?;
        if let Some((_, entry)) = found.filter(|(token, _)| token.last_used < Some(used_at))
            && let Some(value) = codec::with_last_use(&entry.value, used_at)
        {
            self.backend.store.update(Kind::AccessToken, name, &value, entry.revision).await?;
        }
        Ok(())
    }

    /// Moves the inactivity deadline of a token that was accepted at `used_at`.
    pub async fn extend_token(&self, name: &str, used_at: i64, default_window_seconds: i64) -> Result<()> {
        let kind = Kind::AccessToken;
        for _ in 0..WRITE_ATTEMPTS {
            let found = self.read(kind, name, codec::decode_token).await?;
            let Some((token, entry)) = found.filter(|(token, _)| inactivity::can_extend(token)) else {
                return Ok(());
            };
            let client = self.read(Kind::OAuthClient, &token.client_name, codec::decode_client).await?;
            let client_window = client.and_then(|(client, _)| client.access_token_inactivity_timeout_seconds);
            let Some(seconds) = inactivity::extended(&token, used_at, client_window, default_window_seconds)
            else {
                return Ok(());
            };
            let value = codec::with_inactivity_timeout(&entry.value, seconds)
                .map_err(|source| StoreError::Unreadable { kind, source })?;
            if self.backend.store.update(kind, name, &value, entry.revision).await? {
                return Ok(());
            }
        }
        Err(StoreError::Contended(kind))
    }

    async fn read<T>(
        &self,
        kind: Kind,
        name: &str,
        decode: fn(&[u8]) -> Result<T, DecodeError>,
    ) -> Result<Option<(T, Entry)>> {
        if !is_object_name(name) {
            return Ok(None);
        }
        let Some(entry) = self.backend.store.get(kind, name).await? else { return Ok(None) };
        let object = decode(&entry.value).map_err(|source| StoreError::Unreadable { kind, source })?;
        Ok(Some((object, entry)))
    }
}
