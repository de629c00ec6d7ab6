//! The sample users have their credentials in `dev`'s folder, and their records in the gateway's store.

use std::net::SocketAddr;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::DevError;
use super::folder::Folder;
use super::kubeconfig::Kubeconfig;
use crate::base::config::Faults;
use crate::base::model::stored::{AccessToken, object_name, token_object_name};
use crate::base::model::{BoxError, User, secret, unix_now};
use crate::base::pki::layout::{self, Profile};
use crate::base::runtime::Setup;
use crate::cluster::Cluster;
use crate::identity::store::{Backend, Kind, locks};

pub const RBAC: &str = include_str!("assets/samples.yaml");
pub const NAMESPACE_MANIFEST: &str = include_str!("assets/namespace.yaml");
pub const NAMESPACE: &str = "sandbox";
pub const OFFER: &str = "sandbox-admin";
const OFFER_GROUP: &str = "sandbox-admins";

pub const PASSWORD_FILE: &str = "developer.password";
const HTPASSWD_FILE: &str = "developer.htpasswd";
/// The password is random, so a slow hash would add nothing.
const HASH_COST: u32 = 5;
/// A token's life is counted anew from each start.
const TOKEN_LIFETIME_SECONDS: i64 = 30 * 24 * 3600;
/// This file, in the store's folder, says that the sample users and groups have been stored once.
const SEEDED_FILE: &str = "seeded";

pub struct Samples {
    pub users: Vec<Sample>,
    /// The embedded store is in this folder.
    store: &'static str,
    /// This is the gateway's `oauth` section. Nobody signs in to a real cluster through `dev`.
    pub oauth: Option<Value>,
}

pub struct Sample {
    /// The names of the user's files start with this.
    stem: &'static str,
    pub description: String,
    pub namespace: &'static str,
    pub certificate: Option<Profile<'static>>,
    pub user: User,
    token: String,
    /// Someone did these in an earlier run, and they stay so.
    pub is_locked: bool,
    pub is_deleted: bool,
}

impl Samples {
    /// Makes an administrator and a developer, whose rights are in [`RBAC`].
    pub fn local(folder: &Folder) -> Result<Self, DevError> {
        let sample = |profile: Profile<'static>, namespace, rights: &str| {
            let name = profile.common_name;
            Ok::<_, DevError>(Sample {
                stem: name,
                description: format!(
                    "As {name}, {rights}. By certificate; --context {name}-token uses an OAuth token."
                ),
                namespace,
                certificate: Some(profile),
                user: User {
                    name: name.to_owned(),
                    groups: profile.organization.into_iter().map(str::to_owned).collect(),
                    ..User::default()
                },
                token: ensure_token(folder, name)?,
                is_locked: false,
                is_deleted: false,
            })
        };
        let users = vec![
            sample(layout::ADMIN, "default", "who may do anything")?,
            sample(layout::DEVELOPER, NAMESPACE, &format!("who may work only in {NAMESPACE}"))?,
        ];
        ensure_password(folder)?;
        let oauth = json!({"identityProviders": [{"name": "samples", "htpasswd": {"file": HTPASSWD_FILE}}]});
        Ok(Self { users, store: "store", oauth: Some(oauth) })
    }

    /// Makes one token that stands for `user` of a real cluster. It gets a new store of its own, so that no
    /// other run's users, groups or tokens can reach that cluster.
    pub fn mirroring(user: User, folder: &Folder) -> Result<Self, DevError> {
        const STEM: &str = "me";
        const STORE: &str = "me.store";
        folder.remove_folder(STORE)?;
        let sample = Sample {
            stem: STEM,
            description: format!("As {:?}, by an OAuth token that only this gateway knows.", user.name),
            namespace: "default",
            certificate: None,
            user,
            token: ensure_token(folder, STEM)?,
            is_locked: false,
            is_deleted: false,
        };
        Ok(Self { users: vec![sample], store: STORE, oauth: None })
    }

    pub fn store_section(&self) -> Value {
        json!({"embedded": {"path": self.store}})
    }

    /// Stores the users and groups once, so that no later start undoes a change to them, and keeps the tokens
    /// good. The store admits one holder, so this must end before the gateway starts.
    pub async fn seed_store(&mut self, folder: &Folder) -> Result<(), DevError> {
        let (path, section) = (folder.path(self.store), self.store_section());
        let mark = format!("{}/{SEEDED_FILE}", self.store);
        let is_first = !folder.path(&mark).exists();
        let seeded = async {
            let mut setup = Setup::standalone(folder.root().to_owned(), Faults::default());
            let store = Backend::new(&serde_json::from_value(section)?, &Cluster::none(), &mut setup);
            let store = store.ok_or(setup.faults)?;
            store.open().await?;
            for sample in &mut self.users {
                let is_new = is_first && sample.create_in(&store).await?;
                sample.follow(&store, is_new).await?;
                folder.write(&sample.token_file(), &sample.token)?;
            }
            Ok::<_, BoxError>(())
        };
        seeded.await.map_err(|cause| DevError::Store { path, cause: cause.to_string() })?;
        folder.write(&mark, "`propylon dev` has stored its sample users here.\n")
    }

    pub fn write_credentials(
        &self,
        folder: &Folder,
        gateway: SocketAddr,
        fleet: &[String],
    ) -> Result<(), DevError> {
        for sample in &self.users {
            // curl would otherwise need the token on its command line, in everyone's view.
            folder.write(&sample.header_file(), &format!("Authorization: Bearer {}\n", sample.token))?;
            let mut kubeconfig =
                Kubeconfig::new(folder, gateway, &layout::GATEWAY_CA)?.in_namespace(sample.namespace);
            if let Some(profile) = &sample.certificate {
                kubeconfig = kubeconfig.with_certificate(profile)?;
            }
            kubeconfig
                .with_token(&sample.token_context(), &sample.token)
                .with_fleet(fleet)
                .write(&sample.kubeconfig_file())?;
        }
        Ok(())
    }
}

