//! Headless Chromium, with one page and no cookies to begin with.

use std::io::{BufRead, BufReader};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::process::{Process, command};
use super::scratch::{Folder, repository};
use super::wait::PATIENCE;

const POLL_INTERVAL: Duration = Duration::from_millis(30);
/// Each look at the page costs CPU, so a long wait takes fewer of them.
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(150);

/// Starting Chromium takes seconds, so a test that passes leaves its own here, with a new page.
static IDLE: Mutex<Vec<Driver>> = Mutex::new(Vec::new());

struct Driver {
    process: Process,
    answers: mpsc::Receiver<String>,
}

impl Driver {
    fn start() -> Self {
        let chromium = which::which("chromium").expect("chromium is missing; ./scripts/test installs it");
        // Only the shell is ever killed. At the end of its input the driver closes Chromium, and removes its profile.
        let mut shell = command("sh");
        shell.args(["-c", r#"node "$@"; exit"#, "sh"]).arg(repository(".tools/oidc-provider/browser.js"));
        shell.arg(chromium).env("HOME", Folder::new("browser").0);
        let ((process, stdout), (sender, answers)) = (Process::spawn_piped(shell), mpsc::channel());
        std::thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { process, answers }
    }
}

pub struct Browser {
    driver: Option<Driver>,
    /// Where the last step ended.
    pub url: String,
    /// What the driver said after it: the page's `text`, and all `errors`, `origins` and `sockets` so far.
    pub seen: Value,
}

impl Browser {
    pub fn start() -> Self {
        let idle = IDLE.lock().unwrap().pop();
        Self { driver: Some(idle.unwrap_or_else(Driver::start)), url: String::new(), seen: Value::Null }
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
        let started = Instant::now();
        loop {
            let text = self.step(step);
            if is_done(&self.seen) {
                return text;
            }
            assert!(started.elapsed() < PATIENCE, "gave up waiting at {}", self.seen);
            std::thread::sleep((started.elapsed() / 10).clamp(POLL_INTERVAL, MAX_POLL_INTERVAL));
        }
    }

    #[track_caller]
    pub fn assert_no_errors(&mut self) {
        assert_eq!(self.then(json!({})).seen["errors"], json!([]));
    }

    #[track_caller]
    fn step(&mut self, step: &Value) -> String {
        let driver = self.driver.as_mut().unwrap();
        driver.process.write_stdin(format!("{step}\n").as_bytes());
        let Ok(answer) = driver.answers.recv_timeout(PATIENCE) else {
            panic!("the browser gave no answer to {step}, after {}", self.seen)
        };
        let page: Value = serde_json::from_str(&answer).unwrap();
        assert_eq!(page["violations"], json!([]), "at {}", page["url"]);
        page["url"].as_str().unwrap().clone_into(&mut self.url);
        self.seen = page;
        self.seen["text"].as_str().unwrap().to_owned()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if let Some(mut driver) = self.driver.take().filter(|_| !std::thread::panicking()) {
            driver.process.write_stdin(b"reset\n");
            IDLE.lock().unwrap().push(driver);
        }
    }
}
