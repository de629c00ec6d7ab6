//! What becomes of a shell and its recording when the archive, the client or the gateway fails.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::shell::Shell;
use super::{ARCHIVE_FAILURES, RECORDINGS, Stage, V5, name_of};
use crate::support::shell_streams::STDIN;
use crate::support::verdicts::assert_mentions;
use crate::support::*;

/// This many lines are twice the smallest size limit.
const TOO_MUCH: &str = "text 21000";

/// A file where the archive's folder must be, since no file mode keeps root out.
struct Obstacle {
    archive: PathBuf,
    aside: PathBuf,
}

impl Obstacle {
    fn place(stage: &Stage) -> Self {
        let obstacle = Self { archive: stage.archive.clone(), aside: Folder::new("aside").write("file", "") };
        obstacle.swap();
        obstacle
    }

    fn remove(self) {
        self.swap();
    }

    /// It is one step, or a writer could make a new folder in between.
    fn swap(&self) {
        renameat_with(CWD, &self.archive, CWD, &self.aside, RenameFlags::EXCHANGE).unwrap();
    }
}

fn failed_writes(stage: &Stage) -> f64 {
    stage.gateway.metric(ARCHIVE_FAILURES, &[("action", "write")])
}

#[test]
#[ignore = "needs a control plane"]
fn by_default_a_shell_that_cannot_be_recorded_does_not_start_or_ends() {
    let stage = Stage::new(json!({"recording": {"maxSizeMiB": 1}}));
    let (namespace, spdy) = (&stage.namespace, stage.kubectl(Transport::Spdy));
    let ((pod, mut shell), spdy_pod, unopened) = (stage.shell("cat"), stage.pod(), stage.pod());
    let mut kubectl = spdy.spawn(&format!("-n {namespace} exec -i {spdy_pod} -- cat"));
    kubectl.write_stdin(b"before\n");
    shell.say("before\n");
    stage.until_stored(&pod, "before\n");
    stage.until_stored(&spdy_pod, "before\n");

    let obstacle = Obstacle::place(&stage);
    let refusal =
        Shell::refusal(&stage.client(), &stage.exec(&unopened, "cat"), V5, &[]).refused_by_gateway(503);
    assert_mentions(&refusal, &["cannot be recorded, so it does not start", "recording.onFailure"]);
    assert!(!refusal.contains(stage.archive.to_str().unwrap()), "{refusal}");
    shell.send(STDIN, "during\n");
    kubectl.write_stdin(b"during\n");
    let ((code, reason), output) = (shell.ending().unwrap(), kubectl.exit());
    assert!(code == 1008 && reason.contains("record"), "{code} {reason}");
    assert!(output.code == Some(1) && output.stderr.contains("record"), "{output:?}");
    assert!(failed_writes(&stage) >= 3.0);
    assert!(stage.gateway.log().contains(&format!("cannot write {}", stage.archive.display())));
    stage.until_counted("refused", 1);
    stage.client().get(&format!("/api/v1/namespaces/{namespace}/pods")).send().ok();

    obstacle.remove();
    for (pod, seen) in [(&pod, shell.output()), (&spdy_pod, output.stdout)] {
        let recording = stage.ended(pod);
        assert!(stage.cast(&recording).text("o").starts_with(&seen), "{seen:?} is lost");
        assert_mentions(recording["status"]["message"].as_str().unwrap(), &["record"]);
    }
    stage.until_counted("failed", 2);
    assert!(stage.entries(&unopened).is_empty());

    let ((_, mut bystander), (pod, mut shell)) = (stage.shell("cat"), stage.shell("cat"));
    shell.say("well formed\n");
    // This frame has a reserved opcode, and bits that only an extension may set.
    shell.send_raw(&[0xf3, 0x80, 0, 0, 0, 0]);
    shell.ending();
    let recording = stage.ended(&pod);
    assert!(
        recording["status"]["phase"] == "Complete" && recording["status"]["message"].is_string(),
        "{recording}"
    );
    assert_eq!(stage.cast(&recording).text("o"), "well formed\n");
    stage.until_counted("malformed", 1);

    let (pod, mut shell) = stage.shell(TOO_MUCH);
    let (code, reason) = shell.ending().unwrap();
    assert!(code == 1008 && reason.contains("maxSizeMiB"), "{code} {reason}");
    let recording = stage.ended(&pod);
    assert!(stage.cast(&recording).text("o").starts_with(&shell.output()), "some of the output is lost");
    assert!(recording["status"]["size"].as_u64().unwrap() < 3 << 19, "{recording}");
    let output = spdy.spawn(&format!("-n {namespace} exec -i {unopened} -- {TOO_MUCH}")).exit();
    assert!(output.code == Some(1) && output.stderr.contains("maxSizeMiB"), "{}", output.stderr);
    stage.until_counted("too_large", 2);

    bystander.say("still here");
    stage.reader().propylon("recordings verify", 0);
}

