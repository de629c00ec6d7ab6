//! Whose shells are recorded, in whose name, and what is refused because it could not be.

use super::shell::Shell;
use super::{Stage, TRANSPORTS, V5, assert_fields, name_of};
use crate::fleet::ACCESS;
use crate::sign_in::site::Plan;
use crate::support::verdicts::assert_mentions;
use crate::support::*;

const NODE_PROXY: &str = "/api/v1/nodes/node/proxy";

#[test]
#[ignore = "needs a control plane"]
fn what_cannot_be_read_is_refused_and_what_has_no_content_gets_an_entry() {
    let stage = Stage::new(json!({"recording": {"match": {"users": ["user-*"]}}}));
    let (client, pod, namespace) = (stage.client(), stage.pod(), &stage.namespace);
    let exec = stage.exec(&pod, "cat");
    let spdy = client.speaking(Version::HTTP_11).request(Method::POST, &exec).headers(&UPGRADE_TO_SPDY);
    for reply in [
        Shell::refusal(&client, &exec, "v9.channel.k8s.io", &[]),
        spdy.header("x-stream-protocol-version", "v9.channel.k8s.io").send(),
    ] {
        assert_mentions(&reply.refused_by_gateway(400), &["cannot be recorded"]);
    }
    client.request(Method::POST, &exec).send().refused_by_gateway(400);
    assert!(stage.entries(&pod).is_empty());
    assert_eq!(Shell::refusal(&client, &stage.exec("missing", "cat"), V5, &[]).status, 404);
    until("a shell that never started has no entry", || stage.entries("missing").is_empty());

    // An unknown protocol beside a known one is no obstacle.
    Shell::open(&client, &exec, "v9.channel.k8s.io, v4.channel.k8s.io", &[]).unwrap().say("mixed");
    assert_eq!(stage.cast(&stage.ended(&pod)).text("o"), "mixed");

    // The API server does not proxy to a loopback address, so its own answer shows what the gateway let by.
    let other = unique("other");
    stage.cluster.grant(&other, namespace, &[rule("*", "", "*")]);
    for user in [&stage.user, &other] {
        stage.cluster.grant(user, "", &[rule("get create", "", "nodes/proxy")]);
    }
    let (unmatched, container) =
        (stage.gateway.client(&Credential::user(&other, &[])), format!("{namespace}/{pod}/main"));
    let by_node = |client: &Client| {
        let posted = ["run", "exec", "attach", "portForward", "cri/exec"]
            .map(|route| client.request(Method::POST, &format!("{NODE_PROXY}/{route}/{container}")).send());
        let upgraded = Shell::refusal(client, &format!("{NODE_PROXY}/exec/{container}?command=cat"), V5, &[]);
        posted.into_iter().chain([upgraded]).collect::<Vec<_>>()
    };
    until("the gateway knows of the grants", || {
        [&client, &unmatched]
            .iter()
            .all(|client| client.get(&format!("{NODE_PROXY}/metrics")).send().is_from_api_server())
    });
    for reply in by_node(&client) {
        assert_mentions(&reply.refused_by_gateway(403), &["cannot be recorded"]);
    }
    for reply in by_node(&unmatched) {
        assert!(reply.is_from_api_server(), "{reply:?}");
    }
    let pod = stage.pod();
    let target = stage.path(&pod, "exec?stdin=true&stdout=true&tty=true&command=cat");
    let mut shell = Shell::open(&unmatched, &target, V5, &[]).unwrap();
    shell.say("unseen");
    assert!(shell.output() == "unseen" && stage.entries(&pod).is_empty());

    // Acting as someone who is not matched does not get a matched user out of it, nor the other way round.
    stage.cluster.grant(&stage.user, "", &[rule("impersonate", "", "users")]);
    stage.cluster.grant(&other, "", &[rule("impersonate", "", "users")]);
    for (caller, user, target) in [(&client, &stage.user, &other), (&unmatched, &other, &stage.user)] {
        let (pod, line) = (stage.pod(), format!("impersonate-user: {target}"));
        let opened = eventually("the gateway knows of the grant", || {
            Shell::open(caller, &stage.exec(&pod, "cat"), V5, &[&line]).ok()
        });
        drop(opened);
        assert_fields(&stage.ended(&pod)["spec"], json!({"user": user, "actingAs": target}));
    }

    for transport in TRANSPORTS {
        let (kubectl, pod) = (stage.kubectl(transport), stage.pod());
        let mut forward =
            kubectl.spawn(&format!("-n {namespace} port-forward --address 127.0.0.1 {pod} :80"));
        forward.wait_for_stdout(" -> 80");
        let entry = stage.entry(&pod);
        assert_fields(&entry["spec"], json!({"type": "PortForward", "user": stage.user}));
        stage.read(&format!("/{}?format=asciicast", name_of(&entry))).refused(400);
    }
    let pod = stage.pod();
    let debug = format!("-n {namespace} debug {pod} --profile=general --image=busybox -c probe -- sleep 60");
    stage.kubectl(Transport::WebSocket).ok(&debug);
    let expected =
        json!({"type": "Debug", "container": "probe", "image": "busybox", "command": ["sleep", "60"]});
    assert_fields(&stage.entry(&pod)["spec"], expected);
}

