//! What a running gateway serves: resources, routes and metrics.

use std::sync::LazyLock;

use regex::Regex;
use rustix::process::Signal;

use super::{Facts, Release, assert_among};
use crate::issuing::desk::Desk;
use crate::sign_in::site::Plan;
use crate::support::*;

const AS_TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";

/// Making the fixtures needs these too, and each takes a gateway to find out.
pub static RESOURCES: LazyLock<Facts> = LazyLock::new(resources);
pub static METRICS: LazyLock<Facts> = LazyLock::new(metrics);

#[test]
#[ignore = "needs a control plane"]
fn every_resource_is_still_served_with_its_verbs_columns_and_selectors() {
    let now = &*RESOURCES;
    Release::all().iter().for_each(|release| assert_among(&release.facts("resources.txt"), now, "gone"));
}

#[test]
#[ignore = "needs a control plane"]
fn every_metric_is_still_there_with_its_type_and_labels() {
    let now = &*METRICS;
    Release::all().iter().for_each(|release| assert_among(&release.facts("metrics.txt"), now, "gone"));
}

#[test]
fn every_route_is_still_answered() {
    let (upstream, port, secret) = (StandIn::start(Mode::FrontProxy), Port::reserve(), "s".repeat(40));
    let admission = json!({
        "plugins": [{"name": "ImagePolicy", "runIn": "Webhook", "requireDigest": true}],
        "webhook": {"bindAddress": port.address(), "secretFile": Folder::new("webhook").write("secret", &secret)},
    });
    let site = Plan::before(&upstream, &["ann"]).with(json!({"console": {}, "admission": admission})).start();
    // With every right, a request that is no longer the gateway's own reaches the upstream.
    let main = site.client(&staff_certificate());
    let webhook = Endpoint { address: port.address(), is_tls: true }.anonymous();
    for route in Release::all().iter().flat_map(|release| release.facts("routes.txt")) {
        let [listener, method, path] = route.split(' ').collect::<Vec<_>>()[..] else { panic!("{route}") };
        let client = match listener {
            "admin" => &site.admin,
            "main" => &main,
            "webhook" => &webhook,
            _ => panic!("{route}"),
        };
        let reply = client.request(method.parse().unwrap(), &path.replace("SECRET", &secret)).send();
        // A route that wants parameters refuses a bare request with 400, 401 or 403.
        assert!(reply.status < 404, "{route}: {reply:?}");
        upstream.assert_untouched();
    }
}

fn resources() -> Facts {
    let cluster = Cluster::shared();
    let site = Plan::on(&cluster, &[]).start();
    let (root, mut facts) = (site.client(&Credential::user("root", &["system:masters"])), Facts::new());
    let items = |list: &Value| list.as_array().unwrap().clone();
    let groups = items(&root.get("/apis").send().ok().json()["groups"]);
    for version in groups.iter().flat_map(|group| items(&group["versions"])) {
        let version = version["groupVersion"].as_str().unwrap();
        let reply = root.get(&format!("/apis/{version}")).send();
        if reply.is_from_api_server() {
            continue;
        }
        for resource in items(&reply.ok().json()["resources"]) {
            let scope = if resource["namespaced"] == true { "namespaced" } else { "cluster-scoped" };
            let [name, kind] = ["name", "kind"].map(|key| resource[key].as_str().unwrap());
            let (path, verbs) = (format!("/apis/{version}/{name}"), items(&resource["verbs"]));
            facts.insert(format!("{path} holds {kind}, {scope}"));
            facts.extend(verbs.iter().map(|verb| format!("{path} takes {}", verb.as_str().unwrap())));
            if !verbs.contains(&json!("list")) {
                continue;
            }
            let table = root.get(&path).header("accept", AS_TABLE).send().ok().json();
            let columns = items(&table["columnDefinitions"]);
            facts.extend(columns.iter().map(|column| format!("{path} shows {}", column["name"])));
            // Only this refusal lists the fields.
            let refusal = root.get(&format!("{path}?fieldSelector=unknown%3D1")).send().refused(400);
            let fields = refusal.split_once("can name only ").unwrap().1.split(", ");
            facts.extend(fields.map(|field| format!("{path} selects by {field}")));
        }
    }
    facts
}

/// A metric has no labels before its first sample, so this provokes each one.
fn metrics() -> Facts {
    let cluster = Cluster::shared();
    let (desk, namespace) = (Desk::new(&cluster), cluster.namespace());
    let user = desk.requester(&["selfclient"]);
    cluster.grant(&user, &namespace, &[rule("create watch", "", "configmaps")]);
    let plan = Plan::new(patched(cluster.config(Mode::FrontProxy), desk.patch(json!({}))), &[&user]);
    let mut site = plan.with(AuditLog::at_level("Metadata", &[]).1).start();
    let (client, maps) =
        (site.bearer(&site.sign_in(&user)), format!("/api/v1/namespaces/{namespace}/configmaps"));
    desk.ask(&client, &user, &[]).issued(&cluster.admin);
    client.post(&maps, &json!({"metadata": {"name": "admitted"}})).send().ok();
    let watch = client.get(&format!("{maps}?watch=1")).start().stream();
    site.root().propylon(&format!("user lock {user}"), 0);
    watch.rest().unwrap();
    site.gateway.process.signal(Signal::HUP);
    for name in
        ["propylon_revoked_streams_total", "propylon_certificate_requests_total", "propylon_reloads_total"]
    {
        until(&format!("{name} counts"), || site.metric(name, &[]) > 0.0);
    }

    let upstream = StandIn::start(Mode::FrontProxy);
    let retrying = upstream.gateway(json!({}));
    let _pending = retrying.client(&staff_certificate()).get("/held").start();
    drop(upstream.held());
    until("propylon_upstream_retries_total counts", || {
        retrying.metric("propylon_upstream_retries_total", &[]) > 0.0
    });

    let (label, mut facts) = (Regex::new(r#"(\w+)="[^"]*""#).unwrap(), Facts::new());
    for line in (site.metrics() + &retrying.metrics()).lines() {
        if let Some(typed) = line.strip_prefix("# TYPE ") {
            facts.insert(typed.replace(' ', " is a "));
        } else if !line.starts_with('#') {
            let name = line.split(['{', ' ']).next().unwrap();
            facts.insert(name.to_owned());
            facts.extend(label.captures_iter(line).map(|label| format!("{name} has {}", &label[1])));
        }
    }
    facts
}
