//! What a recording holds, over every protocol, and what the client sees meanwhile.

use aws_lc_rs::digest::{SHA256, digest};

use super::shell::Shell;
use super::{PIPES, Stage, TRANSPORTS, V5, assert_fields, has_ended, hex, in_terminal, name_of};
use crate::support::shell_streams::{OLDER_PROTOCOLS, RESIZE, STDIN};
use crate::support::*;

const NOTE: &str = "audit.propylon.internal/recording";

fn banner(recording: &Value) -> String {
    format!("This session is recorded as {}.\r\n", name_of(recording))
}

#[test]
#[ignore = "needs a control plane"]
fn kubectl_is_recorded_with_pipes_and_with_a_terminal() {
    let (audit, auditing) = AuditLog::at_level("Metadata", &[]);
    let stage = Stage::new(auditing);
    let namespace = &stage.namespace;
    for transport in TRANSPORTS {
        eprintln!("over {transport:?}");
        let (kubectl, pod) = (stage.kubectl(transport), stage.pod());
        let output = kubectl.run(&format!("-n {namespace} exec {pod} -- exit 3"));
        assert_eq!((output.code, &output.stdout[..]), (Some(3), "out\n"), "{output:?}");
        assert_eq!(output.stderr, "err\ncommand terminated with exit code 3\n");
        let recording = stage.ended(&pod);
        let place = json!({"namespace": namespace, "pod": pod, "container": "main", "user": stage.user});
        assert_fields(&recording["spec"], place);
        let how =
            json!({"type": "Exec", "command": ["exit", "3"], "tty": false, "input": false, "actingAs": null});
        assert_fields(&recording["spec"], how);
        assert_fields(&recording["status"], json!({"phase": "Complete", "exitCode": 3}));
        // kubectl falls back to SPDY without a word.
        assert_eq!(
            recording["status"]["protocol"].as_str().unwrap().contains(V5),
            transport == Transport::WebSocket
        );
        let cast = stage.cast(&recording);
        assert!(["out\nerr\n", "err\nout\n"].contains(&cast.text("o").as_str()), "{cast:?}");
        assert_eq!(cast.all("m"), ["exit code 3"]);
        let event = eventually("the shell's end is audited", || {
            let events = audit.events(recording["spec"]["auditID"].as_str().unwrap());
            events.into_iter().find(|event| event["stage"] == "ResponseComplete")
        });
        assert_eq!(event["annotations"][NOTE], name_of(&recording));
        assert_eq!(event["annotations"][format!("{NOTE}-sha256")], recording["status"]["sha256"]);

        // The frames end inside the two characters.
        let (pod, bytes) = (stage.pod(), "é and 🙂\n".as_bytes());
        let frames = [&bytes[..1], &bytes[1..8], &bytes[8..10], &bytes[10..]].map(hex).join(" ");
        assert_eq!(kubectl.ok(&format!("-n {namespace} exec {pod} -- print {frames}")), "é and 🙂\n");
        let recording = stage.ended(&pod);
        assert_fields(&recording["status"], json!({"exitCode": 0, "binary": null}));
        assert_eq!(stage.cast(&recording).text("o"), "é and 🙂\n");

        let pod = stage.pod();
        let mut attached = kubectl.spawn(&format!("-n {namespace} attach -i {pod}"));
        attached.write_stdin(b"ping\n");
        attached.wait_for_stdout("ping\n");
        assert_eq!(stage.entry(&pod)["status"]["phase"], "Running");
        assert_eq!(attached.wait().stdout, "ping\n");
        let recording = stage.ended(&pod);
        assert_eq!(recording["spec"]["type"], "Attach");
        assert_eq!(stage.cast(&recording).text("o"), "ping\n");

        let pod = stage.pod();
        let mut terminal = in_terminal(&kubectl, &format!("kubectl -n {namespace} exec -it {pod} -- prompt"));
        terminal.wait_for_stdout("size 100x30");
        terminal.write_stdin(b"size 132 43\n");
        terminal.wait_for_stdout("size 132x43");
        terminal.write_stdin(b"hunter2\n");
        let (output, recording) = (terminal.exit(), stage.ended(&pod));
        let cast = stage.cast(&recording);
        assert_eq!(output.code, Some(0), "{output:?}");
        let (told, shown) = output.stdout.split_once('\n').unwrap();
        assert_eq!(told.trim_end(), banner(&recording).trim_end());
        assert!(shown.contains("thanks") && !cast.text("o").contains("recorded"), "{output:?} {cast:?}");
        assert!(cast.text("o").ends_with("size 132x43\r\nthanks\r\n"), "{cast:?}");
        assert_eq!((cast.all("r").first(), cast.all("r").last()), (Some(&"100x30"), Some(&"132x43")));
        assert_fields(&cast.header, json!({"width": 100, "height": 30}));
        assert_eq!(recording["spec"]["tty"], true);
    }
    assert!(stage.stores("thanks") && !stage.stores("hunter2"));
    stage.until_counted("complete", 8);
    until("no recording is open", || stage.gateway.metric("propylon_open_recordings", &[]) == 0.0);
}

