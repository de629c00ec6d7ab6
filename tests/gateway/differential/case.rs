//! One request by one user, and how each side is asked about it.

use super::dice::Dice;
use super::target;
use super::words::{GROUPS, USERS};
use crate::support::{Client, Request, Version, json};

const METHODS: &[&str] = &["GET", "GET", "GET", "GET", "GET", "GET", "DELETE", "POST", "PUT", "PATCH"];
const ODD_METHODS: &[&str] = &["HEAD", "HEAD", "OPTIONS", "LIST", "get"];
const BUILT_IN_GROUPS: &[&str] = &["system:authenticated", "system:unauthenticated", "system:masters"];

#[derive(Debug)]
pub struct Case {
    pub user: String,
    pub groups: Vec<&'static str>,
    pub method: &'static str,
    pub target: String,
}

impl Case {
    pub fn random(dice: &mut Dice) -> Self {
        Self {
            user: dice.pick(USERS).to_owned(),
            groups: dice.several(0..=2, |dice| dice.mostly(GROUPS, BUILT_IN_GROUPS)),
            method: dice.mostly(METHODS, ODD_METHODS),
            target: target::random(dice),
        }
    }

    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    pub fn query(&self) -> &str {
        &self.target[self.path().len()..]
    }

    pub fn question(&self, gateway: &Client) -> Request {
        let user = json!({"username": self.user, "groups": self.groups});
        let spec = json!({"user": user, "method": self.method, "target": self.target});
        gateway.post("/apis/access.propylon.internal/v1/explanations", &json!({"spec": spec}))
    }

    /// It never asks to upgrade, so the gateway's extra check of `create` has no part.
    pub fn request(&self, admin: &Client) -> Request {
        // Over HTTP/2, Go answers a malformed path with a reset, which has no status to compare.
        let is_malformed = target::BAD_ESCAPES.iter().any(|escape| self.path().contains(escape));
        let client = admin.speaking(if is_malformed { Version::HTTP_11 } else { Version::HTTP_2 });
        let request = client.request(self.method.parse().unwrap(), &self.target);
        let request = request.header("impersonate-user", &self.user);
        self.groups.iter().fold(request, |request, group| request.header("impersonate-group", group))
    }
}
