//! Users, groups and tokens, as OpenShift stores them.

use aws_lc_rs::digest::{SHA256, digest};
use prost::encoding::encode_varint;
use serde_json::{Value, json};

use super::etcd::Etcd;
use super::gateway::patched;
use super::jwt::b64url;
use super::wait::now;

#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    Json,
    Protobuf,
}

pub trait Keeper {
    fn keep(&self, key: &str, value: &[u8], seconds: Option<i64>);
}

impl Keeper for Etcd {
    fn keep(&self, key: &str, value: &[u8], seconds: Option<i64>) {
        self.put(key, value, seconds.map(|seconds| self.lease(seconds)).as_deref());
    }
}

pub struct Registry<'a>(pub &'a dyn Keeper, pub Encoding);

pub struct Token {
    pub secret: String,
    pub key: String,
    pub object: Value,
}

impl Registry<'_> {
    /// Creates or recreates the user, and gives the new UID.
    pub fn user(&self, name: &str) -> String {
        let uid = uuid::Uuid::new_v4().to_string();
        let user = json!({"apiVersion": "user.openshift.io/v1", "kind": "User", "metadata": {"name": name, "uid": uid}});
        self.0.keep(&format!("/openshift.io/users/{name}"), &self.encode(&user), None);
        uid
    }

    pub fn group(&self, name: &str, users: &[&str]) {
        let group = json!({"apiVersion": "user.openshift.io/v1", "kind": "Group", "metadata": {"name": name}, "users": users});
        self.0.keep(&format!("/openshift.io/groups/{name}"), &self.encode(&group), None);
    }

    /// A day's unscoped token, made `age` seconds ago, with `patch` applied to its object.
    pub fn token(&self, user: &str, uid: &str, age: i64, patch: Value) -> Token {
        let mut random = [0; 32];
        aws_lc_rs::rand::fill(&mut random).unwrap();
        let random = b64url(random);
        let name = format!("sha256~{}", b64url(digest(&SHA256, random.as_bytes())));
        let created = jiff::Timestamp::from_second(now() - age).unwrap();
        let object = json!({
            "apiVersion": "oauth.openshift.io/v1",
            "kind": "OAuthAccessToken",
            "metadata": {"name": name, "creationTimestamp": created},
            "clientName": "openshift-challenging-client",
            "expiresIn": 86400,
            "scopes": ["user:full"],
            "redirectURI": "https://127.0.0.1/oauth/token/implicit",
            "userName": user,
            "userUID": uid,
        });
        let (key, object) = (format!("/openshift.io/oauth/accesstokens/{name}"), patched(object, patch));
        // The lease outlasts any expiry, which is the gateway's to notice.
        self.0.keep(&key, &self.encode(&object), Some(86400));
        Token { secret: format!("sha256~{random}"), key, object }
    }

    /// Creates the user too, and gives the token's secret.
    pub fn sign_in(&self, user: &str, scopes: &[&str]) -> String {
        self.token(user, &self.user(user), 0, json!({"scopes": scopes})).secret
    }

    pub fn encode(&self, object: &Value) -> Vec<u8> {
        match self.1 {
            Encoding::Json => object.to_string().into_bytes(),
            Encoding::Protobuf => protobuf(object),
        }
    }
}

fn protobuf(object: &Value) -> Vec<u8> {
    let time = |tag, value: &Value| {
        let seconds = value.as_str().map(|text| text.parse::<jiff::Timestamp>().unwrap().as_second());
        seconds.map(|seconds| message(tag, &field(1, &seconds.into()))).unwrap_or_default()
    };
    let metadata = &object["metadata"];
    let metadata = [
        fields(metadata, &[(1, "name"), (5, "uid")]),
        time(8, &metadata["creationTimestamp"]),
        time(9, &metadata["deletionTimestamp"]),
    ];
    let rest = match object["kind"].as_str().unwrap() {
        "User" => Vec::new(),
        "Group" => message(2, &field(1, &object["users"])),
        _ => fields(
            object,
            &[
                (2, "clientName"),
                (3, "expiresIn"),
                (4, "scopes"),
                (5, "redirectURI"),
                (6, "userName"),
                (7, "userUID"),
                (10, "inactivityTimeoutSeconds"),
            ],
        ),
    };
    let raw = [message(1, &metadata.concat()), rest].concat();
    [b"k8s\0".to_vec(), message(1, &fields(object, &[(1, "apiVersion"), (2, "kind")])), message(2, &raw)]
        .concat()
}

fn fields(object: &Value, tags: &[(u8, &str)]) -> Vec<u8> {
    tags.iter().flat_map(|(tag, name)| field(*tag, &object[name])).collect()
}

fn field(tag: u8, value: &Value) -> Vec<u8> {
    match value {
        Value::String(text) => message(tag, text.as_bytes()),
        Value::Array(items) => items.iter().flat_map(|item| field(tag, item)).collect(),
        Value::Number(number) => {
            let mut bytes = vec![tag << 3];
            encode_varint(number.as_u64().unwrap(), &mut bytes);
            bytes
        }
        _ => Vec::new(),
    }
}

fn message(tag: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = vec![tag << 3 | 2];
    encode_varint(content.len() as u64, &mut bytes);
    bytes.extend(content);
    bytes
}