#[test]
#[ignore = "needs a control plane"]
fn with_continue_a_shell_goes_on_and_its_recording_says_what_is_missing() {
    let stage = Stage::new(json!({"recording": {"onFailure": "Continue", "maxSizeMiB": 1}}));
    let (pod, mut shell) = stage.shell("cat");
    shell.say("before\n");
    stage.until_stored(&pod, "before\n");

    let obstacle = Obstacle::place(&stage);
    shell.say("during\n");
    until("a write fails", || failed_writes(&stage) > 0.0);
    shell.say("still\n");
    let (_, mut late) = stage.shell("cat");
    late.say("started anyway\n");
    obstacle.remove();
    shell.say("after\n");
    drop((shell, late));
    assert_eq!(stage.cast(&stage.ended(&pod)).text("o"), "before\nduring\nstill\nafter\n");

    let (pod, mut shell) = stage.shell(TOO_MUCH);
    shell.say("past the limit");
    assert_eq!(shell.output().len(), 2_100_000 + "past the limit".len());
    drop(shell);
    let recording = stage.ended(&pod);
    assert_eq!(recording["status"]["phase"], "Cut");
    assert_mentions(recording["status"]["message"].as_str().unwrap(), &["maxSizeMiB"]);
    let cast = stage.cast(&recording);
    assert!((500_000..1_500_000).contains(&cast.text("o").len()));
    assert_mentions(&cast.text("m"), &["not recorded: "]);
    stage.until_counted("too_large", 1);
    assert_eq!(stage.gateway.metric(RECORDINGS, &[("result", "refused")]), 0.0);
    stage.reader().propylon("recordings verify", 0);
}

#[test]
#[ignore = "needs a control plane"]
fn a_killed_gateways_recording_is_cut_and_playable_and_only_old_ones_are_deleted() {
    let mut stage = Stage::new(json!({"archive": {"retention": "720h"}}));
    let (pod, mut shell) = stage.shell("cat");
    for (line, stored) in [("one\n", "one\n"), ("two\n", "one\ntwo\n")] {
        shell.say(line);
        stage.until_stored(&pod, stored);
    }
    stage.gateway.process.kill();

    let old = [
        "recordings/day=2020-01-01/20200101-120000-0123456789ab.json",
        "segments/day=2020-01-01/20200101-120000-0123456789ab/00000001-00000001.jsonl",
    ]
    .map(|path| stage.archive.join(path));
    let foreign = stage.archive.join("notes/day=2020-01-01/kept.txt");
    for path in old.iter().chain([&foreign]) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let noon = SystemTime::UNIX_EPOCH + Duration::from_secs(1_577_880_000);
        File::create(path).unwrap().set_modified(noon).unwrap();
    }
    stage.gateway = stage.gateway.restarted();
    until("what is past its time is deleted", || old.iter().all(|path| !path.exists()));

    let recording = eventually("it shows as cut", || {
        stage.entries(&pod).pop().filter(|it| it["status"]["phase"] == "Cut")
    });
    let (cast, name, reader) = (stage.cast(&recording), name_of(&recording), stage.reader());
    assert_eq!(cast.text("o"), "one\ntwo\n");
    assert_eq!(cast.events.last().unwrap().1, "m", "{cast:?}");
    assert_mentions(&reader.propylon(&format!("recordings play {name} --speed 1000"), 0), &["one\ntwo\n"]);
    assert_mentions(&reader.propylon("recordings verify", 0), &[name, "intact up to where it was cut"]);
    assert!(foreign.exists());
}
