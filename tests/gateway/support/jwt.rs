//! Service-account keys, and tokens with any claims.

use std::path::PathBuf;
use std::sync::LazyLock;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair};
use base64::prelude::*;
use rcgen::{KeyPair, SigningKey as _};
use serde_json::{Value, json};

use super::scratch::Folder;
use super::wait::now;

pub const ISSUER: &str = "https://kubernetes.default.svc.cluster.local";

/// One key for each algorithm that Kubernetes signs with. API servers trust all and use the first.
pub fn keys() -> &'static [SigningKey; 4] {
    static KEYS: LazyLock<[SigningKey; 4]> =
        LazyLock::new(|| ["RS256", "ES256", "ES384", "ES512"].map(SigningKey::generate));
    &KEYS
}

pub struct SigningKey {
    pub algorithm: &'static str,
    pub public_file: PathBuf,
    pub private_file: PathBuf,
    pair: KeyPair,
}

impl SigningKey {
    pub fn generate(algorithm: &'static str) -> Self {
        let pair = KeyPair::generate_for(match algorithm {
            "RS256" => &rcgen::PKCS_RSA_SHA256,
            "ES256" => &rcgen::PKCS_ECDSA_P256_SHA256,
            "ES384" => &rcgen::PKCS_ECDSA_P384_SHA384,
            "ES512" => &rcgen::PKCS_ECDSA_P521_SHA512,
            other => panic!("no keys for {other}"),
        })
        .unwrap();
        let folder = Folder::new("key");
        let public_file = folder.write("sa.pub", pair.public_key_pem());
        Self { algorithm, public_file, private_file: folder.write("sa.key", pair.serialize_pem()), pair }
    }

    pub fn sign(&self, claims: &Value) -> String {
        self.sign_with_header(&json!({"alg": self.algorithm}), claims)
    }

    pub fn sign_with_header(&self, header: &Value, claims: &Value) -> String {
        let message = format!("{}.{}", b64url(header.to_string()), b64url(claims.to_string()));
        format!("{message}.{}", b64url(self.signature(message.as_bytes())))
    }

    fn signature(&self, message: &[u8]) -> Vec<u8> {
        // A JWS holds the two numbers of an ECDSA signature side by side, where rcgen writes ASN.1.
        let fixed = match self.algorithm {
            "ES256" => &signature::ECDSA_P256_SHA256_FIXED_SIGNING,
            "ES384" => &signature::ECDSA_P384_SHA384_FIXED_SIGNING,
            "ES512" => &signature::ECDSA_P521_SHA512_FIXED_SIGNING,
            _ => return self.pair.sign(message).unwrap(),
        };
        let pair = EcdsaKeyPair::from_pkcs8(fixed, self.pair.serialized_der()).unwrap();
        pair.sign(&SystemRandom::new(), message).unwrap().as_ref().to_vec()
    }
}

/// The claims of a bound token that is good for an hour.
pub fn account_claims(namespace: &str, name: &str, uid: &str) -> Value {
    json!({
        "iss": ISSUER,
        "aud": [ISSUER],
        "sub": format!("system:serviceaccount:{namespace}:{name}"),
        "iat": now(),
        "nbf": now(),
        "exp": now() + 3600,
        "kubernetes.io": {"namespace": namespace, "serviceaccount": {"name": name, "uid": uid}},
    })
}

pub fn b64url(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