#[test]
#[ignore = "needs a control plane"]
fn a_recording_names_the_access_request_and_an_agent_gets_no_shell() {
    let cluster = Cluster::shared();
    let [ann, bob, group] = ["ann", "bob", "admins"].map(unique);
    let offer =
        json!({"name": "admin", "group": group, "eligible": {"users": [ann]}, "approvers": {"users": [bob]}});
    let plan = Plan::on(&cluster, &[&ann, &bob]).with(json!({"accessRequests": {"offers": [offer]}}));
    let mut tokens = Vec::new();
    let stage = Stage::with(plan.config.clone(), |config| {
        let site = plan.with(config.clone()).start();
        tokens = vec![site.sign_in(&ann), site.sign_in(&bob)];
        site.gateway
    });
    let role = cluster.cluster_role(&[rule("*", "", "*")]);
    cluster.kubectl().ok(&format!(
        "-n {} create rolebinding admins --clusterrole {role} --group {group}",
        stage.namespace
    ));
    let create = |token: &str, resource: &str, spec: Value| {
        stage
            .gateway
            .bearer(token)
            .post(&format!("{ACCESS}/{resource}"), &json!({"spec": spec}))
            .send()
            .ok()
            .json()
    };
    let request =
        create(&tokens[0], "accessrequests", json!({"offer": "admin", "for": "30m", "reason": "incident"}));
    create(&tokens[1], "accessanswers", json!({"request": name_of(&request), "answer": "Approve"}));

    let (pod, anonymous) = (stage.pod(), stage.gateway.anonymous());
    let open = |token: &str| {
        Shell::open(&anonymous, &stage.exec(&pod, "cat"), V5, &[&format!("authorization: Bearer {token}")])
    };
    eventually("the access is in force", || open(&tokens[0]).ok()).say("on call");
    let spec = stage.ended(&pod)["spec"].take();
    assert_fields(&spec, json!({"user": ann, "accessRequests": [name_of(&request)]}));
    assert!(spec["source"].as_str().unwrap().starts_with("127.0.0.1"), "{spec}");

    let minted = create(&tokens[0], "tokenrequests", json!({"agent": "helper"}));
    open(minted["status"]["token"].as_str().unwrap()).err().unwrap().refused_by_gateway(403);
    until("only the shell that started has an entry", || stage.entries(&pod).len() == 1);
}

#[test]
fn a_wrong_setting_is_named_by_check() {
    let upstream = StandIn::start(Mode::FrontProxy);
    let file = Folder::new("files").write("file", "");
    let check = |patch: &Value| {
        let config = write_config(&patched(upstream.config(), patch.clone()));
        let output = Process::spawn(s3::with_keys(propylon("check", &config), s3::SECRET_KEY)).wait();
        assert!(!config.with_file_name("archive").exists());
        output
    };
    let bucket = |fields: Value| json!({"archive": {"s3": patched(json!({"bucket": "a", "endpoint": "http://127.0.0.1:1"}), fields)}});
    for (complaint, patch) in [
        ("did you mean `onFailure`", json!({"recording": {"onFailur": "Refuse"}})),
        ("recording.onFailure", json!({"recording": {"onFailure": "Ignore"}})),
        ("recording.maxSizeMiB", json!({"recording": {"maxSizeMiB": 0}})),
        ("did you mean `users`", json!({"recording": {"match": {"user": ["ann"]}}})),
        ("archive.retention", json!({"archive": {"retention": "a while"}})),
        ("archive.folder", json!({"archive": {"folder": file}})),
        ("not both", patched(bucket(json!({})), json!({"archive": {"folder": "here"}}))),
        ("archive.s3.bucket", bucket(json!({"bucket": "s3://a/b"}))),
        ("archive.s3.endpoint", bucket(json!({"endpoint": "127.0.0.1:1"}))),
        ("archive.s3.endpoint", bucket(json!({"endpoint": "http://ann:hunter2@127.0.0.1:1"}))),
        ("streams.resumeTimeout", json!({"streams": {"resumeTimeout": 30}})),
    ] {
        let output = check(&patch);
        assert_eq!(output.code, Some(2), "{patch}: {output:?}");
        assert!(
            output.stderr.contains(complaint) && !output.stderr.contains("hunter2"),
            "{patch}: {output:?}"
        );
    }
    let every_key = json!({
        "archive": {"retention": "720h"},
        "recording": {"match": {"namespaces": ["prod-*"]}, "onFailure": "Continue", "input": true, "maxSizeMiB": 5},
        "audit": {"archive": true, "policyFile": audit_policy("Metadata", &[])},
        "streams": {"resumeWatches": false, "resumeTimeout": "10s"},
    });
    for patch in [json!({"recording": {}}), patched(every_key, bucket(json!({"prefix": "b", "region": "c"})))]
    {
        let output = check(&patch);
        assert_eq!(output.code, Some(0), "{patch}: {output:?}");
    }
}
