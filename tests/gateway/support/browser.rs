//! Headless Chromium, with one page and no cookies to begin with.

use serde_json::{Value, json};

use super::process::{Process, command};
use super::scratch::{Folder, repository};

pub struct Browser {
    driver: Process,
    steps: usize,
    /// Where the last step ended.
    pub url: String,
}

impl Browser {
    pub fn start() -> Self {
        let mut node = command("node");
        let chromium = which::which("chromium").expect("chromium is missing; ./scripts/test installs it");
        let home = Folder::new("browser");
        node.arg(repository(".tools/oidc-provider/browser.js")).arg(chromium).env("HOME", &home.0);
        Self { driver: Process::spawn(node), steps: 0, url: String::new() }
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
        page["text"].as_str().unwrap().to_owned()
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