#[test]
#[ignore = "needs a control plane"]
fn every_subprotocol_is_recorded_with_input_if_that_is_asked_for() {
    let stage = Stage::new(json!({"recording": {"input": true}}));
    let client = stage.client();
    for protocol in OLDER_PROTOCOLS.into_iter().chain([V5]) {
        eprintln!("with {protocol:?}");
        let pod = stage.pod();
        let target = stage.path(&pod, "exec?stdin=true&stdout=true&tty=true&command=prompt");
        let mut shell = Shell::open(&client, &target, protocol, &[]).unwrap();
        shell.send(RESIZE, r#"{"Width":90,"Height":20}"#);
        shell.wait_for("size 90x20\r\n");
        shell.send(STDIN, "pässword\n");
        shell.ending();
        let (seen, shown) = (shell.output(), "size 90x20\r\nthanks\r\n");
        drop(shell);
        let recording = stage.ended(&pod);
        let cast = stage.cast(&recording);
        assert_eq!(seen, format!("{}{shown}", banner(&recording)));
        assert_eq!([cast.text("o"), cast.text("i"), cast.text("r")], [shown, "pässword\n", "90x20"]);
        assert_eq!(recording["spec"]["input"], true);

        // Nothing that a client sends opts out, or makes the frames unreadable.
        let (pod, lines) =
            (stage.pod(), ["kubectl-command: kubectl cp", "sec-websocket-extensions: permessage-deflate"]);
        let mut shell = Shell::open(&client, &stage.exec(&pod, "exit 9"), protocol, &lines).unwrap();
        shell.ending();
        let seen = shell.output();
        drop(shell);
        let recording = stage.ended(&pod);
        assert!(["out\nerr\n", "err\nout\n"].contains(&seen.as_str()), "{seen:?}");
        assert_eq!(stage.cast(&recording).text("o"), seen);
        assert_eq!(recording["status"]["exitCode"], 9);

        let pod = stage.pod();
        let mut shell =
            Shell::open(&client, &stage.path(&pod, &format!("attach?{PIPES}")), protocol, &[]).unwrap();
        shell.say("attached");
        drop(shell);
        assert_eq!(stage.cast(&stage.ended(&pod)).text("o"), "attached");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn copied_files_pass_unchanged_and_are_kept_as_size_and_hash() {
    let stage = Stage::new(json!({"recording": {"input": true}}));
    let namespace = &stage.namespace;
    let of_tar = |pod: &str| {
        eventually("the copy's recording ends", || {
            stage
                .entries(pod)
                .into_iter()
                .find(|entry| entry["spec"]["command"][0] == "tar" && has_ended(entry))
        })
    };
    let summary = |stream: &str, bytes: &[u8]| json!([{"stream": stream, "size": bytes.len(), "sha256": hex(digest(&SHA256, bytes))}]);
    let content = [b"a line of the file\n".repeat(1000), pattern(300_001)].concat();
    for transport in TRANSPORTS {
        eprintln!("over {transport:?}");
        let (kubectl, [up, down, fed, raw]) = (stage.kubectl(transport), [(); 4].map(|()| stage.pod()));
        kubectl.home.write("up", &content);
        kubectl.ok(&format!("-n {namespace} cp up {up}:/data/file"));
        kubectl.ok(&format!("-n {namespace} cp {down}:/data/file down"));
        assert!(std::fs::read(kubectl.home.join("down")).unwrap() == content);
        let sent = of_tar(&up)["status"]["binary"][0].take();
        assert!(sent["stream"] == "stdin" && sent["size"].as_u64().unwrap() > content.len() as u64, "{sent}");
        let (recording, archive) = (of_tar(&down), tar::pack("data/file", &content));
        assert_eq!(recording["status"]["binary"], summary("stdout", &archive));
        let marker = format!("stdout: {} bytes, SHA-256 {}", archive.len(), hex(digest(&SHA256, &archive)));
        assert!(stage.cast(&recording).all("m").contains(&marker.as_str()));

        // The test cannot know the bytes that kubectl packs, so it checks an upload's hash with its own.
        let mut upload = kubectl.spawn(&format!("-n {namespace} exec -i {fed} -- tar -xmf - -C /other"));
        upload.write_stdin(&archive);
        assert_eq!(upload.wait().code, Some(0));
        assert_eq!(of_tar(&fed)["status"]["binary"], summary("stdin", &archive));

        kubectl.ok(&format!("-n {namespace} exec {raw} -- emit 200000 0"));
        let status = stage.ended(&raw)["status"].take();
        assert_eq!(status["binary"], summary("stdout", &pattern(200_000)));
        assert!(status["size"].as_u64().unwrap() < 20_000, "{status}");
    }
    assert!(!stage.stores("a line of the file"));

    // A few binary bytes do not hide the text that follows them.
    let (pod, mut shell) =
        stage.shell(&format!("print {} {}", hex([0xff_u8, 0].repeat(300)), hex("in plain sight\n")));
    shell.ending();
    drop(shell);
    assert!(stage.cast(&stage.ended(&pod)).text("o").ends_with("in plain sight\n"));
}
