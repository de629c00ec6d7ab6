//! This module maps a person at an identity provider to a stored User, and keeps their groups in sync.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::{Error, Result};
use super::notes::{self, MembershipChange, MembershipObserver};
use super::providers::{Profile, Provider};
use crate::base::model::stored::{
    StoredIdentity, USER_API, UserReference, new_metadata, object_name, text_of,
};
use crate::base::model::{User, membership, names, quoted, unix_now};
use crate::identity::authn::ReservedNames;
use crate::identity::store::{Backend, Directory, Kind, StoreError};

const MAX_NAME_BYTES: usize = 253;
const MAX_GROUPS: usize = 1000;

/// An account names the stored User that someone has just signed in as.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub user: String,
    pub uid: String,
    /// This names the stored Identity that they signed in with.
    pub identity: String,
}

pub struct Accounts {
    directory: Arc<Directory>,
    reserved: ReservedNames,
    observer: OnceLock<MembershipObserver>,
}

impl Accounts {
    pub fn new(directory: Arc<Directory>, reserved: ReservedNames) -> Self {
        Self { directory, reserved, observer: OnceLock::new() }
    }

    /// Has `observer` told of each membership that is changed here.
    pub fn observe_memberships(&self, observer: impl Fn(&MembershipChange<'_>) + Send + Sync + 'static) {
        let _ = self.observer.set(Box::new(observer));
    }

    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    pub fn store(&self) -> &Backend {
        self.directory.backend()
    }

    /// Succeeds while the store's watch is up, which also proves that the store has our format.
    pub fn check_store(&self) -> Result<(), StoreError> {
        self.directory.check()
    }

    /// Checks that a person may have this name. Colons are refused, because robots' names have them.
    pub fn check_user_name(&self, name: &str) -> Result<(), String> {
        self.check_group_name(name)?;
        let is_allowed_system_name = names::is_reserved(name) && !names::is_robot(name);
        if object_name(name) != name || (name.contains(':') && !is_allowed_system_name) {
            return Err(format!("{} cannot be a user's name, which holds no :, / or %", quoted(name)));
        }
        Ok(())
    }

    pub fn check_group_name(&self, name: &str) -> Result<(), String> {
        if name.len() > MAX_NAME_BYTES {
            return Err(format!("a name can have at most {MAX_NAME_BYTES} bytes"));
        }
        User { name: name.to_owned(), ..User::default() }.check_fits_headers()?;
        self.reserved.check(name)
    }

    /// Records a sign-in and updates the user's groups. The first one creates the User and the Identity.
    pub(super) async fn admit(
        &self,
        provider: &Provider,
        profile: Profile,
        signed_in_for: Duration,
    ) -> Result<Account> {
        let identity = provider.identity_name(&profile.id);
        let known =
            self.store().get::<StoredIdentity>(Kind::Identity, &identity).await?.map(|(known, _)| known.user);
        let user = match known {
            // They keep their name if it changes at the provider.
            Some(user) if self.belongs_to(&identity, &user).await? => user,
            _ => {
                // Those of a User that it no longer belongs to.
                self.sync_groups(&identity, &BTreeSet::new()).await?;
                self.claim(&format!("{}{}", provider.username_prefix, profile.login), &identity, &profile)
                    .await?
            }
        };
        notes::person(&user.name, &user.uid);
        self.check_unlocked(&user.name)?;
        let now = unix_now();
        let groups = self.groups_of(provider, &profile)?;
        let record = |old: Option<StoredIdentity>| {
            let old = old.filter(|old| old.user.uid == user.uid);
            let mut record = old.unwrap_or_else(|| StoredIdentity {
                metadata: new_metadata(&identity),
                ..Default::default()
            });
            (record.provider_name, record.provider_user_name) = (provider.name.clone(), profile.id.clone());
            record.user = user.clone();
            let link = &mut record.link;
            (link.login, link.checked, link.is_disabled) = (profile.login.clone(), now, false);
            (link.confirmed, link.in_use_until) = (None, None);
            // Some providers hand out a refresh token only the first time.
            link.sealed_refresh_token =
                profile.sealed_refresh_token.clone().or(link.sealed_refresh_token.take());
            link.signed_in_until = link.signed_in_until.max(now + signed_in_for.as_secs().cast_signed());
            Some(record)
        };
        self.store().modify(Kind::Identity, &identity, record).await?;
        self.confirm_groups(&identity, &user, &groups).await?;
        Ok(Account { user: user.name, uid: user.uid, identity })
    }

    /// Links an identity to the User `name`, which may exist if it has no identity yet.
    async fn claim(&self, name: &str, identity: &str, profile: &Profile) -> Result<UserReference> {
        self.check_user_name(name)
            .map_err(|why| Error::denied(format_args!("You cannot sign in under this name: {why}.")))?;
        let claim = |old: Option<Value>| {
            let mut user = old.unwrap_or_else(|| new_user(name));
            if user["identities"].as_array().is_some_and(|identities| !identities.is_empty()) {
                return None;
            }
            let full_name = format!("{:.MAX_NAME_BYTES$}", profile.full_name);
            json_patch::merge(&mut user, &json!({"identities": [identity], "fullName": full_name}));
            Some(user)
        };
        let user = self.store().modify(Kind::User, name, claim).await?.unwrap_or_default();
        match (user["identities"].as_array(), user["metadata"]["uid"].as_str()) {
            (Some(identities), Some(uid)) if identities.contains(&identity.into()) => {
                Ok(UserReference { name: name.to_owned(), uid: uid.to_owned() })
            }
            _ => Err(Error::denied(format_args!(
                "The name {name} belongs to another identity. Ask an administrator."
            ))),
        }
    }

    /// Returns the profile's groups, skipping invalid names so that a bad group cannot block a sign-in.
    pub(super) fn groups_of(&self, provider: &Provider, profile: &Profile) -> Result<BTreeSet<String>> {
        if profile.groups.len() > MAX_GROUPS {
            return Err(Error::denied(format_args!(
                "{} names more than {MAX_GROUPS} groups for you.",
                provider.name
            )));
        }
        let groups = profile.groups.iter().map(|group| format!("{}{group}", provider.group_prefix));
        let is_fit = |group: &String| {
            self.check_group_name(group)
                .inspect_err(|why| tracing::warn!(provider = provider.name, "refused a group: {why}"))
                .is_ok()
        };
        Ok(groups.filter(is_fit).collect())
    }

    /// Makes `wanted` the groups that this identity gives its user. A group is recorded before it is joined
    /// and forgotten after it is left, so that a crash leaves no untracked membership.
    pub(super) async fn sync_groups(
        &self,
        identity: &str,
        wanted: &BTreeSet<String>,
    ) -> Result<(), StoreError> {
        let note = |old: Option<StoredIdentity>| {
            let mut record = old.filter(|old| !wanted.is_subset(&old.link.groups))?;
            record.link.groups.extend(wanted.iter().cloned());
            Some(record)
        };
        let Some(StoredIdentity { user, link, .. }) =
            self.store().modify(Kind::Identity, identity, note).await?
        else {
            return Ok(());
        };
        let left: BTreeSet<_> = link.groups.difference(wanted).collect();
        if !left.is_empty() {
            tracing::info!(user = user.name, identity, groups = ?left, "an identity no longer gives these groups");
        }
        // A damaged group stays on the record, so that the removal is tried again after its repair.
        let mut removed = BTreeSet::new();
        for group in left {
            if self.set_member(group, &user.name, false, identity).await? {
                removed.insert(group);
            }
        }
        let (current, expiring) =
            (self.directory.groups_of(&user.name), self.directory.expiring_groups_of(&user.name));
        for group in wanted.iter().filter(|group| !current.contains(group) || expiring.contains(group)) {
            self.set_member(group, &user.name, true, identity).await?;
        }
        let forget = |old: Option<StoredIdentity>| {
            let mut record = old.filter(|_| !removed.is_empty())?;
            record.link.groups.retain(|group| !removed.contains(group));
            Some(record)
        };
        self.store().modify(Kind::Identity, identity, forget).await.map(drop)
    }

    /// Makes someone a member with no end, or no member. It returns false if the list of members is damaged.
    pub(super) async fn set_member(
        &self,
        group: &str,
        user: &str,
        is_member: bool,
        identity: &str,
    ) -> Result<bool, StoreError> {
        let name = object_name(group);
        let (mut is_sound, mut is_changed) = (true, false);
        let change = |old: Option<Value>| {
            let mut group = old.unwrap_or_else(
                || json!({"apiVersion": USER_API, "kind": "Group", "metadata": new_metadata(&name)}),
            );
            let users = membership::users_in::<Value>(&group);
            (is_sound, is_changed) = (users.is_some(), false);
            let mut users = users?;
            let mut ends = membership::ends_in(&group).unwrap_or_default();
            let had_end = ends.remove(user).is_some();
            is_changed = had_end || users.contains(&user.into()) != is_member;
            if !is_changed {
                return None;
            }
            if had_end {
                // `modify` merges this into what is stored, and keeps the rest.
                group = membership::patch(&ends);
            }
            users.retain(|other| other != user);
            users.extend(is_member.then(|| user.into()));
            group.as_object_mut()?.insert("users".to_owned(), users.into());
            Some(group)
        };
        self.store().modify(Kind::Group, &name, change).await?;
        if let Some(observer) = self.observer.get().filter(|_| is_changed) {
            observer(&MembershipChange { group, user, is_member, identity });
        }
        Ok(is_sound)
    }

    /// Takes those whose time is up out of a Group. They have stopped counting as members already.
    pub(super) async fn remove_ended(&self, group: &str) -> Result<(), StoreError> {
        let mut ended: Vec<String> = Vec::new();
        let change = |old: Option<Value>| {
            ended.clear();
            let (old, now) = (old?, unix_now());
            let (mut ends, mut users) =
                (membership::ends_in(&old).ok()?, membership::users_in::<Value>(&old)?);
            ended.extend(ends.iter().filter(|(_, end)| now >= end.as_second()).map(|(user, _)| user.clone()));
            ends.retain(|user, _| !ended.contains(user));
            users.retain(|user| !ended.iter().any(|name| user == name));
            let mut patch = membership::patch(&ends);
            patch["users"] = users.into();
            (!ended.is_empty()).then_some(patch)
        };
        self.store().modify(Kind::Group, &object_name(group), change).await?;
        for user in &ended {
            tracing::info!(user, group, "a membership has ended");
            if let Some(observer) = self.observer.get() {
                observer(&MembershipChange { group, user, is_member: false, identity: "" });
            }
        }
        Ok(())
    }

    /// Lists a User's identities, or nothing if no User has this name and UID.
    async fn identities_of(&self, name: &str, uid: &str) -> Result<Vec<String>, StoreError> {
        let user =
            self.store().view(Kind::User, name).await?.filter(|(user, _)| user["metadata"]["uid"] == uid);
        Ok(user.and_then(|(user, _)| Vec::deserialize(&user["identities"]).ok()).unwrap_or_default())
    }

    /// Gives the user of `identity` the groups that its provider has just named. Their signed-out identities
    /// are no longer rechecked, so those lose the groups that only they gave.
    pub(super) async fn confirm_groups(
        &self,
        identity: &str,
        user: &UserReference,
        groups: &BTreeSet<String>,
    ) -> Result<(), StoreError> {
        for name in self.identities_of(&user.name, &user.uid).await?.iter().filter(|name| *name != identity) {
            let other =
                self.store().get::<StoredIdentity>(Kind::Identity, name).await?.map(|(other, _)| other);
            if let Some(other) =
                other.filter(|other| other.user.uid == user.uid && unix_now() >= other.link.signed_in_until)
            {
                self.sync_groups(name, &(&other.link.groups & groups)).await?;
            }
        }
        self.sync_groups(identity, groups).await
    }

    /// Reports whether the stored User still lists the identity.
    pub(super) async fn belongs_to(&self, identity: &str, user: &UserReference) -> Result<bool, StoreError> {
        Ok(self.identities_of(&user.name, &user.uid).await?.iter().any(|listed| listed == identity))
    }

    /// The error gives the lock's reason and end, so it is only for someone who has signed in as `user`.
    fn check_unlocked(&self, user: &str) -> Result<()> {
        let Some(lock) = self.directory.locks().on(user) else { return Ok(()) };
        let end = lock.until.map_or_else(
            || "an administrator lifts the lock".to_owned(),
            |until| until.strftime("%Y-%m-%d %H:%M:%S UTC").to_string(),
        );
        let reason = if lock.reason.is_empty() { lock.reason } else { format!(" Reason: {}", lock.reason) };
        Err(Error::denied(format_args!("The user {user} is locked until {end}.{reason}")))
    }

    /// Checks that someone who has signed in can still be given a token. The error is for them alone.
    pub(super) async fn check_active(&self, account: &Account) -> Result<()> {
        self.check_unlocked(&account.user)?;
        let identity = self.store().get::<StoredIdentity>(Kind::Identity, &account.identity).await?;
        let is_active = identity.is_some_and(|(identity, _)| !identity.link.is_disabled)
            && self.identities_of(&account.user, &account.uid).await?.contains(&account.identity);
        let gone = || Error::denied("Your account has been disabled or deleted. Ask an administrator.");
        is_active.then_some(()).ok_or_else(gone)
    }

    /// Returns the UID of a User, creating the User if need be.
    pub async fn ensure_user(&self, name: &str) -> Result<String, StoreError> {
        let user = self
            .store()
            .modify(Kind::User, name, |old: Option<Value>| old.is_none().then(|| new_user(name)))
            .await?;
        Ok(user.and_then(|user| Some(user["metadata"]["uid"].as_str()?.to_owned())).unwrap_or_default())
    }

    /// Deletes a User and its identities. Memberships go first, so that no namesake inherits them.
    pub async fn delete_user(&self, name: &str) -> Result<(), StoreError> {
        for (group, object) in self.store().list::<Value>(Kind::Group).await? {
            if object["users"].as_array().is_some_and(|users| users.contains(&name.into())) {
                self.set_member(&text_of(&group), name, false, "").await?;
            }
        }
        self.store().delete(Kind::User, name).await?;
        for (identity, record) in self.store().list::<StoredIdentity>(Kind::Identity).await? {
            if record.user.name == name {
                self.store().delete(Kind::Identity, &identity).await?;
            }
        }
        Ok(())
    }
}

fn new_user(name: &str) -> Value {
    json!({"apiVersion": USER_API, "kind": "User", "metadata": new_metadata(name), "groups": null})
}
