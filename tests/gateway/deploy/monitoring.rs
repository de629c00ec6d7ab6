//! The shipped alerts and dashboard ask only for series that a gateway has.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::*;
use regex::Regex;

use crate::support::*;

/// Prometheus adds these.
const TARGET_LABELS: [&str; 2] = ["job", "instance"];

/// Each metric's labels, and the values seen of each.
type Series = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

/// The groups of each match; one that took no part is empty.
fn matches(pattern: &str, text: &str) -> Vec<Vec<String>> {
    let group = |group: Option<regex::Match>| group.map_or("", |group| group.as_str()).to_owned();
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| found.iter().skip(1).map(group).collect()).collect()
}

fn series(metrics: &str) -> Series {
    let mut series = Series::new();
    for line in matches(r"(?m)^(\w+)(.*)$", metrics) {
        let labels = series.entry(line[0].clone()).or_default();
        for pair in matches(r#"(\w+)="([^"]*)""#, &line[1]) {
            labels.entry(pair[0].clone()).or_default().insert(pair[1].clone());
        }
    }
    series
}

/// What a query, or the text shown with its result, names in vain.
fn faults(series: &Series, query: &str, text: &str) -> Vec<String> {
    let (mut faults, mut known) = (Vec::new(), BTreeSet::from(TARGET_LABELS));
    let bare = Regex::new(r#""[^"]*"|\b(by|on) \([^)]*\)|\{[^}]*\}|\[[^\]]*\]|\w+\("#).unwrap();
    for name in matches(r"\b([a-z]+_\w+)", &bare.replace_all(query, " ")) {
        if !series.contains_key(&name[0]) {
            faults.push(format!("no metric {}", name[0]));
        }
    }
    for selector in matches(r"(\w+)(\{[^}]*\})?", query) {
        let Some(labels) = series.get(&selector[0]) else { continue };
        known.extend(labels.keys().map(String::as_str));
        for matcher in matches(r#"(\w+)\s*(=~|!~|!=|=)\s*"([^"]*)""#, &selector[1]) {
            let (label, operator, value) = (&matcher[0], &matcher[1], &matcher[2]);
            let pattern = if operator.ends_with('~') { value.clone() } else { regex::escape(value) };
            let pattern = Regex::new(&format!("^(?:{pattern})$")).unwrap();
            // A dashboard's variable stands for any value.
            let fits = |seen: &String| value.starts_with('$') || pattern.is_match(seen);
            let is_seen = labels.get(label).is_some_and(|seen| seen.iter().any(fits));
            if !is_seen && !TARGET_LABELS.contains(&label.as_str()) {
                faults.push(format!("no {} with {label}{operator}{value}", selector[0]));
            }
        }
    }
    let grouped = matches(r"\b(?:by|on|without|ignoring)\s*\(([^)]*)\)", query).concat().join(",");
    let text = text.replace("{{ end }}", "");
    let shown = matches(r"\{\{\s*(?:with )?(?:\$labels\.)?(\w+)\s*\}\}", &text).concat();
    for label in matches(r"(\w+)", &grouped).concat().iter().chain(&shown) {
        if !known.contains(label.as_str()) {
            faults.push(format!("no label {label}"));
        }
    }
    faults
}

/// Each query, with the text that shows its labels.
fn shipped_queries() -> Vec<(String, String)> {
    let read = |file| std::fs::read_to_string(repository("deploy/monitoring").join(file)).unwrap();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let alerts: Value = serde_saphyr::from_str(&read("alerts.yaml")).unwrap();
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    let mut queries = Vec::new();
    for (parents, children, query, text) in [
        (&alerts["groups"], "rules", "expr", "annotations"),
        (&dashboard["panels"], "targets", "expr", "legendFormat"),
        (&json!([dashboard["templating"]]), "list", "query", "label"),
    ] {
        let items: Vec<_> = list(parents).iter().flat_map(|parent| list(&parent[children])).collect();
        assert!(!items.is_empty(), "no {children}");
        queries.extend(
            items.iter().map(|item| (item[query].as_str().unwrap().to_owned(), item[text].to_string())),
        );
    }
    queries
}

/// A series exists only once its event has happened.
fn metrics_of_an_eventful_gateway() -> String {
    let (mut upstream, files) = (StandIn::start(Mode::FrontProxy), Folder::new("monitoring"));
    let passwords = format!("carol:{}\n", bcrypt::hash("right", 5).unwrap());
    let limited = json!({"match": {"users": ["limited"]}, "rate": {"perSecond": 0.001, "burst": 1}});
    let denied = files.write("denied.txt", "");
    let (_, audit) = AuditLog::at_level("Metadata", &[]);
    let home = upstream.config();
    let prod = json!({
        "name": "prod",
        "upstream": home["upstream"],
        "authentication": home["authentication"],
        "authorization": home["authorization"],
    });
    let gateway = upstream.gateway(patched(
        audit,
        json!({
            "clusters": [prod],
            "serving": {"publicURL": "https://127.0.0.1:8443"},
            "store": {"embedded": {"path": files.join("store")}},
            "authentication": {"x509": {"denyListFile": denied}},
            "oauth": {"identityProviders": [
                {"name": "staff", "htpasswd": {"file": files.write("htpasswd", passwords)}},
            ]},
            "admission": {"plugins": [{"name": "UserAgent", "deniedClients": [{"regex": "^old/"}]}]},
            "flowControl": {"rules": [limited]},
            // No folder can be made below a file.
            "archive": {"folder": denied.join("archive")},
            "recording": {},
            "streams": {"resumeTimeout": "1s"},
        }),
    ));
    let counted = |name: &str, labels: &[(&str, &str)]| until(name, || gateway.metric(name, labels) > 0.0);

    let robot = gateway.bearer(&staff_token("robot"));
    robot.post("/api/v1/namespaces/staff/configmaps", &json!({"metadata": {"name": "a"}})).send().ok();

    until("prod is ready", || gateway.metric("propylon_cluster_ready", &[("cluster", "prod")]) > 0.0);
    let retried = robot.get("/clusters/prod/held").start();
    drop(upstream.held());
    upstream.held().reply(500, &[], "");
    assert_eq!(retried.reply().status, 500);

    let limited = gateway.client(&Credential::user("limited", &[]));
    until("it is throttled", || limited.get("/public").status() == 429);

    let sign_in = gateway
        .anonymous()
        .get("/oauth/authorize?client_id=openshift-challenging-client&response_type=code")
        .header("x-csrf-token", "1")
        .header("authorization", &format!("Basic {}", BASE64_STANDARD.encode("carol:wrong")));
    assert_eq!(sign_in.status(), 401);

    let leaf = pki().clients.issue(Subject::user("alice", &["staff"]));
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &leaf.chain[0]);
    let _watch = upstream.watch(&gateway.client(&Credential::Certificate(leaf)));
    files.write("denied.txt", digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    counted("propylon_revoked_streams_total", &[]);

    files.write("denied.txt", "not a fingerprint");
    counted("propylon_reloads_total", &[("result", "failure")]);

    let mut shell = gateway.client(&staff_certificate()).socket();
    shell.send_head(
        "POST /api/v1/namespaces/staff/pods/a/exec?command=sh&stdout=true",
        &["Connection: Upgrade", "Upgrade: SPDY/3.1", "X-Stream-Protocol-Version: v4.channel.k8s.io"],
    );
    assert_eq!(shell.read_reply().status, 503);

    let _stranded = upstream.watch(&robot);
    upstream.stop();
    counted("propylon_watch_resumptions_total", &[("result", "timed_out")]);
    gateway.metrics()
}

#[test]
fn alerts_and_dashboard_use_only_metrics_and_labels_that_exist() {
    let series = series(&metrics_of_an_eventful_gateway());
    for (query, text) in shipped_queries() {
        assert_eq!(faults(&series, &query, &text), [""; 0], "{query}");
        // Outside a fleet the label is absent, and only the variable's `.*` matches that.
        for matcher in matches(r#"\bcluster\s*([=!~]+"[^"]*")"#, &query).concat() {
            assert!(matcher.starts_with("=~\"$cluster"), "{query}");
        }
        // An alert that pooled the clusters would let the healthy ones hide a dead one.
        let mut metrics = matches(r"(propylon_\w+)", &query).concat().into_iter();
        if text.contains("summary") && metrics.any(|metric| series[&metric].contains_key("cluster")) {
            let groupings = matches(r"\b(?:by|on) \(([^)]*)\)", &query).concat();
            assert!(groupings.iter().all(|labels| labels.contains("cluster")), "{query}");
            assert!(text.contains("$labels.cluster"), "{text}");
        }
    }

    for (query, text, fault) in [
        ("rate(propylon_requests[5m])", "", "no metric propylon_requests"),
        ("rate(proplyon_requests_total[5m])", "", "no metric proplyon_requests_total"),
        (r#"propylon_requests_total{status="200"}"#, "", "no propylon_requests_total with status=200"),
        (r#"propylon_reloads_total{result="failed"}"#, "", "no propylon_reloads_total with result=failed"),
        (r#"propylon_requests_total{code=~"5xx"}"#, "", "no propylon_requests_total with code=~5xx"),
        ("sum by (job, user) (propylon_requests_total)", "", "no label user"),
        ("propylon_upstream_healthy", "{{ $labels.host }}", "no label host"),
        ("propylon_upstream_healthy", "{{host}}", "no label host"),
        ("propylon_store_alarms", "{{ with $labels.cluster }}{{ . }}{{ end }}", "no label cluster"),
        (r#"propylon_store_alarms{cluster=~"$c"}"#, "", "no propylon_store_alarms with cluster=~$c"),
    ] {
        assert_eq!(faults(&series, query, text), [fault]);
    }
}