impl Sample {
    pub fn kubeconfig_file(&self) -> String {
        format!("{}.kubeconfig", self.stem)
    }

    pub fn token_context(&self) -> String {
        format!("{}-token", self.stem)
    }

    pub fn token_file(&self) -> String {
        token_file(self.stem)
    }

    pub fn header_file(&self) -> String {
        format!("{}.header", self.stem)
    }

    /// Stores the user and groups unless the user is there, and says whether it did. Each group is written
    /// whole, since no two sample users share one.
    async fn create_in(&self, store: &Backend) -> Result<bool, BoxError> {
        let User { name, uid, groups, .. } = &self.user;
        if store.get_value(Kind::User, name).await?.is_some() {
            return Ok(false);
        }
        for group in groups {
            store.put_group(group, &[name]).await?;
        }
        let uid = if uid.is_empty() { format!("propylon-dev-{}", self.stem) } else { uid.clone() };
        store.put_user(name, &uid).await?;
        Ok(true)
    }

    /// Finds out what has become of the user, and gives one who still exists a token with its full life.
    async fn follow(&mut self, store: &Backend, is_new: bool) -> Result<(), BoxError> {
        let lock = store.get_value(Kind::Lock, &object_name(&self.user.name)).await?;
        self.is_locked = lock.is_some_and(|(value, _)| locks::decode(&value).is_in_force());
        let Some((user, _)) = store.view(Kind::User, &self.user.name).await? else {
            self.is_deleted = true;
            return Ok(());
        };
        let (uid, name) = (user["metadata"]["uid"].as_str().unwrap_or_default(), self.token_name()?);
        let held = store.get::<Value>(Kind::AccessToken, &name).await?;
        if let Some((mut token, _)) = held.filter(|(token, _)| token["userUID"] == uid) {
            token["metadata"]["creationTimestamp"] = json!(Timestamp::from_second(unix_now())?);
            // An update would keep the old time of expiry.
            store.delete(Kind::AccessToken, &name).await?;
            let life = Duration::from_secs(TOKEN_LIFETIME_SECONDS.unsigned_abs());
            store.create(Kind::AccessToken, &name, &token, Some(life)).await?;
            return Ok(());
        }
        if !is_new {
            // The old one may have been revoked, and must not work again.
            self.token = secret::token();
        }
        let token = AccessToken {
            name: self.token_name()?,
            created: unix_now(),
            client_name: "propylon-dev".to_owned(),
            expires_in: TOKEN_LIFETIME_SECONDS,
            scopes: vec!["user:full".to_owned()],
            user_name: self.user.name.clone(),
            user_uid: uid.to_owned(),
            ..AccessToken::default()
        };
        Ok(store.put_token(&token).await?)
    }

    fn token_name(&self) -> Result<String, &'static str> {
        token_object_name(&self.token).ok_or("the token is not an OAuth token")
    }
}

/// Returns the gateway's `accessRequests` section. [`RBAC`] binds the offer's group.
pub fn access_requests() -> Value {
    json!({"offers": [{
        "name": OFFER,
        "description": format!("Do anything in the namespace {NAMESPACE}"),
        "group": OFFER_GROUP,
        "eligible": {"groups": [layout::DEVELOPER.organization]},
        "approvers": {"groups": [layout::ADMIN.organization]},
        "maxDuration": "4h",
    }]})
}

/// Returns the gateway's `guardrails` section. [`RBAC`] allows what it refuses. A rule on the developer's own
/// group would keep them from `login --cert`.
pub fn guardrails() -> Value {
    json!([{
        "name": "keep-configmaps",
        "match": {
            "groups": [OFFER_GROUP],
            "verbs": ["delete"],
            "resources": ["configmaps"],
        },
        "message": "Other people rely on these.",
    }])
}

fn token_file(stem: &str) -> String {
    format!("{stem}.token")
}

/// Keeps the token of an earlier run if it is whole, or else makes a new one.
fn ensure_token(folder: &Folder, stem: &str) -> Result<String, DevError> {
    let held = folder.read(&token_file(stem))?;
    let is_whole = held.trim().strip_prefix(secret::TOKEN_PREFIX).is_some_and(secret::is_random);
    Ok(if is_whole { held.trim().to_owned() } else { secret::token() })
}

/// Keeps or makes the developer's password, and writes the htpasswd file in which the gateway finds it.
fn ensure_password(folder: &Folder) -> Result<(), DevError> {
    let held = folder.read(PASSWORD_FILE)?;
    let password = if secret::is_random(held.trim()) { held.trim().to_owned() } else { secret::random() };
    let hash = bcrypt::hash(&password, HASH_COST)
        .map_err(std::io::Error::other)
        .map_err(DevError::system("hash a password"))?;
    folder.write(PASSWORD_FILE, &format!("{password}\n"))?;
    folder.write(HTPASSWD_FILE, &format!("{}:{hash}\n", layout::DEVELOPER.common_name))
}
