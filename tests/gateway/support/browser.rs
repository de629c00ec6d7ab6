//! Headless Chromium, with one page and no cookies to begin with.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::process::{Process, command};
use super::scratch::{Folder, repository};
use super::wait::PATIENCE;

const POLL_INTERVAL: Duration = Duration::from_millis(30);

pub struct Browser {
    driver: Process,
    steps: usize,
    /// Where the last step ended.
    pub url: String,
    /// What the driver said after it: the page's `text`, and all `errors`, `origins` and `sockets` so far.
    pub seen: Value,
}

impl Browser {
    pub fn start() -> Self {
        let mut node = command("node");
        let chromium = which::which("chromium").expect("chromium is missing; ./scripts/test installs it");
        let home = Folder::new("browser");
        node.arg(repository(".tools/oidc-provider/browser.js")).arg(chromium).env("HOME", &home.0);
        Self { driver: Process::spawn(node), steps: 0, url: String::new(), seen: Value::Null }
    }

    /// Gives the page's text, as do the others.
    #[track_caller]
    pub fn open(&mut self, url: &str) -> String {
        self.step(&json!({"open": url}))
    }

    /// Fills in fields by name, and presses the button with this text.
    #[track_caller]
    pub fn submit(&mut self, fields: Value, button: &str) -> String {
        self.step(&json!({"fill": fields, "press": button}))
    }

    /// A button or a link that loads no other page.
    #[track_caller]
    pub fn click(&mut self, name: &str) -> &mut Self {
        self.then(json!({"click": name}))
    }

    /// Any command of the driver's.
    #[track_caller]
    pub fn then(&mut self, step: Value) -> &mut Self {
        self.step(&step);
        self
    }

    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.then(json!({"evaluate": expression})).seen["value"].take()
    }

    /// Gives the text of the file that this button saves.
    #[track_caller]
    pub fn download(&mut self, button: &str) -> String {
        self.then(json!({"download": button})).seen["value"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn shows(&mut self, wanted: &str) -> String {
        self.until(&json!({}), |seen| seen["text"].as_str().unwrap().contains(wanted))
    }

    /// Waits until the expression is true.
    #[track_caller]
    pub fn holds(&mut self, expression: &str) -> String {
        self.until(&json!({"evaluate": expression}), |seen| seen["value"] == true)
    }

    #[track_caller]
    fn until(&mut self, step: &Value, is_done: impl Fn(&Value) -> bool) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let text = self.step(step);
            if is_done(&self.seen) {
                return text;
            }
            assert!(Instant::now() < deadline, "gave up waiting at {}", self.seen);
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    #[track_caller]
    pub fn assert_no_errors(&mut self) {
        assert_eq!(self.then(json!({})).seen["errors"], json!([]));
    }

    #[track_caller]
    fn step(&mut self, step: &Value) -> String {
        self.driver.write_stdin(format!("{step}\n").as_bytes());
        let index = self.steps;
        self.steps += 1;
        let page: Value = self.driver.wait_for("the browser has done so", |driver| {
            serde_json::from_str(driver.stdout().lines().nth(index)?).ok()
        });
        assert_eq!(page["violations"], json!([]), "at {}", page["url"]);
        page["url"].as_str().unwrap().clone_into(&mut self.url);
        self.seen = page;
        self.seen["text"].as_str().unwrap().to_owned()
    }
}

impl Drop for Browser {
    /// At the end of its input the driver closes Chromium, and removes its profile.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.driver.wait();
        }
    }
}
