//! Real API servers that send GOAWAY, restart and die under load.

use std::collections::HashSet;

use rustix::process::Signal;

use crate::balancing::wait_for_healthy;
use crate::support::*;

fn config_maps(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps")
}

/// The server makes up each name, so a repeated create would show as a second object.
fn create(client: &Client, namespace: &str, number: usize) -> Request {
    client.post(&config_maps(namespace), &json!({"metadata": {"generateName": format!("n{number}-")}}))
}

#[track_caller]
fn assert_each_exists_once(cluster: &Cluster, namespace: &str, count: usize) {
    let list = cluster.admin.get(&config_maps(namespace)).send().ok().json();
    let items = list["items"].as_array().unwrap();
    let numbers: HashSet<_> = items.iter().map(|item| item["metadata"]["generateName"].as_str()).collect();
    assert_eq!((items.len(), numbers.len()), (count, count));
}

#[test]
#[ignore = "needs a control plane"]
fn goaway_fails_no_write_and_repeats_none() {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    let api = cluster.add_api_server(&["--goaway-chance=0.02"]);
    let gateway = cluster.gateway(Mode::FrontProxy, json!({"upstream": {"servers": [api.url()]}}));
    let client = gateway.client(&Credential::user(&user, &[]));
    let (least, mut count) = (size("PROPYLON_TEST_CREATES", 1000), 0);
    let retries = || gateway.metric("propylon_upstream_retries_total", &[("cause", "not_processed")]);
    // Whether a request crosses a GOAWAY is chance, so it goes on until one has.
    while count < least || retries() == 0.0 {
        assert!(count < least + 20_000, "no request met a GOAWAY");
        let batch: Vec<_> =
            (count..count + 25).map(|number| create(&client, &namespace, number).start()).collect();
        count += batch.len();
        batch.into_iter().for_each(|pending| drop(pending.reply().ok()));
    }
    assert_each_exists_once(&cluster, &namespace, count);
    eprintln!("{count} creates, {} sent again", retries());
}

#[test]
#[ignore = "needs a control plane"]
fn a_rolling_restart_fails_no_request_and_a_kill_no_read() {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    let count = size("PROPYLON_TEST_SERVERS", 2);
    let mut servers: Vec<_> = (0..count)
        .map(|_| cluster.add_api_server(&["--shutdown-watch-termination-grace-period=1s"]))
        .collect();
    let urls: Vec<_> = servers.iter().map(|server| server.url()).collect();
    let gateway = cluster.gateway(Mode::FrontProxy, json!({"upstream": {"servers": urls}}));
    wait_for_healthy(&gateway, count);
    let client = gateway.client(&Credential::user(&user, &[]));
    let read = || client.get(&format!("/api/v1/namespaces/{namespace}/services"));

    let mixed =
        |number: usize| if number.is_multiple_of(4) { create(&client, &namespace, number) } else { read() };
    let sent = Load::during(mixed, |load| {
        for server in &mut servers {
            server.process.signal(Signal::TERM);
            server.process.wait();
            server.restart();
            wait_for_healthy(&gateway, count);
            load.settle();
        }
    });
    assert_each_exists_once(&cluster, &namespace, sent.div_ceil(4));

    let reads = Load::during(|_| read(), |_| servers[0].process.kill());
    eprintln!("{sent} requests across {count} restarts, {reads} reads across a kill");

    // The mirrors and the reviews have moved too.
    let binding = cluster.grant("latecomer", &namespace, &[rule("list", "", "pods")]);
    let list = || {
        gateway
            .client(&Credential::user("latecomer", &[]))
            .get(&format!("/api/v1/namespaces/{namespace}/pods"))
            .send()
    };
    until("the grant counts", || list().status == 200);
    cluster.delete(&binding);
    until(
        "the gateway itself refuses",
        || matches!(list(), reply if reply.status == 403 && !reply.is_from_api_server()),
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_mirror_that_is_cut_off_for_too_long_grants_nothing_until_it_is_whole_again() {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    let relay = Relay::to(*cluster.api);
    let patch = json!({"upstream": {"servers": [relay.endpoint.url()], "maxStaleness": "1s"}, "authorization": {"modes": ["RBAC"]}});
    let gateway = cluster.gateway(Mode::FrontProxy, patch);
    let client = gateway.client(&Credential::user(&user, &[]));
    // The gateway answers this itself, so the outage of the upstream cannot mask its decision.
    let question = json!({"spec": {"method": "GET", "target": config_maps(&namespace)}});
    let decision = || {
        client.post("/apis/access.propylon.internal/v1/explanations", &question).send().ok().json()["status"]
            .take()
    };
    until("the mirror grants", || decision()["allowed"] == true);

    relay.silence(true);
    until("readiness names the mirror", || {
        gateway.admin.get("/readyz").send().text().contains("rolebindings has been cut off")
    });
    assert_eq!(decision()["refusal"]["code"], 503);
    assert!(gateway.metric("propylon_mirror_age_seconds", &[]) >= 1.0);

    relay.silence(false);
    until("the mirror grants again", || decision()["allowed"] == true);
}
