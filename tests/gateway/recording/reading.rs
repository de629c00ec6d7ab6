//! The `recordings` commands, the right to use them, and what they find when the archive was changed.

use std::path::Path;

use super::{Cast, Stage, assert_fields, hex, in_terminal, name_of};
use crate::fleet::ACCESS;
use crate::support::verdicts::assert_mentions;
use crate::support::*;

/// It writes to the clipboard, sets the title and asks for a reply, and has a colour inside a word.
const SHOWN: &str = "\x1b]52;c;Y2xpcA==\x07\x1b]0;title\x07\x1b[6nDROP \x1b[31mTA\x1b[0mBLE naïve\n";

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
#[ignore = "needs a control plane and asciinema"]
fn a_recording_is_played_and_searched_by_those_who_may_and_that_is_audited() {
    let (audit, auditing) = AuditLog::at_level("None", &[]);
    let guardrail =
        json!({"name": "no-secrets", "match": {"groups": ["contractors"], "resources": ["secrets"]}});
    let stage = Stage::new(patched(auditing, json!({"guardrails": [guardrail]})));
    let [recording, other] = [SHOWN, "nothing of note\n"].map(|text| {
        let (pod, mut shell) = stage.shell(&format!("print {}", hex(text)));
        shell.ending();
        assert_eq!(shell.output(), text);
        drop(shell);
        stage.ended(&pod)
    });
    let (name, pod) = (name_of(&recording), recording["spec"]["pod"].as_str().unwrap());

    // Having had the shell gives no right to its recording.
    let own = stage.kubectl(Transport::WebSocket);
    for line in ["list", "search table", &format!("get {name}"), &format!("play {name}")] {
        assert_mentions(&own.propylon(&format!("recordings {line}"), 1), &["recordings"]);
    }
    let auditor = unique("auditor");
    let credential = Credential::user(&auditor, &[]);
    let (reader, client) = (stage.gateway.kubectl(&credential), stage.gateway.client(&credential));
    let (all, one) = (format!("{ACCESS}/recordings"), format!("{ACCESS}/recordings/{name}"));
    stage.cluster.grant(&auditor, "", &[rule("list", "access.propylon.internal", "recordings")]);
    until("the gateway knows of the grant", || client.get(&all).status() == 200);
    assert_mentions(
        &reader.propylon("recordings list", 0),
        &[name, name_of(&other), &stage.user, "Complete"],
    );
    client.get(&format!("{one}?format=asciicast")).send().refused_by_gateway(403);
    assert!(!client.get(&format!("{all}?search=table")).send().text().contains("DROP"));
    stage.cluster.grant(&auditor, "", &[rule("get", "access.propylon.internal", "recordings")]);
    until("the gateway knows of the grant", || client.get(&one).status() == 200);
    assert!(stage.gateway.client(&stage.root).delete(&one).status() >= 400);
    for wrong in ["20200101-120000-0123456789ab", "no-recording"] {
        client.get(&format!("{all}/{wrong}?format=asciicast")).send().refused(404);
    }

    // Whom a guardrail keeps from Secrets learns that the shell ran, but not what it ran or showed.
    let contractor = stage.gateway.client(&Credential::user(&auditor, &["contractors"]));
    let why = contractor.get(&format!("{one}?format=asciicast")).send().refused_by_gateway(403);
    assert_mentions(&why, &["no-secrets"]);
    for path in [one.clone(), all.clone(), format!("{all}?search=print")] {
        let [open, guarded] = [&client, &contractor].map(|it| it.get(&path).send().ok().text());
        assert!(open.contains(&hex(SHOWN)) && !guarded.contains(&hex(SHOWN)), "{path}: {guarded}");
        assert_eq!(guarded.contains(name), !path.contains("search"), "{path}: {guarded}");
    }

    let file = reader.propylon(&format!("recordings get {name}"), 0);
    assert_eq!(Cast::parse(&file).text("o"), SHOWN);
    reader.home.write("shell.cast", file);
    std::os::unix::fs::symlink(
        repository(".tools/python-client/bin/asciinema"),
        reader.home.join("asciinema"),
    )
    .unwrap();
    for line in ["./asciinema cat shell.cast", "./asciinema play --speed 100 shell.cast"] {
        let output = in_terminal(&reader, line).exit();
        assert!(output.code == Some(0) && output.stdout.contains(SHOWN.trim_end()), "{line}: {output:?}");
    }
    let played = reader.propylon(&format!("recordings play {name} --speed 1000"), 0);
    assert_mentions(&played, &["DROP \x1b[31mTA\x1b[0mBLE naïve\n"]);
    assert!(["\x1b]", "Y2xpcA", "\x1b[6n"].iter().all(|part| !played.contains(part)), "{played:?}");

    let found = parsed(&reader.propylon("recordings search table -o json", 0))["items"].take();
    assert_eq!(found.as_array().unwrap().len(), 1, "{found}");
    assert_fields(&found[0]["spec"], json!({"user": stage.user, "namespace": stage.namespace, "pod": pod}));
    assert_eq!(found[0]["matches"][0]["line"], "DROP TABLE naïve");
    assert!(found[0]["matches"][0]["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    let table = reader.propylon("recordings search NAÏVE --since 1h", 0);
    assert_mentions(&table, &[name, &stage.user, pod, "DROP TABLE naïve"]);
    for line in ["search Y2xpcA", "search table --user nobody", "list --until 1h", "list --namespace other"] {
        assert_eq!(
            parsed(&reader.propylon(&format!("recordings {line} -o json"), 0))["items"],
            json!([]),
            "{line}"
        );
    }
    reader.propylon(&format!("recordings verify {name}"), 0);

    for kind in ["asciicast", "search", "verification"] {
        until(&format!("the read as {kind} is audited, though the policy asks for nothing"), || {
            let events = audit.events(&auditor);
            events.iter().any(|event| event["annotations"]["audit.propylon.internal/recording-read"] == kind)
        });
    }
    until("a search's event names what it found", || {
        audit.events(&auditor).iter().map(|event| &event["annotations"]).any(|notes| {
            notes["audit.propylon.internal/recordings-found"] == name
                && notes["audit.propylon.internal/recordings-found-count"] == "1"
        })
    });
    assert!(audit.text().contains("search=REDACTED") && !audit.text().contains("Y2xpcA"));
}

#[test]
#[ignore = "needs a control plane"]
fn verify_finds_every_change_to_what_is_stored() {
    let stage = Stage::new(json!({}));
    let (pod, mut shell) = stage.shell("cat");
    for (line, stored) in [("first\n", "first\n"), ("second\n", "first\nsecond\n")] {
        shell.say(line);
        stage.until_stored(&pod, stored);
    }
    let reader = stage.reader();
    assert_mentions(&reader.propylon("recordings verify", 0), &["still running"]);
    drop(shell);
    let recording = stage.ended(&pod);
    let name = name_of(&recording);
    let day = format!("day={}-{}-{}", &name[..4], &name[4..6], &name[6..8]);
    let (entry, folder) = (
        stage.archive.join(format!("recordings/{day}/{name}.json")),
        stage.archive.join(format!("segments/{day}/{name}")),
    );
    let segments =
        folder.join(format!("00000001-{:08}.jsonl", recording["status"]["segments"].as_u64().unwrap()));
    until("the segments are joined", || {
        segments.exists() && std::fs::read_dir(&folder).unwrap().count() == 1
    });

    let verify = format!("recordings verify {name}");
    let caught = |path: &Path, change: &dyn Fn(&str) -> String| {
        let stored = std::fs::read_to_string(path).unwrap();
        let changed = change(&stored);
        assert_ne!(changed, stored);
        std::fs::write(path, &changed).unwrap();
        let output = reader.spawn_propylon(&verify).wait();
        assert!(output.code == Some(1) && output.stdout.contains("NOT INTACT"), "{changed}: {output:?}");
        std::fs::write(path, stored).unwrap();
    };
    let first_seal_ends = |text: &str| text.find("}\n").unwrap() + 2;
    caught(&segments, &|text| text.replace("second", "sec0nd"));
    caught(&segments, &|text| text[..first_seal_ends(text)].to_owned());
    caught(&segments, &|text| text[first_seal_ends(text)..].to_owned());
    caught(&segments, &|text| format!("{text}[9.0,\"o\",\"added\"]\n"));
    caught(&segments, &|_| String::new());
    caught(&entry, &|text| text.replace(&stage.user, "somebody-else"));
    caught(&entry, &|text| text.replace("Complete", "Cut"));
    assert_mentions(
        &reader.propylon(&verify, 0),
        &["intact", recording["status"]["sha256"].as_str().unwrap()],
    );

    std::fs::remove_dir_all(&folder).unwrap();
    let verdict = stage.read(&format!("/{name}?format=verification")).ok().json();
    assert!(verdict["isIntact"] == false && verdict["problem"].is_string(), "{verdict}");
}
