//! A CertificateSigningRequest, as its requester sees it.

use base64::prelude::*;
use rcgen::{CertificateParams, KeyPair};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::support::*;

pub const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

pub struct Asked {
    pub name: String,
    pub key: KeyPair,
}

impl Asked {
    /// `spec` is merged into a usual one.
    pub fn with(
        client: &Client,
        signer: &str,
        subject: &Subject,
        params: &CertificateParams,
        spec: Value,
    ) -> Self {
        let ((request, key), name) = (subject.request(params), unique("request"));
        let usual = json!({"request": BASE64_STANDARD.encode(request), "signerName": signer, "usages": ["client auth", "digital signature"]});
        let object = json!({"metadata": {"name": name}, "spec": patched(usual, spec)});
        eventually("the gateway knows of the grant", || {
            Some(client.post(REQUESTS, &object).send()).filter(|reply| reply.status != 403)
        })
        .ok();
        Self { name, key }
    }

    pub fn by(client: &Client, signer: &str, user: &str, groups: &[&str]) -> Self {
        Self::with(client, signer, &Subject::user(user, groups), &CertificateParams::default(), json!({}))
    }

    pub fn path(&self) -> String {
        format!("{REQUESTS}/{}", self.name)
    }

    pub fn status(&self, reader: &Client) -> Value {
        reader.get(&self.path()).send().ok().json()["status"].take()
    }

    #[track_caller]
    pub fn issued(&self, reader: &Client) -> Leaf {
        let pem = eventually("it is issued", || {
            self.status(reader)["certificate"].as_str().map(|text| BASE64_STANDARD.decode(text).unwrap())
        });
        Leaf::new(CertificateDer::pem_slice_iter(&pem).map(Result::unwrap).collect(), &self.key)
    }

    /// Asserts that the gateway has looked at it and left it alone, and gives the reason from its log.
    #[track_caller]
    pub fn left_waiting(&self, gateway: &Gateway, reader: &Client) -> String {
        let is_ours =
            |line: &&str| line.contains("waits for approval") && line.contains(&format!("\"{}\"", self.name));
        let line = eventually("it is looked at", || gateway.log().lines().find(is_ours).map(str::to_owned));
        assert_eq!(self.status(reader), json!({}));
        line
    }
}

/// The seconds that it has left.
pub fn life(leaf: &Leaf) -> i64 {
    x509_parser::parse_x509_certificate(&leaf.chain[0]).unwrap().1.validity().not_after.timestamp() - now()
}
