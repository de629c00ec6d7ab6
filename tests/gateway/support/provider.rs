//! npm's `oidc-provider`, and a browser's part in signing in to it.

use std::collections::BTreeMap;

use base64::prelude::*;
use http::{Method, Version};
use serde_json::json;

use super::client::{Client, Request};
use super::endpoint::Endpoint;
use super::jwt::b64url;
use super::pki::pki;
use super::process::{Process, command};
use super::scratch::{repository, unique};

/// To the login form, to the consent form and back takes five.
const MAX_REDIRECTS: usize = 8;

pub struct Provider {
    pub url: String,
    client: Client,
    _process: Process,
}

impl Provider {
    pub fn start() -> Self {
        Self::calling_back(None)
    }

    /// `callback` is the redirect URI of the client `gateway`.
    pub fn calling_back(callback: Option<&str>) -> Self {
        let launcher = repository(".tools/oidc-provider/provider.js");
        assert!(launcher.exists(), "oidc-provider is not installed; ./scripts/test installs it");
        let mut node = command("node");
        node.args([&launcher, &pki().server.cert_file, &pki().server.key_file]).args(callback);
        let mut process = Process::spawn(node);
        let address = process.wait_for("the provider listens", |process| {
            process.stdout().split_once("issuer https://")?.1.split_once('\n')?.0.parse().ok()
        });
        let endpoint = Endpoint { address, is_tls: true };
        Self {
            url: endpoint.url(),
            client: endpoint.anonymous().speaking(Version::HTTP_11),
            _process: process,
        }
    }

    /// Signs with a new key from now on, and still publishes the old ones.
    pub fn rotate(&self) {
        self.client.post("/rotate", &json!({})).send().ok();
    }

    /// With no group, the account is disabled.
    pub fn set_groups(&self, user: &str, groups: &[&str]) {
        self.client.post(&[&["/accounts", user], groups].concat().join("/"), &json!({})).send().ok();
    }

    pub fn retire_old_keys(&self) {
        self.client.post("/retire", &json!({})).send().ok();
    }

    /// The ID token from an authorization-code flow, for the client `kubernetes` or `wiki`.
    pub fn sign_in(&self, user: &str, client: &str) -> String {
        let verifier = unique(&"v".repeat(43));
        let challenge = b64url(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, verifier.as_bytes()));
        let redirect = format!("redirect_uri={}/signed-in", self.url);
        let start = format!(
            "/auth?client_id={client}&response_type=code&scope=openid&{redirect}\
             &code_challenge={challenge}&code_challenge_method=S256&nonce={}",
            unique("nonce")
        );
        let code = self.browse(start, user);
        let form = format!("grant_type=authorization_code&code={code}&{redirect}&code_verifier={verifier}");
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{client}:secret")));
        let issued = self.submit("/token", form).header("authorization", &basic).send().ok().json();
        issued["id_token"].as_str().unwrap().to_owned()
    }

    /// Follows redirects and fills in forms, until it has the code.
    fn browse(&self, mut target: String, user: &str) -> String {
        let mut forms = [format!("prompt=login&login={user}"), "prompt=consent".to_owned()].into_iter();
        let mut cookies = BTreeMap::new();
        for _ in 0..MAX_REDIRECTS {
            let request = match target.starts_with("/interaction/") {
                true => self.submit(&target, forms.next().unwrap()),
                false => self.client.get(&target),
            };
            let jar: Vec<_> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
            let reply = request.header("cookie", &jar.join("; ")).send();
            for line in reply.headers.get_all("set-cookie") {
                let (name, value) =
                    line.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
                cookies.insert(name.to_owned(), value.to_owned());
            }
            let location = reply.header("location").unwrap_or_else(|| panic!("no redirect: {reply:?}"));
            target = location.trim_start_matches(&self.url).to_owned();
            if let Some(rest) = target.strip_prefix("/signed-in?code=") {
                return rest.split('&').next().unwrap().to_owned();
            }
        }
        panic!("signing in ended at {target}");
    }

    fn submit(&self, target: &str, form: String) -> Request {
        let request = self.client.request(Method::POST, target);
        request.header("content-type", "application/x-www-form-urlencoded").body(form)
    }
}
