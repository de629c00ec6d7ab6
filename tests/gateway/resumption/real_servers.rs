//! Real clients, while real API servers die, time out or are cut off.

use rustix::process::Signal;

use super::resumptions;
use crate::balancing::wait_for_healthy;
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn kubectl_sees_every_event_once_though_its_api_server_is_killed() {
    let cluster = Cluster::shared();
    let (mut doomed, relay) = (cluster.add_api_server(&[]), Relay::to(*cluster.api));
    let namespace = cluster.namespace();
    // The survivor is out of reach until the watch has begun on the other.
    relay.cut(true);
    let servers = [doomed.url(), relay.endpoint.url()];
    let gateway = cluster.gateway(Mode::FrontProxy, json!({"upstream": {"servers": servers}}));
    let mut names = vec!["NAME".to_owned()];
    let mut create = |count: usize| {
        for _ in 0..count {
            let name = unique("map");
            cluster.config_map(&namespace, &name);
            names.push(name);
        }
        names.last().unwrap().clone()
    };
    let listed = create(1);
    let kubectl = gateway.kubectl(&Credential::user("root", &["system:masters"]));
    let mut watch = kubectl.spawn(&format!("-n {namespace} get configmaps --watch"));
    watch.wait_for_stdout(&listed);
    watch.wait_for_stdout(&create(1));
    relay.cut(false);
    wait_for_healthy(&gateway, 2);

    create(5);
    doomed.process.kill();
    watch.wait_for_stdout(&create(5));
    let printed = watch.stdout();
    assert_eq!(printed.lines().filter_map(|line| line.split(' ').next()).collect::<Vec<_>>(), names);
    assert_eq!((watch.status(), resumptions(&gateway, "resumed")), (None, 1.0));
}

#[test]
#[ignore = "needs a control plane"]
fn an_endless_watch_outlasts_the_servers_time_outs_and_a_plain_one_ends() {
    let cluster = Cluster::shared();
    let api = cluster.add_api_server(&["--min-request-timeout=1", "--feature-gates=WatchList=true"]);
    let gateway = cluster.gateway(Mode::FrontProxy, json!({"upstream": {"servers": [api.url()]}}));
    let (namespace, root) = (cluster.namespace(), Credential::user("root", &["system:masters"]));
    let (client, maps) = (gateway.client(&root), format!("/api/v1/namespaces/{namespace}/configmaps"));
    until("the watch cache is ready", || client.get(&format!("{maps}?watch=1")).start().head() == 200);
    let first = cluster.create(&maps, &json!({"metadata": {"name": "first"}}));
    let target =
        format!("{maps}?watch=1&resourceVersion={}", first["metadata"]["resourceVersion"].as_str().unwrap());

    // With that gate and etcd 3.4, the server refuses initial events to a watch that asks for bookmarks.
    let mut listing = client.get(&format!("{maps}?watch=1&resourceVersion=0")).start().stream();
    let event: Value = serde_json::from_str(&listing.line()).unwrap();
    assert_eq!([&event["type"], &event["object"]["metadata"]["name"]], ["ADDED", "first"]);

    cluster.config_map(&namespace, "before");
    let mut script = client.get(&format!("{target}&endless=true")).start().stream();
    let mut socket = client.websocket(&format!("{target}&endless=true"), &[]).unwrap();
    let plain = [target.clone(), format!("{target}&timeoutSeconds=3")].map(|it| client.get(&it).start());
    let plain_socket = client.websocket(&target, &[]).unwrap();
    let mut assert_both_see = |name: &str| {
        let event: Value = serde_json::from_str(&script.line()).unwrap();
        assert_eq!(event["object"]["metadata"]["name"], name);
        assert_eq!(socket.event(), format!("ADDED {name}"));
    };
    assert_both_see("before");
    // The server ends a watch within 2 s unless it has a deadline. The bookmarks before that are hidden.
    for pending in plain {
        assert_eq!(pending.reply().ok().json()["object"]["metadata"]["name"], "before");
    }
    assert_eq!(plain_socket.ending().1, 1000);
    until("both have been resumed", || resumptions(&gateway, "resumed") >= 2.0);
    cluster.config_map(&namespace, "after");
    assert_both_see("after");
}

#[test]
#[ignore = "needs a control plane"]
fn the_controller_manager_lists_nothing_again_after_an_outage_or_the_gateways_restart() {
    const INFORMERS: [&str; 5] = ["deployments", "replicasets", "pods", "namespaces", "serviceaccounts"];
    // Its controllers would act on other tests' objects in the shared cluster.
    let cluster = Cluster::start(&[]);
    let (relay, port) = (Relay::to(*cluster.api), Port::reserve());
    let (log, audited) = AuditLog::at_level("Metadata", &["RequestReceived"]);
    let patch = json!({
        "upstream": {"servers": [relay.endpoint.url()]},
        "serving": {"bindAddress": port.address(), "shutdownDelay": "0s"},
        "streams": {"resumeTimeout": "1s"},
    });
    let mut gateway = cluster.gateway(Mode::FrontProxy, patched(audited, patch));
    let kubeconfig = gateway.kubeconfig(&Credential::user("controllers", &["system:masters"]));
    let mut manager = command("kube-controller-manager");
    manager
        .args(["--leader-elect=false", "--secure-port=0"])
        .arg("--controllers=deployment-controller,replicaset-controller,serviceaccount-controller")
        .arg("--kubeconfig")
        .arg(Folder::new("controllers").write("kubeconfig", kubeconfig.to_string()));
    let mut manager = Process::spawn(manager);

    let counts = |verb: &str, stage: &str, code: u16| {
        let mut events = log.events(stage);
        events.retain(|event| event["verb"] == verb && event["responseStatus"]["code"] == code);
        INFORMERS.map(|name| events.iter().filter(|event| event["objectRef"]["resource"] == name).count())
    };
    let mut until_each_has = |times: usize, stage: &str, code: u16| {
        manager.wait_for(&format!("each informer's watches have had {code} {times} times"), |_| {
            counts("watch", stage, code).iter().all(|count| *count >= times).then_some(())
        });
        assert_eq!(counts("list", "ResponseComplete", 200), [1; 5], "lists of {INFORMERS:?}");
    };
    until_each_has(1, "ResponseStarted", 200);

    // The outage outlasts the gateway's wait, so the informers get the event and then the refusal.
    relay.cut(true);
    until_each_has(1, "ResponseComplete", 429);
    relay.cut(false);
    until_each_has(2, "ResponseStarted", 200);

    gateway.process.signal(Signal::TERM);
    assert_eq!(gateway.process.wait().code, Some(0));
    let _gateway = gateway.restarted();
    until_each_has(3, "ResponseStarted", 200);
}
