//! Metrics, logs and traces.

use crate::support::*;

const TRACE_ID: &str = "616e2d696e636f6d696e672d69642e2e";

fn traceparent() -> String {
    format!("00-{TRACE_ID}-00f067aa0ba902b7-01")
}

#[test]
fn metrics_count_what_happened_and_no_label_comes_from_a_client() {
    let upstream = StandIn::start(Mode::FrontProxy);
    let gateway = upstream.gateway(json!({}));
    let robot = gateway.bearer(&staff_token("robot"));
    (0..3).for_each(|_| drop(robot.get("/api/v1/namespaces/marker/marker").send().ok()));
    gateway.anonymous().request(Method::from_bytes(b"MARKER").unwrap(), "/marker").send().refused(403);

    for (name, labels, expected) in [
        ("requests_total", &[("verb", "list"), ("code", "200"), ("refused", "false")][..], 3.0),
        ("requests_total", &[("verb", "other"), ("code", "403"), ("refused", "true")], 1.0),
        ("request_duration_seconds_count", &[], 4.0),
        ("stage_duration_seconds_count", &[("stage", "authorize")], 4.0),
        ("cache_lookups_total", &[("cache", "tokens"), ("result", "hit")], 2.0),
        ("cache_lookups_total", &[("cache", "tokens"), ("result", "miss")], 1.0),
        ("upstream_healthy", &[], 1.0),
    ] {
        assert_eq!(gateway.metric(&format!("propylon_{name}"), labels), expected, "{name} {labels:?}");
    }
    assert!(gateway.metrics().contains(r#"propylon_mirror_age_seconds{mirror="roles"} 0"#));
    assert!(!gateway.metrics().to_lowercase().contains("marker"));
}

#[test]
fn json_logs_carry_the_request_and_trace_ids_and_the_trace_goes_upstream() {
    let (upstream, port) = (StandIn::start(Mode::Plain), Port::reserve());
    let config = patched(upstream.config(), json!({"serving": {"bindAddress": port.address()}}));
    let mut serve = propylon("serve", &write_config(&config));
    serve.args(["--log-format", "json"]);
    let mut process = Process::spawn(serve);
    let mut line = |message: &str| {
        process.wait_for(message, |process| {
            let log = process.stderr();
            let mut lines = log
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n'))
                .map(|line| serde_json::from_str::<Value>(line).unwrap());
            lines.find(|line| line["message"] == message)
        })
    };
    line("ready");
    let gateway = Endpoint { address: port.address(), is_tls: true };
    gateway.anonymous().get("/public").header("traceparent", &traceparent()).send().ok();
    assert_eq!(upstream.only().values("traceparent"), [traceparent()]);

    let reply = gateway.anonymous().get("/private").header("traceparent", &traceparent()).send();
    let refused = line("refused");
    assert_eq!(
        (refused["id"].as_str(), refused["trace_id"].as_str(), refused["code"].as_u64()),
        (reply.header("audit-id"), Some(TRACE_ID), Some(403))
    );
}

#[test]
#[cfg(feature = "otlp")]
fn a_span_is_exported_and_becomes_the_upstreams_parent() {
    let (upstream, collector) = (StandIn::start(Mode::Plain), StandIn::start(Mode::Plain));
    let gateway = upstream.gateway(json!({"tracing": {"endpoint": collector.endpoint().url()}}));
    let reply = gateway.anonymous().get("/public").header("traceparent", &traceparent()).send().ok();
    let sent = upstream.only().values("traceparent");
    assert!(sent.len() == 1 && sent[0].contains(TRACE_ID) && sent[0] != traceparent(), "{sent:?}");
    // The trace ID's bytes spell this.
    until("the span arrives", || {
        collector.has_received("an-incoming-id..")
            && collector.has_received(reply.header("audit-id").unwrap())
    });
}

#[test]
#[cfg(feature = "otlp")]
fn spans_go_over_tls_only_to_a_collector_that_the_system_trusts() {
    let (upstream, collector) = (StandIn::start(Mode::Plain), StandIn::start(Mode::FrontProxy));
    let tracing = json!({"tracing": {"endpoint": collector.endpoint().url()}});
    let config = write_config(&patched(upstream.config(), tracing));
    let traced_trusting = |authority: &std::path::Path| {
        let mut serve = propylon("serve", &config);
        serve.env("SSL_CERT_FILE", authority).env("OTEL_BSP_SCHEDULE_DELAY", "50");
        let gateway = Gateway::listening_after(0, Process::spawn(serve)).ready();
        gateway.anonymous().get("/public").header("traceparent", &traceparent()).send().ok();
        gateway
    };

    let doubting = traced_trusting(&pki().clients.file);
    until("the refusal is logged", || doubting.log().contains("UnknownIssuer"));
    assert!(!collector.has_received("an-incoming-id.."));

    let _trusting = traced_trusting(&pki().cluster.file);
    until("the span arrives", || collector.has_received("an-incoming-id.."));
}

#[test]
#[cfg(not(feature = "otlp"))]
fn a_binary_without_the_exporter_says_so() {
    let config = patched(
        StandIn::start(Mode::Plain).config(),
        json!({"tracing": {"endpoint": "http://127.0.0.1:4317"}}),
    );
    let output = Process::spawn(propylon("check", &write_config(&config))).wait();
    assert!(output.code == Some(2) && output.stderr.contains("--features otlp"), "{output:?}");
}
