//! Replicas that share a bucket on a real S3 server.

use super::shell::Shell;
use super::{ARCHIVE_FAILURES, Stage, V5, name_of};
use crate::fleet::ACCESS;
use crate::support::s3::{S3, SECRET_KEY, gateway_with_keys};
use crate::support::shell_streams::STDIN;
use crate::support::verdicts::assert_mentions;
use crate::support::*;

#[test]
#[ignore = "needs a control plane and SeaweedFS"]
fn replicas_show_one_history_and_lose_nothing_while_the_bucket_is_away() {
    let (server, mut config) = (S3::start(), Value::Null);
    let auditing = json!({"audit": {"archive": true, "policyFile": audit_policy("Metadata", &[])}});
    let stage = Stage::with(auditing, |whole| {
        config = patched(whole.clone(), server.patch());
        gateway_with_keys(&config, SECRET_KEY)
    });
    let replica = gateway_with_keys(&config, SECRET_KEY);
    let (far, far_pod) = (replica.client(&stage.credential), stage.pod());

    let (pod, mut shell) = stage.shell("cat");
    shell.say("here\n");
    let mut far_shell = Shell::open(&far, &stage.exec(&far_pod, "cat"), V5, &[]).unwrap();
    far_shell.say("there\n");
    stage.until_stored(&far_pod, "there\n");
    assert_eq!(stage.entry(&far_pod)["status"]["phase"], "Running");
    drop((shell, far_shell));
    let maps = format!("/api/v1/namespaces/{}/configmaps", stage.namespace);
    far.post(&maps, &json!({"metadata": {"name": "written"}})).send().ok();
    let recordings = [stage.ended(&pod), stage.ended(&far_pod)];

    let [here, there] = [&stage.gateway, &replica].map(|gateway| gateway.client(&stage.root));
    let items = |client: &Client, path: &str| {
        client.get(&format!("{ACCESS}/{path}")).send().ok().json()["items"].take()
    };
    until("both list the same recordings", || items(&here, "recordings") == items(&there, "recordings"));
    assert_mentions(&replica.kubectl(&stage.root).propylon("recordings search here", 0), &[&pod, &far_pod]);
    let activities = format!("activities?user={}", stage.user);
    until("both show the same activity, from both", || {
        let shown = items(&here, &activities);
        let has =
            |key: &str, value: &str| shown.as_array().unwrap().iter().any(|item| item["spec"][key] == value);
        has("type", "Write")
            && recordings.iter().all(|recording| has("recording", name_of(recording)))
            && shown == items(&there, &activities)
    });

    let ((pod, mut shell), unopened) = (stage.shell("cat"), stage.exec(&stage.pod(), "cat"));
    shell.say("before\n");
    server.cut(true);
    shell.send(STDIN, "during\n");
    assert_mentions(
        &Shell::refusal(&far, &unopened, V5, &[]).refused_by_gateway(503),
        &["cannot be recorded"],
    );
    assert_eq!(shell.ending().unwrap().0, 1008);
    assert_mentions(&stage.read("").refused(503), &["the archive cannot be read"]);
    far.get(&maps).send().ok();
    assert!(stage.gateway.metric(ARCHIVE_FAILURES, &[("action", "write")]) > 0.0);
    assert_mentions(&stage.gateway.log(), &["cannot write s3://archive/team/a/"]);
    server.cut(false);
    assert!(stage.cast(&stage.ended(&pod)).text("o").starts_with(&shell.output()));
    replica.kubectl(&stage.root).propylon("recordings verify", 0);

    let stranger = gateway_with_keys(&config, "a-wrong-secret");
    Shell::refusal(&stranger.client(&stage.credential), &unopened, V5, &[]).refused_by_gateway(503);
    until("the log has the cause", || stranger.log().contains("SignatureDoesNotMatch"));
    assert!(!stranger.log().contains("a-wrong-secret") && !stage.gateway.log().contains(SECRET_KEY));
}
