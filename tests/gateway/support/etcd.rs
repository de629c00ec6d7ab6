//! A real etcd, read and written through its JSON interface.

use std::path::{Path, PathBuf};

use base64::prelude::*;
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::port::Port;
use super::process::{Process, command};
use super::scratch::Folder;

pub struct Etcd {
    pub process: Process,
    pub endpoint: Endpoint,
    data: PathBuf,
    _ports: [Port; 2],
}

pub struct Entry {
    pub value: Vec<u8>,
    pub lease: Option<String>,
}

impl Etcd {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(flags: &[&str]) -> Self {
        let data = Folder::new("etcd").join("data");
        let ports = [Port::reserve(), Port::reserve()];
        let [endpoint, peer] =
            ports.each_ref().map(|port| Endpoint { address: port.address(), is_tls: false });
        let mut etcd = command("etcd");
        etcd.arg("--data-dir").arg(&data).args(flags).args([
            format!("--listen-client-urls={}", endpoint.url()),
            format!("--advertise-client-urls={}", endpoint.url()),
            format!("--listen-peer-urls={}", peer.url()),
            format!("--initial-advertise-peer-urls={}", peer.url()),
            format!("--initial-cluster=default={}", peer.url()),
            // A lone member need not wait long to elect itself.
            "--heartbeat-interval=20".to_owned(),
            "--election-timeout=200".to_owned(),
            // Its writes still outlive a kill, and no test crashes the machine.
            "--unsafe-no-fsync".to_owned(),
        ]);
        let mut etcd = Self { process: Process::spawn(etcd), endpoint, data, _ports: ports };
        etcd.wait_until_ready();
        etcd
    }

    /// With the data and the ports that it had.
    pub fn restart(&mut self) {
        self.process.restart();
        self.wait_until_ready();
    }

    /// A copy of its data, taken while it is stopped.
    pub fn snapshot(&mut self) -> PathBuf {
        let snapshot = Folder::new("snapshot").join("data");
        self.restart_after_copy(&self.data.clone(), &snapshot);
        snapshot
    }

    /// Goes back to the snapshot, and to its revision.
    pub fn restore(&mut self, snapshot: &Path) {
        self.restart_after_copy(snapshot, &self.data.clone());
    }

    fn restart_after_copy(&mut self, from: &Path, to: &Path) {
        self.process.kill();
        let _ = std::fs::remove_dir_all(to);
        assert!(command("cp").arg("-a").args([from, to]).status().unwrap().success());
        self.restart();
    }

    /// Whether the version of the keys at `revision` is gone.
    pub fn has_compacted(&self, revision: i64) -> bool {
        let range = json!({"key": "AA==", "revision": revision});
        self.endpoint.anonymous().post("/v3/kv/range", &range).send().text().contains("has been compacted")
    }

    pub fn revision(&self) -> i64 {
        self.call("/v3/kv/range", &json!({"key": "AA=="}))["header"]["revision"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    }

    fn wait_until_ready(&mut self) {
        let client = self.endpoint.anonymous();
        self.process.wait_for("etcd is ready", |_| {
            client.post("/v3/kv/range", &json!({"key": "AA=="})).try_send().ok().filter(|r| r.status == 200)
        });
    }

    fn call(&self, path: &str, arguments: &Value) -> Value {
        self.endpoint.anonymous().post(path, arguments).send().ok().json()
    }

    pub fn lease(&self, seconds: i64) -> String {
        self.call("/v3/lease/grant", &json!({"TTL": seconds}))["ID"].as_str().unwrap().to_owned()
    }

    pub fn put(&self, key: &str, value: &[u8], lease: Option<&str>) {
        let (key, value) = (BASE64_STANDARD.encode(key), BASE64_STANDARD.encode(value));
        self.call("/v3/kv/put", &json!({"key": key, "value": value, "lease": lease.unwrap_or("0")}));
    }

    /// Stores them all in one revision. etcd takes at most 128.
    pub fn put_all(&self, pairs: impl Iterator<Item = (String, String)>) {
        let put = |(key, value): (String, String)| {
            let (key, value) = (BASE64_STANDARD.encode(key), BASE64_STANDARD.encode(value));
            json!({"request_put": {"key": key, "value": value}})
        };
        self.call("/v3/kv/txn", &json!({"success": pairs.map(put).collect::<Vec<_>>()}));
    }

    pub fn get(&self, key: &str) -> Entry {
        let found = &self.call("/v3/kv/range", &json!({"key": BASE64_STANDARD.encode(key)}))["kvs"][0];
        Entry {
            value: BASE64_STANDARD.decode(found["value"].as_str().expect("no such key")).unwrap(),
            lease: found["lease"].as_str().map(str::to_owned),
        }
    }

    /// Every key under `prefix`, with its value as text, and whether it has a lease.
    pub fn dump(&self, prefix: &str) -> Vec<(String, String, bool)> {
        let range = json!({"key": BASE64_STANDARD.encode(format!("{prefix}/")), "range_end": BASE64_STANDARD.encode(format!("{prefix}0"))});
        let text = |value: &Value| {
            String::from_utf8_lossy(&BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).into_owned()
        };
        let found = self.call("/v3/kv/range", &range);
        found["kvs"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|pair| (text(&pair["key"]), text(&pair["value"]), pair["lease"].is_string()))
            .collect()
    }

    pub fn delete(&self, key: &str) {
        let reply = self.call("/v3/kv/deleterange", &json!({"key": BASE64_STANDARD.encode(key)}));
        assert_eq!(reply["deleted"], "1", "{key}");
    }
}
