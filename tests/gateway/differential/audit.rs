//! The API server's audit log, read once from start to end however long it grows.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use crate::support::{Folder, Value, eventually};

pub struct AuditLog {
    path: PathBuf,
    reader: BufReader<File>,
    line: Vec<u8>,
    unclaimed: HashMap<String, Value>,
}

impl AuditLog {
    pub fn new() -> Self {
        let path = Folder::new("differential").write("audit.log", "");
        let reader = BufReader::new(File::open(&path).unwrap());
        Self { path, reader, line: Vec::new(), unclaimed: HashMap::new() }
    }

    /// The size, in megabytes, keeps the file from being rotated away.
    pub fn flags(&self) -> [String; 2] {
        [format!("--audit-log-path={}", self.path.display()), "--audit-log-maxsize=100000".to_owned()]
    }

    /// The last event of the request with this Audit-ID.
    pub fn take(&mut self, id: &str) -> Value {
        eventually("the request is audited", || {
            self.read_on();
            self.unclaimed.remove(id)
        })
    }

    fn read_on(&mut self) {
        while self.reader.read_until(b'\n', &mut self.line).unwrap() > 0 && self.line.ends_with(b"\n") {
            let event: Value = serde_json::from_slice(&std::mem::take(&mut self.line)).unwrap();
            if event["stage"] == "ResponseComplete" {
                self.unclaimed.insert(event["auditID"].as_str().unwrap().to_owned(), event);
            }
        }
    }
}
