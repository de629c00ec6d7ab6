//! What the gateway says of a credential or a configuration.

use serde_json::Value;

use super::client::Client;
use super::gateway::{Gateway, propylon, write_config};
use super::process::Process;
use super::wait::until;

impl Gateway {
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        until(&format!("the log says {text:?}"), || self.log().contains(text));
    }

    /// Asserts a 401 for this very cause, which only the log tells.
    #[track_caller]
    pub fn assert_unauthenticated(&self, client: &Client, cause: &str) {
        let before = self.log().matches(cause).count();
        let reply = client.get("/public").send();
        assert_eq!(reply.status, 401, "expected {cause:?}, got {reply:?}");
        until(&format!("the log says {cause:?}"), || self.log().matches(cause).count() > before);
    }
}

/// Asserts that `check` and `serve` both refuse the configuration alike, and gives their message.
#[track_caller]
pub fn faults_of(config: &Value) -> String {
    let file = write_config(config);
    let [check, serve] = ["check", "serve"].map(|command| Process::spawn(propylon(command, &file)).wait());
    assert_eq!((check.code, serve.code), (Some(2), Some(2)), "{check:?} {serve:?}");
    let message = &check.stderr[check.stderr.find("error: ").unwrap()..];
    assert!(serve.stderr.ends_with(message), "{check:?} {serve:?}");
    message.to_owned()
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
