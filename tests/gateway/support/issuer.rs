//! A stand-in OpenID issuer, which signs any claims and fails on request.

use std::sync::Arc;

use parking_lot::Mutex;
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::der;
use super::gateway::patched;
use super::json_server::{Call, JsonServer};
use super::jwt::{SigningKey, b64url};
use super::pki::pki;
use super::scratch::unique;
use super::wait::now;

pub struct Issuer {
    pub server: JsonServer,
    pub key: SigningKey,
    pub key_id: String,
    published: Arc<Mutex<Value>>,
}

impl Issuer {
    pub fn start(algorithm: &'static str) -> Self {
        let (key, key_id) = (SigningKey::generate(algorithm), unique("key"));
        let published = Arc::new(Mutex::new(jwk(&key, &key_id)));
        let current = published.clone();
        let server = JsonServer::knowing_its_url(|url| {
            move |call: &Call| match call.target.as_str() {
                "/keys" => json!({"keys": [*current.lock()]}),
                _ => json!({"issuer": url, "jwks_uri": format!("{url}/keys")}),
            }
        });
        Self { server, key, key_id, published }
    }

    pub fn url(&self) -> String {
        self.server.endpoint.url()
    }

    /// Withdraws the old key at once.
    pub fn replace_key(&mut self) {
        (self.key, self.key_id) = (SigningKey::generate(self.key.algorithm), unique("key"));
        *self.published.lock() = jwk(&self.key, &self.key_id);
    }

    /// Its entry of `authentication.jwt`, with no prefixes.
    pub fn entry(&self) -> Value {
        json!({
            "issuer": {"url": self.url(), "audiences": ["kubernetes"], "certificateAuthority": pki().cluster.pem()},
            "claimMappings": {
                "username": {"claim": "sub", "prefix": ""},
                "groups": {"claim": "groups", "prefix": ""},
            },
        })
    }

    /// Good for `alice` of the staff, before `patch`. No two are the same, so no cache knows them.
    pub fn claims(&self, patch: Value) -> Value {
        let claims = json!({
            "iss": self.url(),
            "aud": "kubernetes",
            "exp": now() + 3600,
            "sub": "alice",
            "groups": ["staff"],
            "jti": unique("token"),
        });
        patched(claims, patch)
    }

    pub fn token(&self, patch: Value) -> String {
        self.key
            .sign_with_header(&json!({"alg": self.key.algorithm, "kid": self.key_id}), &self.claims(patch))
    }
}

fn jwk(key: &SigningKey, id: &str) -> Value {
    let info = SubjectPublicKeyInfoDer::from_pem_file(&key.public_file).unwrap();
    let bits = &der::content(der::children(&info)[1])[1..];
    if let Some(size) = key.algorithm.strip_prefix("ES") {
        let (x, y) = bits[1..].split_at(bits.len() / 2);
        let curve = format!("P-{}", size.replace("512", "521"));
        return json!({"kid": id, "kty": "EC", "crv": curve, "x": b64url(x), "y": b64url(y)});
    }
    let number = |index: usize| {
        let digits = der::content(der::children(bits)[index]);
        b64url(digits.strip_prefix(&[0]).unwrap_or(digits))
    };
    json!({"kid": id, "kty": "RSA", "alg": key.algorithm, "n": number(0), "e": number(1)})
}
