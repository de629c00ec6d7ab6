//! A token in the store is resolved here to the user for whom it now stands.

use std::sync::Arc;

use super::Failure;
use super::reserved::ReservedNames;
use crate::base::config::OAuth;
use crate::base::model::stored::{AccessToken, MAX_ANCESTORS, StoredIdentity, StoredUser};
use crate::base::model::{User, Validity, Witness, extra, names, unix_now};
use crate::identity::store::{Directory, Kind, StoreError};

#[derive(Clone)]
pub struct StoredTokens {
    pub(super) directory: Arc<Directory>,
    reserved: ReservedNames,
    /// With sign-in the store is ours. In OpenShift's there are no robots, and we write only what we must.
    pub(super) has_sign_in: bool,
    /// A provider's answer lasts this many seconds, since `oauth.maxUnconfirmed` starts when the next is due.
    max_unconfirmed: Option<i64>,
}

impl StoredTokens {
    pub fn new(directory: Arc<Directory>, reserved: ReservedNames, oauth: Option<&OAuth>) -> Self {
        let seconds =
            |oauth: &OAuth| oauth.recheck_interval.whole_seconds() + oauth.max_unconfirmed.whole_seconds();
        Self { directory, reserved, has_sign_in: oauth.is_some(), max_unconfirmed: oauth.map(seconds) }
    }

    /// Finds a token's user by its name. That name is no secret, so this proves nothing about the caller.
    pub async fn holder(&self, name: &str, validity: &mut Validity) -> Result<(User, AccessToken), Failure> {
        let stored = self.directory.token(name, validity).await.map_err(Failure::unavailable)?;
        let stored = stored.ok_or_else(|| Failure::invalid("the OAuth token is not in the store"))?;
        let refused =
            |why: &str| Failure::invalid(format_args!("OAuth token {name} of {:?}: {why}", stored.user_name));
        check_times(&stored, validity).map_err(refused)?;
        self.check_ancestors(&stored, validity).await.map_err(Failure::unavailable)?.map_err(refused)?;

        let owner = self.directory.user(&stored.user_name, validity).await.map_err(Failure::unavailable)?;
        let (owner, groups) = owner.ok_or_else(|| refused("the user does not exist"))?;
        if owner.uid != stored.user_uid {
            return Err(refused("the user was recreated after the token was issued"));
        }
        self.check_name(&owner.name).map_err(|why| refused(&why))?;
        self.check_confirmed(&owner, validity).await?;
        let mut user = self.user(owner.name, owner.uid, groups);
        let agent = Vec::from_iter(Some(stored.agent.clone()).filter(|agent| !agent.is_empty()));
        for (key, limits) in
            [(extra::SCOPES, &stored.scopes), (extra::CLUSTERS, &stored.clusters), (extra::AGENT, &agent)]
        {
            user.extra.extend((!limits.is_empty()).then(|| (key.to_owned(), limits.clone())));
        }
        Ok((user, stored))
    }

    /// Returns the user for whom a token of `name` would stand, or `None` if the store knows nothing of them.
    /// Someone who is so far only named in a group has no UID.
    pub async fn as_signed_in(&self, name: &str) -> Result<Option<User>, StoreError> {
        if self.check_name(name).is_err() {
            return Ok(None);
        }
        let (uid, groups) = match self.directory.user(name, &mut Validity::default()).await? {
            Some((owner, groups)) => (Some(owner.uid), groups),
            None => (None, self.directory.groups_of(name)),
        };
        let is_known = uid.is_some() || !groups.is_empty();
        Ok(is_known.then(|| self.user(name.to_owned(), uid.unwrap_or_default(), groups)))
    }

    /// Names the groups in which a user's membership has an end.
    pub fn expiring_groups_of(&self, name: &str) -> Vec<String> {
        self.directory.expiring_groups_of(name)
    }

    /// Names the groups that `user` may lack only because they were damaged. Any credential but a stored token
    /// carries its own groups, and so has none of these.
    pub fn unsure_groups_of(&self, user: &User) -> Vec<String> {
        if !user.in_group(names::AUTHENTICATED_OAUTH) {
            return Vec::new();
        }
        let mut groups = self.directory.unsure_groups_of(&user.name);
        groups.retain(|group| !user.in_group(group) && self.reserved.check(group).is_ok());
        groups
    }

    /// Take this before calling [`Self::unsure_groups_of`].
    pub fn witness_damage(&self) -> Witness {
        self.directory.witness_damage()
    }

    fn is_robot(&self, name: &str) -> bool {
        self.has_sign_in && names::is_robot(name)
    }

    fn check_name(&self, name: &str) -> Result<(), String> {
        if self.is_robot(name) { Ok(()) } else { self.reserved.check(name) }
    }

    fn user(&self, name: String, uid: String, stored_groups: Vec<String>) -> User {
        let mut groups = self.reserved.filter(stored_groups);
        groups.extend(self.is_robot(&name).then(|| names::ROBOTS.to_owned()));
        groups.push(names::AUTHENTICATED_OAUTH.to_owned());
        User { name, uid, groups, ..User::default() }
    }

    /// Passes while each provider at which `owner` is signed in has vouched for them lately. Some
    /// providers answer about a removed person as they do in an outage.
    async fn check_confirmed(&self, owner: &StoredUser, validity: &mut Validity) -> Result<(), Failure> {
        let Some(max_unconfirmed) = self.max_unconfirmed else { return Ok(()) };
        for name in &owner.identities {
            let found = self.directory.backend().get::<StoredIdentity>(Kind::Identity, name).await;
            let Some((identity, _)) = found.map_err(Failure::unavailable)? else { continue };
            let (link, now) = (&identity.link, unix_now());
            if identity.user.uid != owner.uid || now >= link.signed_in_until {
                continue;
            }
            let deadline = link.last_confirmed().saturating_add(max_unconfirmed);
            if now >= deadline {
                return Err(Failure::Unconfirmed(format!(
                    "the identity provider {} has not confirmed the user {} for {} s (oauth.maxUnconfirmed); \
                     wait for it to answer, or sign in again there",
                    identity.provider_name,
                    owner.name,
                    now - link.last_confirmed()
                )));
            }
            validity.ends_by(deadline);
        }
        Ok(())
    }

    /// Passes while every token that `child` was minted through is good.
    async fn check_ancestors(
        &self,
        child: &AccessToken,
        validity: &mut Validity,
    ) -> Result<Result<(), &'static str>, StoreError> {
        let (mut name, mut room) = (child.parent.clone(), 0..MAX_ANCESTORS);
        while !name.is_empty() {
            let parent = self.directory.token(&name, validity).await?.filter(|_| room.next().is_some());
            match parent.filter(|parent| check_times(parent, validity).is_ok()) {
                Some(parent) => name = parent.parent,
                None => return Ok(Err("the token that it was minted from has ended")),
            }
        }
        Ok(Ok(()))
    }
}

fn check_times(token: &AccessToken, validity: &mut Validity) -> Result<(), &'static str> {
    token.check_times(unix_now())?;
    token.expiry().into_iter().for_each(|second| validity.expires_at(second));
    token.lapse().into_iter().for_each(|second| validity.ends_by(second));
    Ok(())
}
