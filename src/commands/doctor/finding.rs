//! Each check has an ID, and reports its outcome as a [`Finding`].

use std::fmt::Display;

use serde::Serialize;

pub const AT_FAULT: &str = "its part of the configuration is at fault";

/// Scripts rely on the checks' IDs, so they must not change.
pub mod id {
    pub const CONFIG: &str = "config";
    pub const CERTIFICATE_EXPIRY: &str = "certificate-expiry";
    pub const CERTIFICATE_CHAIN: &str = "certificate-chain";
    pub const CERTIFICATE_NAMES: &str = "certificate-names";
    pub const TOKEN_EXPIRY: &str = "token-expiry";
    pub const UPSTREAM: [&str; 3] = ["upstream-dns", "upstream-connect", "upstream-clock"];
    pub const ETCD: [&str; 3] = ["etcd-dns", "etcd-connect", "etcd-clock"];
    pub const STORE_SPACE: &str = "store-space";
    pub const ARCHIVE: &str = "archive";
    pub const ESCALATION: &str = "escalation";
    pub const FORWARDED_IDENTITY: &str = "forwarded-identity";
    pub const FORWARDED_UID: &str = "forwarded-uid";
    pub const FORWARDED_ACCESS: &str = "forwarded-access";
    pub const FRONT_PROXY_CA: &str = "front-proxy-ca";
    pub const CLIENT_CA_BYPASS: &str = "client-ca-bypass";
    pub const RBAC: &str = "rbac";
    pub const CRDS: &str = "crds";
    pub const OIDC_DISCOVERY: &str = "oidc-discovery";
    pub const API_SERVER_NODE: &str = "api-server-node";
    pub const ACCESS_OFFERS: &str = "access-offers";
    /// These checks, and [`API_SERVER_NODE`], need an API server that answers.
    pub const CLUSTER: [&str; 7] =
        [FORWARDED_IDENTITY, FORWARDED_UID, FORWARDED_ACCESS, FRONT_PROXY_CA, CLIENT_CA_BYPASS, RBAC, CRDS];

    /// Lists the IDs in the order of the report.
    pub fn all() -> impl Iterator<Item = &'static str> {
        let first = [CONFIG, CERTIFICATE_EXPIRY, CERTIFICATE_CHAIN, CERTIFICATE_NAMES, TOKEN_EXPIRY];
        let (shared, last) =
            ([STORE_SPACE, ARCHIVE, ESCALATION], [OIDC_DISCOVERY, API_SERVER_NODE, ACCESS_OFFERS]);
        first.into_iter().chain(UPSTREAM).chain(ETCD).chain(shared).chain(CLUSTER).chain(last)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// The check could not run, and the message says why.
    Skipped,
    Info,
    Warning,
    Error,
}

#[derive(Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub level: Level,
    /// This is empty outside a fleet, and for what concerns the whole of one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    /// The subject is a field of the configuration, or a server.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subject: String,
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remedy: String,
}

/// This is a check's ID and its subject, before the outcome is known.
#[derive(Clone, Copy)]
pub struct Check<'s>(pub &'static str, pub &'s str);

impl Check<'_> {
    fn found(self, level: Level, message: impl Display, remedy: impl Display) -> Finding {
        Finding {
            id: self.0,
            level,
            cluster: String::new(),
            subject: self.1.to_owned(),
            message: message.to_string(),
            remedy: remedy.to_string(),
        }
    }

    pub fn skipped(self, why: impl Display) -> Finding {
        self.found(Level::Skipped, why, "")
    }

    pub fn info(self, message: impl Display) -> Finding {
        self.found(Level::Info, message, "")
    }

    pub fn warning(self, message: impl Display, remedy: impl Display) -> Finding {
        self.found(Level::Warning, message, remedy)
    }

    pub fn error(self, message: impl Display, remedy: impl Display) -> Finding {
        self.found(Level::Error, message, remedy)
    }
}

pub fn skip_all(ids: &[&'static str], subject: &str, why: impl Display) -> Vec<Finding> {
    ids.iter().map(|id| Check(id, subject).skipped(&why)).collect()
}
