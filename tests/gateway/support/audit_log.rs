//! A gateway's audit log in a file.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::reply::Reply;
use super::scratch::Folder;
use super::wait::eventually;

pub fn audit_policy(level: &str, omitted: &[&str]) -> PathBuf {
    let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": omitted, "rules": [{"level": level}]});
    Folder::new("audit").write("policy.json", policy.to_string())
}

pub struct AuditLog(pub PathBuf);

impl AuditLog {
    /// With the patch that makes a gateway write to it.
    pub fn at_level(level: &str, omitted: &[&str]) -> (Self, Value) {
        let path = Folder::new("audit").join("audit.log");
        (
            Self(path.clone()),
            json!({"audit": {"policyFile": audit_policy(level, omitted), "file": {"path": path}}}),
        )
    }

    pub fn text(&self) -> String {
        std::fs::read_to_string(&self.0).unwrap_or_default()
    }

    pub fn events(&self, text: &str) -> Vec<Value> {
        let log = self.text();
        log.split_inclusive('\n')
            .filter(|line| line.ends_with('\n') && line.contains(text))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    #[track_caller]
    pub fn last_event(&self, reply: &Reply) -> Value {
        let id = reply.header("audit-id").unwrap();
        eventually("the request is audited", || {
            self.events(id).into_iter().find(|event| event["stage"] == "ResponseComplete")
        })
    }
}
