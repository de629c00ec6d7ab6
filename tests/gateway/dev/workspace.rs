//! Runs `propylon dev` as a user would: outside the checkout, with only the tools that a test installs.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::{NamedTempFile, TempDir};

const PATIENCE: Duration = Duration::from_secs(150);
/// Everything here means something to a shell, to YAML or to a flag parser.
const FOLDER: &str = r#"it's a "dev", $HOME: #é\"#;

pub struct Workspace(TempDir);

impl Workspace {
    pub fn new() -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        fs::create_dir_all(workspace.path(".tools/bin")).unwrap();
        workspace
    }

    pub fn with_tools(names: &[&str]) -> Self {
        let workspace = Self::new();
        for name in names {
            let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/bin").join(name);
            let found = which::which(installed).or_else(|_| which::which(name));
            let found = found.unwrap_or_else(|_| panic!("{name} is missing; run ./scripts/test"));
            symlink(found, workspace.path(".tools/bin").join(name)).unwrap();
        }
        workspace
    }

    /// An etcd and a kube-apiserver that tell their version, and otherwise run `script`.
    pub fn with_stand_ins(script: &str) -> Self {
        let workspace = Self::new();
        for name in ["etcd", "kube-apiserver"] {
            let path = workspace.path(".tools/bin").join(name);
            fs::write(&path, format!("#!/bin/sh\n[ \"$1\" = --version ] && echo 1.34.0 && exit\n{script}\n"))
                .unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        workspace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A file in `dev`'s folder.
    pub fn state(&self, name: &str) -> PathBuf {
        self.path(FOLDER).join(name)
    }

    pub fn propylon(&self, arguments: &[&str]) -> Process {
        let mut command = Command::new(crate::support::binary());
        // etcd would refuse this beside its own --name.
        command
            .args(arguments)
            .current_dir(self.0.path())
            .env_clear()
            .env("PATH", "/nowhere")
            .env("GOGC", "400")
            .env("ETCD_NAME", "x");
        Process::start(&mut command)
    }

    pub fn start_dev(&self, arguments: &[&str]) -> Process {
        self.propylon(&[&["dev", "--dir", FOLDER, "--port", "0"], arguments].concat())
    }

    pub fn ready_dev(&self, arguments: &[&str]) -> Process {
        let mut dev = self.start_dev(arguments);
        dev.until("dev is ready", |dev| dev.stdout().contains("Ctrl-C"));
        dev
    }

    pub fn kubectl(&self, kubeconfig: &str, arguments: &str) -> Process {
        let mut command = crate::support::command(self.path(".tools/bin/kubectl"));
        command.arg("--kubeconfig").arg(self.state(kubeconfig)).args(arguments.split(' '));
        Process::start(command.current_dir(self.0.path()).env("KUBECACHEDIR", self.path("cache")))
    }

    /// Pastes each line that `dev` printed into a shell in another directory, and returns their outputs.
    pub fn paste(&self, dev: &Process) -> Vec<String> {
        let printed = dev.stdout();
        assert!(!printed.contains("sha256~"), "a token was printed");
        printed
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|line| self.shell(line))
            .collect()
    }

    pub fn shell(&self, line: &str) -> String {
        let mut shell = crate::support::command("sh");
        shell.args(["-c", line]).current_dir("/").env("HOME", self.0.path());
        // The printed watch needs a Python that has `websockets`.
        let python = crate::support::repository(".tools/python/bin");
        shell.env("PATH", format!("{}:{}", python.display(), std::env::var("PATH").unwrap()));
        Process::start(shell.env("KUBECACHEDIR", self.path("cache"))).succeeds()
    }
}

/// A process that leads its own group, as a shell's foreground job does.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let into = |file: &NamedTempFile| File::create(file).unwrap();
        command.stdin(Stdio::null()).stdout(into(&stdout)).stderr(into(&stderr)).process_group(0);
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// Fails if the process ends before `condition` holds.
    pub fn until(&mut self, what: &str, condition: impl Fn(&Self) -> bool) {
        eventually(what, || {
            let ended = self.child.try_wait().unwrap();
            let holds = condition(self);
            assert!(holds || ended.is_none(), "it ended before {what}:\n{}", self.stderr());
            holds
        });
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the process ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    pub fn succeeds(mut self) -> String {
        assert_eq!(self.exit_code(), Some(0), "{}", self.stderr());
        self.stdout()
    }

    #[track_caller]
    pub fn fails(mut self, code: i32, complaint: &str) {
        assert_eq!(self.exit_code(), Some(code), "{}", self.stderr());
        assert!(self.stderr().contains(complaint), "{}", self.stderr());
    }

    /// Signals the whole group, as a terminal does, and checks that no child outlives the process.
    pub fn stop(mut self, signal: Signal) {
        let children = self.children();
        kill_process_group(pid(self.id()), signal).unwrap();
        let code = self.exit_code();
        let all_gone = || !children.iter().any(|(child, _)| is_running(*child));
        if signal == Signal::KILL {
            eventually("the children end", all_gone);
        } else {
            assert_eq!(code, Some(0), "{}", self.stderr());
            assert!(all_gone(), "left behind some of {children:?}");
        }
    }

    /// Each child's ID and name.
    pub fn children(&self) -> Vec<(u32, String)> {
        let ids =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        ids.filter(|id| status(*id, "PPid") == Some(self.id().to_string()) && is_running(*id))
            .filter_map(|id| Some((id, status(id, "Name")?)))
            .collect()
    }

    pub fn kill_child(&self, name: &str) {
        let (id, _) = self.children().into_iter().find(|(_, found)| found == name).unwrap();
        kill_process(pid(id), Signal::KILL).unwrap();
    }

    /// The hosts that the process and its children listen on, in the kernel's hexadecimal.
    pub fn listening_hosts(&self) -> Vec<String> {
        let ids = self.children().into_iter().map(|(id, _)| id).chain([self.id()]);
        let descriptors = ids.flat_map(|id| fs::read_dir(format!("/proc/{id}/fd")).unwrap());
        let open: Vec<PathBuf> =
            descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
        let tables =
            ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
        let rows = tables
            .iter()
            .flat_map(|table| table.lines())
            .map(|row| row.split_whitespace().collect::<Vec<_>>());
        const LISTENING: &str = "0A";
        rows.filter(|row| row[3] == LISTENING && open.contains(&format!("socket:[{}]", row[9]).into()))
            .map(|row| row[1].split(':').next().unwrap().to_owned())
            .collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn pid(id: u32) -> Pid {
    Pid::from_raw(id.cast_signed()).unwrap()
}

fn status(id: u32, key: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().to_owned()))
}

fn is_running(id: u32) -> bool {
    status(id, "State").is_some_and(|state| !state.starts_with('Z'))
}
