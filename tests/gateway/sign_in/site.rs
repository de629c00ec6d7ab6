//! A gateway with sign-in, where everyone's password follows from their name.

use std::ops::Deref;
use std::path::PathBuf;

use base64::prelude::*;

use super::visitor::{parameter, post_form};
use crate::support::*;

pub const CHALLENGED: &str = "/oauth/authorize?client_id=openshift-challenging-client&response_type=code";

pub fn password(user: &str) -> String {
    format!("{user}'s-pässword")
}

pub fn htpasswd(users: &[&str]) -> String {
    users.iter().map(|user| format!("{user}:{}\n", bcrypt::hash(password(user), 5).unwrap())).collect()
}

/// On a port that is known beforehand, since it is part of the gateway's own URL.
pub struct Plan {
    port: Port,
    pub users_file: PathBuf,
    pub config: Value,
}

impl Plan {
    pub fn new(base: Value, users: &[&str]) -> Self {
        let (port, users_file) = (Port::reserve(), Folder::new("users").write("htpasswd", htpasswd(users)));
        let own = json!({
            "serving": {"bindAddress": port.address(), "publicURL": format!("https://{}", port.address()), "shutdownDelay": "0s"},
            "oauth": {"identityProviders": [{"name": "staff", "htpasswd": {"file": users_file}}]},
        });
        Self { config: patched(base, own), port, users_file }
    }

    /// With a part of the cluster's etcd to itself.
    pub fn on(cluster: &Cluster, users: &[&str]) -> Self {
        Self::over(cluster, &Shelf::new(cluster, Backend::Etcd), users)
    }

    pub fn over(cluster: &Cluster, shelf: &Shelf, users: &[&str]) -> Self {
        Self::new(patched(cluster.config(Mode::FrontProxy), shelf.patch()), users)
    }

    /// With an embedded store.
    pub fn before(upstream: &StandIn, users: &[&str]) -> Self {
        Self::new(
            patched(upstream.config(), json!({"store": {"embedded": {"path": Folder::new("store").0}}})),
            users,
        )
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    pub fn with(mut self, patch: Value) -> Self {
        self.config = patched(self.config, patch);
        self
    }

    pub fn start(self) -> Site {
        Site { gateway: Gateway::start(&self.config), plan: self }
    }
}

pub struct Site {
    pub gateway: Gateway,
    pub plan: Plan,
}

impl Deref for Site {
    type Target = Gateway;

    fn deref(&self) -> &Gateway {
        &self.gateway
    }
}

impl Site {
    /// Another gateway with the same store and public URL.
    pub fn replica(&self) -> Gateway {
        Gateway::start(&patched(self.plan.config.clone(), json!({"serving": {"bindAddress": "127.0.0.1:0"}})))
    }

    pub fn root(&self) -> Kubectl {
        self.kubectl(&Credential::user("root", &["system:masters"]))
    }

    /// As `oc login -u` does it.
    pub fn try_password(&self, query: &str, user: &str, password: &str) -> Reply {
        self.password_request(query, user, password).send()
    }

    pub fn password_request(&self, query: &str, user: &str, password: &str) -> Request {
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
        self.anonymous()
            .get(&format!("{CHALLENGED}{query}"))
            .headers(&[("x-csrf-token", "1"), ("authorization", &basic)])
    }

    #[track_caller]
    pub fn token_from(&self, redirect: &Reply) -> String {
        let form = [
            ("grant_type", "authorization_code"),
            ("client_id", "openshift-challenging-client"),
            ("code", &parameter(redirect, "code")),
        ];
        post_form(&self.anonymous(), "/oauth/token", &form).send().ok().json()["access_token"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    #[track_caller]
    pub fn sign_in(&self, user: &str) -> String {
        self.token_from(&self.try_password("", user, &password(user)))
    }

    /// `users/~` for the token, or null if the token does not work.
    pub fn user_of(&self, token: &str) -> Value {
        let reply = self.bearer(token).get("/apis/user.openshift.io/v1/users/~").send();
        if reply.status == 401 { Value::Null } else { reply.ok().json() }
    }

    /// Less those that everyone has.
    pub fn groups_of(&self, token: &str) -> Vec<String> {
        let groups: Vec<String> = serde_json::from_value(self.user_of(token)["groups"].clone()).unwrap();
        groups.into_iter().filter(|group| !group.starts_with("system:authenticated")).collect()
    }

    #[track_caller]
    pub fn until_revoked(&self, token: &str) {
        until("the token is revoked", || self.bearer(token).get("/apis/user.openshift.io").status() == 401);
    }
}
