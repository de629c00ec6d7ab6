//! What the gateway records, and what it never does.

use rustix::process::Signal;

use crate::support::*;

const OWN: &str = "audit.propylon.internal";

#[test]
#[ignore = "needs a control plane"]
fn an_event_agrees_with_the_api_servers_own_and_names_the_token() {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    cluster.grant(&user, "", &[rule("impersonate", "", "users")]);
    let (log, patch) = AuditLog::at_level("Metadata", &[]);
    let gateway = cluster.gateway(Mode::FrontProxy, patch);
    let registry = Registry(&cluster.etcd, Encoding::Json);
    let token = registry.token(&user, &registry.user(&user), 0, json!({}));
    let request = gateway.bearer(&token.secret).get(&format!("/api/v1/namespaces/{namespace}/pods?limit=1"));
    let reply = request
        .headers(&[("impersonate-user", &user), ("user-agent", "probe/1"), ("audit-id", "forged")])
        .send()
        .ok();

    let (ours, theirs) = (log.last_event(&reply), cluster.api.audit_event(&reply));
    for field in [
        "kind",
        "apiVersion",
        "level",
        "auditID",
        "stage",
        "requestURI",
        "verb",
        "user",
        "impersonatedUser",
        "userAgent",
        "objectRef",
        "responseStatus",
    ] {
        assert_eq!(ours[field], theirs[field], "{field}");
    }
    assert_eq!(
        ours["annotations"]["authorization.k8s.io/reason"],
        theirs["annotations"]["authorization.k8s.io/reason"]
    );
    assert!(token.key.ends_with(ours["annotations"][format!("{OWN}/credential-id")].as_str().unwrap()));
    assert!(ours["stageTimestamp"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert!(!log.text().contains(&token.secret) && ours["auditID"] != "forged");
}

#[test]
fn refusals_that_the_upstream_never_sees_are_recorded_without_their_credentials() {
    let upstream = StandIn::start(Mode::Plain);
    let (log, patch) = AuditLog::at_level("RequestResponse", &[]);
    let gateway = upstream.gateway(patch);

    let refused = gateway.bearer("MARKER").get("/api/v1/namespaces/a/pods/p?access_token=MARKER").send();
    let event = log.last_event(&refused);
    assert_eq!(
        (&event["responseStatus"]["code"], &event["user"], &event["objectRef"]["name"]),
        (&json!(401), &json!({}), &json!("p"))
    );
    assert_eq!(event["annotations"][format!("{OWN}/cause")], "no authenticator knows this kind of token");

    let stranger = gateway.client(&Credential::user("mallory", &[]));
    let event = log.last_event(&stranger.get("/api/v1/pods").send());
    assert_eq!(
        (&event["user"]["username"], &event["annotations"]["authorization.k8s.io/decision"]),
        (&json!("mallory"), &json!("forbid"))
    );

    let logout = stranger.delete("/apis/oauth.openshift.io/v1/oauthaccesstokens/MARKER").send();
    assert_eq!(log.last_event(&logout)["responseStatus"]["code"], 403);
    assert!(!log.text().contains("MARKER") && !gateway.log().contains("MARKER"));
    upstream.assert_untouched();
}

#[test]
fn bodies_are_recorded_but_never_those_of_secrets_or_tokens() {
    let upstream = StandIn::start(Mode::Plain);
    let (log, patch) = AuditLog::at_level("RequestResponse", &[]);
    let gateway = upstream.gateway(patch);
    let client = gateway.client(&staff_certificate());
    let object = json!({"data": {"key": "value"}});
    let event = log.last_event(&client.post("/api/v1/namespaces/a/configmaps", &object).send().ok());
    assert_eq!((&event["requestObject"], &event["responseObject"]), (&object, &object));
    let large = log.last_event(
        &client.post("/api/v1/namespaces/a/configmaps", &json!(["x".repeat(300_000)])).send().ok(),
    );
    assert_eq!(large["annotations"][format!("{OWN}/request-object-omitted")], "larger than 256 KiB");

    for path in [
        "/api/v1/namespaces/a/secrets",
        "/api/v1/namespaces/a/%73ecrets",
        "/api/v1/namespaces/a/serviceaccounts/s/token",
        "/apis/authentication.k8s.io/v1/tokenreviews",
    ] {
        assert_eq!(
            log.last_event(&client.post(path, &json!({"data": "MARKER"})).send().ok())["level"],
            "Metadata"
        );
    }
    assert!(!log.text().contains("MARKER"));
}

#[test]
fn a_stream_is_recorded_as_it_opens_and_as_a_shutdown_closes_it() {
    let upstream = StandIn::start(Mode::Plain);
    let (log, patch) = AuditLog::at_level("Metadata", &[]);
    let mut gateway = upstream
        .gateway(patched(patch, json!({"serving": {"shutdownDelay": "0s"}, "audit": {"stdout": true}})));
    let client = gateway.client(&staff_certificate());
    let _open = (upstream.watch(&client), upstream.tunnel(&client, "websocket"));
    until("both have started", || log.events("ResponseStarted").len() == 2);
    assert_eq!((log.events("RequestReceived").len(), log.events("ResponseComplete").len()), (2, 0));

    gateway.process.signal(Signal::TERM);
    let stdout = gateway.process.wait().stdout;
    let causes: Vec<_> = log
        .events("ResponseComplete")
        .iter()
        .map(|event| event["annotations"][format!("{OWN}/closed")].clone())
        .collect();
    assert_eq!(causes, ["the gateway is shutting down"; 2]);
    assert_eq!(stdout, log.text());
}

#[test]
fn a_sink_that_is_down_drops_and_counts_or_blocks_as_the_operator_chose() {
    for (when_full, last_status, dropped) in [("Drop", 200, 1.0), ("Block", 503, 0.0)] {
        let (upstream, mut sink) = (StandIn::start(Mode::Plain), StandIn::start(Mode::Plain));
        sink.stop();
        let kubeconfig = Folder::new("sink")
            .write("kubeconfig", sink.endpoint().kubeconfig(&Credential::None).to_string());
        let audit = json!({"policyFile": audit_policy("Metadata", &["RequestReceived"]), "webhook": {"kubeconfig": kubeconfig}, "queueSize": 2, "whenFull": when_full});
        let gateway = upstream.gateway(json!({"audit": audit}));
        let client = gateway.client(&staff_certificate());
        let events = |result| gateway.metric("propylon_audit_events_total", &[("result", result)]);

        assert_eq!(["/first", "/second"].map(|path| client.get(path).status()), [200, 200]);
        until("the queue is full", || gateway.metric("propylon_audit_queued_events", &[]) == 2.0);
        assert_eq!(client.get("/third").status(), last_status);
        until("the loss is counted", || events("dropped") == dropped);
        assert_eq!(upstream.take().len(), if when_full == "Block" { 2 } else { 3 });

        sink.listen();
        until("the queue is delivered", || events("written") == 2.0);
        assert!(
            sink.has_received(r#"{"kind":"EventList""#)
                && sink.has_received("/second")
                && !sink.has_received("/third")
        );
        client.get("/fourth").send().ok();
    }
}
