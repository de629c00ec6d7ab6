//! Shells are recorded into the archive, and read back from it.

mod bucket;
mod content;
mod coverage;
mod failures;
mod reading;
mod shell;

use std::path::PathBuf;

use self::shell::Shell;
use crate::fleet::ACCESS;
use crate::support::*;

const V5: &str = "v5.channel.k8s.io";
const PIPES: &str = "stdin=true&stdout=true&stderr=true";
const TRANSPORTS: [Transport; 2] = [Transport::WebSocket, Transport::Spdy];
const RECORDINGS: &str = "propylon_recordings_total";
const ARCHIVE_FAILURES: &str = "propylon_archive_failures_total";

/// A recording gateway, and a user who may do anything in one namespace. Each shell gets a pod of its own,
/// by whose name the test finds its recording.
struct Stage {
    gateway: Gateway,
    cluster: Shared,
    namespace: String,
    user: String,
    credential: Credential,
    root: Credential,
    archive: PathBuf,
}

impl Stage {
    fn new(patch: Value) -> Self {
        Self::with(patch, Gateway::start)
    }

    fn with(patch: Value, start: impl FnOnce(&Value) -> Gateway) -> Self {
        let (cluster, archive) = (Cluster::shared(), Folder::new("archive").0);
        let (namespace, user) = cluster.tenant();
        let recording = json!({"archive": {"folder": archive}, "recording": {}});
        let gateway = start(&patched(patched(cluster.config(Mode::FrontProxy), recording), patch));
        let (credential, root) =
            (Credential::user(&user, &[]), Credential::user("root", &["system:masters"]));
        Self { gateway, cluster, namespace, user, credential, root, archive }
    }

    fn client(&self) -> Client {
        self.gateway.client(&self.credential)
    }

    fn kubectl(&self, transport: Transport) -> Kubectl {
        self.gateway.kubectl(&self.credential).over(transport)
    }

    fn reader(&self) -> Kubectl {
        self.gateway.kubectl(&self.root)
    }

    fn pod(&self) -> String {
        let name = unique("pod");
        self.cluster.pod(&self.namespace, &name);
        name
    }

    fn path(&self, pod: &str, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/pods/{pod}/{rest}", self.namespace)
    }

    /// The path that runs `command`, whose words are separated by spaces, with pipes.
    fn exec(&self, pod: &str, command: &str) -> String {
        self.path(pod, &format!("exec?{PIPES}&command={}", command.replace(' ', "&command=")))
    }

    /// Gives a new pod's name, and the user's shell in it.
    #[track_caller]
    fn shell(&self, command: &str) -> (String, Shell) {
        let pod = self.pod();
        let shell = Shell::open(&self.client(), &self.exec(&pod, command), V5, &[]).unwrap();
        (pod, shell)
    }

    fn read(&self, rest: &str) -> Reply {
        self.gateway.client(&self.root).get(&format!("{ACCESS}/recordings{rest}")).send()
    }

    #[track_caller]
    fn entries(&self, pod: &str) -> Vec<Value> {
        let list = self.read(&format!("?fieldSelector=spec.pod%3D{pod}")).ok().json();
        list["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    fn entry(&self, pod: &str) -> Value {
        eventually("there is a recording", || self.entries(pod).pop())
    }

    /// Waits until the pod's recording is all stored.
    #[track_caller]
    fn ended(&self, pod: &str) -> Value {
        eventually("the recording ends", || self.entries(pod).pop().filter(has_ended))
    }

    #[track_caller]
    fn cast(&self, recording: &Value) -> Cast {
        Cast::parse(&self.read(&format!("/{}?format=asciicast", name_of(recording))).ok().text())
    }

    #[track_caller]
    fn until_stored(&self, pod: &str, output: &str) {
        let recording = self.entry(pod);
        until("the output is stored", || self.cast(&recording).text("o") == output);
    }

    #[track_caller]
    fn until_counted(&self, result: &str, count: u8) {
        until(&format!("{count} recordings count as {result}"), || {
            self.gateway.metric(RECORDINGS, &[("result", result)]) == f64::from(count)
        });
    }

    /// Says whether any file of the archive holds the text.
    fn stores(&self, text: &str) -> bool {
        let files = walkdir::WalkDir::new(&self.archive).into_iter().flatten();
        files.filter_map(|file| std::fs::read_to_string(file.path()).ok()).any(|stored| stored.contains(text))
    }
}

/// An asciicast v2 file.
#[derive(Debug)]
struct Cast {
    header: Value,
    events: Vec<(f64, String, String)>,
}

impl Cast {
    #[track_caller]
    fn parse(file: &str) -> Self {
        let mut lines = file.lines();
        let header: Value = serde_json::from_str(lines.next().unwrap()).unwrap();
        let events: Vec<(f64, String, String)> =
            lines.map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(header["version"] == 2 && events.is_sorted_by(|one, next| one.0 <= next.0), "{file:.2000}");
        Self { header, events }
    }

    fn all(&self, code: &str) -> Vec<&str> {
        self.events.iter().filter(|event| event.1 == code).map(|event| event.2.as_str()).collect()
    }

    fn text(&self, code: &str) -> String {
        self.all(code).concat()
    }
}

fn name_of(recording: &Value) -> &str {
    recording["metadata"]["name"].as_str().unwrap()
}

fn has_ended(recording: &Value) -> bool {
    recording["status"]["sha256"].as_str().is_some_and(|hash| !hash.is_empty())
}

fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Runs `line` in a real terminal of 100x30. See `terminal.py` for what its input means.
fn in_terminal(kubectl: &Kubectl, line: &str) -> Process {
    kubectl.home.write("terminal.py", include_str!("terminal.py"));
    let python = repository(".tools/python/bin/python");
    let mut terminal = kubectl.command_of(python.to_str().unwrap(), &format!("terminal.py {line}"));
    terminal.env("LC_ALL", "C.UTF-8");
    Process::spawn(terminal)
}

/// Asserts that `object` has these fields, whatever else it has. A null stands for one that is left out.
#[track_caller]
fn assert_fields(object: &Value, fields: Value) {
    for (key, expected) in fields.as_object().unwrap() {
        assert_eq!(&object[key], expected, "{key} in {object}");
    }
}
