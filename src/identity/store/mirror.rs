//! The mirror watches the store. It keeps groups and locks in memory, and ends the witnesses of changes.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::RwLock;
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, timeout_at};

use super::access_requests::RequestIndex;
use super::groups::{GroupIndex, Members, members_of};
use super::locks::LockIndex;
use super::raw::{Change, Changes};
use super::token_index::TokenIndex;
use super::{Backend, Kind, Result, StoreError, codec, format};
use crate::base::model::stored::text_of;
use crate::base::model::{Epoch, Epochs, Witness, unix_now};
use crate::base::runtime::{Backoff, Freshness, Watched};

/// A lookup waits this long for a broken watch, which is enough to ride out a failover or an election.
const OUTAGE_WAIT: Duration = Duration::from_secs(2);
/// A watch that breaks sooner than this is flapping, and each relist costs the store.
const STEADY_AFTER: Duration = Duration::from_secs(3);

const ORDER_BACKLOG: usize = 64;

pub struct Mirror {
    tokens: Epochs,
    /// These epochs cover both the User object and the user's memberships.
    users: Epochs,
    /// Each of [`Kind::WATCHED`] has an epoch for all its objects.
    kinds: [Epoch; Kind::WATCHED.len()],
    pub groups: RwLock<GroupIndex>,
    /// Each group that is damaged, or lately was, comes with the time of its repair, if any. This changes only under the
    /// write lock of `groups`, so that no reader finds a group both sound and emptied.
    pub damaged_groups: Watched<BTreeMap<String, Option<i64>>>,
    /// Only a gateway that signs people in lists their tokens, and so has this.
    pub token_index: RwLock<Option<TokenIndex>>,
    pub locks: LockIndex,
    pub access_requests: RequestIndex,
    /// This channel carries the name and value of each new [`Kind::Order`].
    pub orders: broadcast::Sender<(String, Vec<u8>)>,
    /// This says why changes are not arriving, and is `None` while they are.
    outage: watch::Sender<Option<StoreError>>,
    pub freshness: Arc<Freshness>,
    pub has_strict_locks: bool,
}

impl Mirror {
    pub fn new(freshness: Arc<Freshness>, has_strict_locks: bool) -> Self {
        Self {
            tokens: Epochs::default(),
            users: Epochs::default(),
            kinds: Kind::WATCHED.map(|_| Epoch::default()),
            groups: RwLock::default(),
            damaged_groups: Watched::default(),
            token_index: RwLock::default(),
            locks: LockIndex::default(),
            access_requests: RequestIndex::default(),
            orders: broadcast::Sender::new(ORDER_BACKLOG),
            outage: watch::Sender::new(Some(StoreError::unavailable("it has not loaded yet"))),
            freshness,
            has_strict_locks,
        }
    }

    pub async fn witness_token(&self, name: &str) -> Result<Witness> {
        self.witness(&self.tokens, name).await
    }

    pub async fn witness_user(&self, name: &str) -> Result<Witness> {
        self.witness(&self.users, name).await
    }

    pub fn epoch_of(&self, kind: Kind) -> Option<&Epoch> {
        self.kinds.get(Kind::WATCHED.iter().position(|watched| *watched == kind)?)
    }

    pub fn check(&self) -> Result<()> {
        self.outage.borrow().clone().map_or(Ok(()), Err)
    }

    pub fn groups_of(&self, user: &str) -> Vec<String> {
        self.groups.read().groups_of(user, unix_now())
    }

    /// Returns a witness once the watch is up, since one taken during an outage could miss a change.
    async fn witness(&self, epochs: &Epochs, name: &str) -> Result<Witness> {
        let deadline = Instant::now() + OUTAGE_WAIT;
        let mut outage = self.outage.subscribe();
        loop {
            // Under the borrow, so that an outage cannot begin between the check and the witness.
            let cause = match &*outage.borrow_and_update() {
                None => return Ok(epochs.witness(name)),
                Some(cause) => cause.clone(),
            };
            if timeout_at(deadline, outage.changed()).await.is_err() {
                return Err(cause);
            }
        }
    }

    pub async fn follow(self: Arc<Self>, backend: Backend) {
        let _guard = OutageOnDrop(&self);
        let mut backoff = Backoff::default();
        loop {
            let began = Instant::now();
            let Err(error) = self.follow_one_watch(&backend).await;
            // An outage meets every replica at once, and those who need no store must still find one.
            self.freshness
                .set_optional(!self.has_strict_locks && matches!(error, StoreError::Unavailable(_)));
            self.freshness.cut_off(&error);
            self.begin_outage(error);
            if began.elapsed() >= STEADY_AFTER {
                backoff.reset();
            }
            backoff.wait().await;
        }
    }

    /// Lists and watches until the watch breaks. It never resumes, so compactions and restores are safe.
    async fn follow_one_watch(&self, backend: &Backend) -> Result<Infallible> {
        let changes = backend.store.watch().await?;
        backend.check_format().await?;
        self.locks.reset(backend.list_values(Kind::Lock).await?);
        self.reset_groups(backend.list_values(Kind::Group).await?);
        self.access_requests.reset(&backend.list_values(Kind::AccessRequest).await?);
        // Every earlier witness ended with the outage, and none was given out during it.
        self.outage.send_replace(None);
        self.freshness.connected();
        // Nothing is held up for the index, whose list can be long.
        let indexed = async {
            let mut backoff = Backoff::default();
            while let Err(error) = self.index_tokens(backend).await {
                tracing::debug!(%error, "the tokens are not indexed yet");
                backoff.wait().await;
            }
            Ok(())
        };
        tokio::try_join!(self.apply_all(changes), indexed).map(|(never, ())| never)
    }

    /// Leaves out the groups that were repaired before any request under way was authenticated.
    pub fn recent_damage(&self) -> BTreeMap<String, Option<i64>> {
        const LONGEST_REQUEST_SECONDS: i64 = 600;
        let all = self.damaged_groups.get();
        let recent = all
            .iter()
            .filter(|(_, repaired)| repaired.is_none_or(|at| unix_now() < at + LONGEST_REQUEST_SECONDS));
        recent.map(|(group, repaired)| (group.clone(), *repaired)).collect()
    }

    fn reset_groups(&self, all: Vec<(String, Vec<u8>)>) {
        let mut index = GroupIndex::default();
        let mut damaged = self.recent_damage();
        damaged.values_mut().for_each(|repaired| *repaired = repaired.or(Some(unix_now())));
        for (name, value) in all {
            if let Some(members) = members_of(&name, &value) {
                index.set(&text_of(&name), members);
            } else {
                damaged.insert(text_of(&name).into_owned(), None);
            }
        }
        let mut groups = self.groups.write();
        if damaged != **self.damaged_groups.get() {
            self.damaged_groups.set(damaged);
        }
        *groups = index;
    }

    /// A damaged group comes with `None`, and is indexed as empty so that it grants nothing.
    fn set_group(&self, group: &str, members: Option<Members>) {
        let mut groups = self.groups.write();
        let is_damaged = members.is_none();
        if is_damaged != (self.damaged_groups.get().get(group) == Some(&None)) {
            let mut damaged = self.recent_damage();
            damaged.insert(group.to_owned(), (!is_damaged).then(unix_now));
            self.damaged_groups.set(damaged);
        }
        let changed = groups.set(group, members.unwrap_or_default());
        drop(groups);
        changed.iter().for_each(|user| self.users.advance(user));
    }

    async fn index_tokens(&self, backend: &Backend) -> Result<()> {
        let mut from = None;
        while self.token_index.read().as_ref().is_some_and(|index| !index.is_complete) {
            let page = backend.store.list(Kind::AccessToken, from).await?;
            from = page.next;
            if let Some(index) = &mut *self.token_index.write() {
                for (name, value) in page.items {
                    codec::decode_token(&value).iter().for_each(|token| index.add(&name, token));
                }
                index.is_complete = from.is_none();
            }
        }
        Ok(())
    }

    async fn apply_all(&self, mut changes: Changes) -> Result<Infallible> {
        while let Some(change) = changes.next().await {
            let change = change?;
            if (change.kind, change.name.as_str()) == (Kind::Meta, format::NAME) {
                // When its namespace is deleted this goes first, and the locks that follow are not lifted.
                format::check(
                    change.value.as_ref().ok_or_else(|| StoreError::unavailable("it is being deleted"))?,
                )?;
            }
            self.apply(change);
        }
        Err(StoreError::unavailable("its watch ended"))
    }

    fn apply(&self, Change { kind, name, value }: Change) {
        match kind {
            Kind::AccessToken => {
                self.tokens.advance(&name);
                self.token_index.write().iter_mut().for_each(|index| index.set(&name, value.as_deref()));
            }
            Kind::User => self.users.advance(&name),
            Kind::Group => {
                let members = value.map_or_else(|| Some(Members::new()), |value| members_of(&name, &value));
                self.set_group(&text_of(&name), members);
            }
            Kind::Lock => self.locks.set(name, value.as_deref()),
            Kind::AccessRequest => self.access_requests.set(name, value.as_deref()),
            // It fails only when nobody is listening.
            Kind::Order => drop(value.map(|value| self.orders.send((name, value)))),
            _ => {}
        }
        self.epoch_of(kind).inspect(|epoch| epoch.advance());
    }

    fn begin_outage(&self, cause: StoreError) {
        self.outage.send_replace(Some(cause));
        self.access_requests.distrust();
        self.tokens.advance_all();
        self.users.advance_all();
        self.token_index.write().iter_mut().for_each(|index| *index = TokenIndex::default());
    }
}

/// This guard ends all witnesses when the watch loop stops, since nothing else would end them.
struct OutageOnDrop<'a>(&'a Mirror);

impl Drop for OutageOnDrop<'_> {
    fn drop(&mut self) {
        self.0.begin_outage(StoreError::unavailable("the gateway is reloading or stopping"));
    }
}
