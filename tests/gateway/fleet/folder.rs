//! Clusters come and go with their files, and no entry's fault touches another cluster.

use rustix::process::Signal;

use super::{ACCESS, entry_from, until_ready};
use crate::support::*;

/// Opens a watch at a cluster, and gives the upstream's end and the client's.
#[track_caller]
fn watch(client: &Client, cluster: &str, upstream: &StandIn) -> (Feed, Pieces) {
    let pending = client.get(&format!("/clusters/{cluster}/api/v1/held?watch=1")).start();
    let feed = upstream.held().stream();
    (feed, pending.stream())
}

#[track_caller]
fn assert_flows((feed, pieces): &mut (Feed, Pieces)) {
    feed.send("{}\n");
    pieces.expect("{}\n");
}

#[track_caller]
fn assert_ends((feed, pieces): (Feed, Pieces)) {
    drop(pieces.rest());
    until("the upstream's end is closed", || feed.is_abandoned());
}

/// Counts the lists of RBAC objects since the last call.
fn lists(upstream: &StandIn) -> usize {
    let calls = upstream.take_own_calls();
    calls
        .iter()
        .filter(|call| call.target.starts_with("/apis/rbac.") && call.target.contains("limit="))
        .count()
}

#[test]
fn files_add_change_and_remove_clusters_while_the_others_notice_nothing() {
    let [home, listed, filed, added, marker] = [(); 5].map(|()| StandIn::start(Mode::FrontProxy));
    let folder = Folder::new("clusters");
    folder.write("filed.json", entry_from("filed", &filed.config()).to_string());
    let mut gateway = home
        .gateway(json!({"clusters": [entry_from("listed", &listed.config())], "clusterFolder": folder.0}));
    let alice = gateway.client(&staff_certificate());
    let others = [("home", &home), ("listed", &listed), ("filed", &filed)];
    let mut steady = others.map(|(name, upstream)| {
        until_ready(&gateway, name);
        assert!(lists(upstream) > 0);
        watch(&alice, name, upstream)
    });
    let status = |cluster: &str| alice.get(&format!("/clusters/{cluster}/x")).status();
    let until_served = |cluster: &str| until(&format!("{cluster} is served"), || status(cluster) == 200);
    let is_broken =
        |gateway: &Gateway| gateway.metric("propylon_cluster_entry_broken", &[("cluster", "new")]) > 0.0;

    let entry = patched(entry_from("new", &added.config()), json!({"serverNames": ["new.test"]}));
    let named = |name: &str| patched(entry.clone(), json!({"name": name})).to_string();
    assert_eq!(status("new"), 401);
    folder.write(".hidden.yaml", named("hidden"));
    folder.write("new.yaml.bak", named("backup"));
    let file = folder.write("new.yaml", named("new"));
    until_served("new");
    assert_eq!(["hidden", "backup"].map(status), [401, 401]);
    let mut open = watch(&alice, "new", &added);

    // A broken file leaves its cluster as it was, also across a reload.
    folder.write("new.yaml", "name: [");
    until("the fault is noticed", || is_broken(&gateway));
    let log = gateway.log();
    assert!(log.lines().any(|line| line.contains("cannot be used") && line.contains("new.yaml")), "{log}");
    assert_eq!(status("new"), 200);
    gateway.process.signal(Signal::HUP);
    until("it has reloaded", || gateway.log().contains("reloaded the configuration"));
    assert_eq!(status("new"), 200);
    assert_flows(&mut open);
    folder.write("new.yaml", named("new"));
    until("it is mended", || !is_broken(&gateway));
    assert_flows(&mut open);

    // The file's name means nothing. The marker shows when the folder has been read again.
    std::fs::rename(file, folder.join("moved.yml")).unwrap();
    folder.write("marker.yaml", entry_from("marker", &marker.config()).to_string());
    until_served("marker");
    assert_eq!(status("new"), 200);
    assert_flows(&mut open);

    // Under another name it is another cluster.
    let file = folder.write("moved.yml", named("renamed"));
    until_served("renamed");
    assert_eq!(status("new"), 401);
    assert_ends(open);

    // So it is with other servers, whose policy must not judge what is open at the old ones.
    let open = watch(&alice, "marker", &marker);
    folder.write("marker.yaml", entry_from("marker", &added.config()).to_string());
    assert_ends(open);

    for (location, code, given) in [
        ("/x/", 307, Some("/clusters/renamed/x/")),
        ("/../../api", 502, None),
        ("https://elsewhere.invalid/", 502, None),
    ] {
        let pending = alice.get("/clusters/renamed/held").start();
        added.held().reply(307, &[("location", location)], "");
        let reply = pending.reply();
        assert_eq!((reply.status, reply.header("location")), (code, given));
    }

    let open = watch(&alice, "renamed", &added);
    alice.get("/x").authority("new.test").send().ok();
    std::fs::remove_file(file).unwrap();
    assert_ends(open);
    until("it is gone", || status("renamed") == 401);
    // Its server name must not start to lead home.
    alice.get("/x").authority("new.test").send().refused(401);
    gateway.process.signal(Signal::HUP);
    until("it has reloaded", || gateway.log().matches("reloaded the configuration").count() == 2);
    alice.get("/x").authority("new.test").send().refused(401);
    assert!(gateway.log().contains("no longer serving a cluster"));

    steady.iter_mut().for_each(assert_flows);
    for (name, upstream) in others {
        assert_eq!((lists(upstream), upstream.take().len()), (0, 1), "{name}");
    }
}

#[test]
fn a_dead_or_misconfigured_cluster_leaves_start_up_and_readiness_alone() {
    let [mut home, good, mut dead, refusing] = [(); 4].map(|()| StandIn::start(Mode::FrontProxy));
    dead.stop();
    refusing.refuse_own_calls(true);
    let folder = Folder::new("clusters");
    for (name, upstream) in [("good", &good), ("dead", &dead), ("refusing", &refusing)] {
        folder.write(&format!("{name}.yaml"), entry_from(name, &upstream.config()).to_string());
    }
    // Its kubeconfig is looked for beside it, and is not there yet.
    let early =
        patched(entry_from("early", &good.config()), json!({"upstream": {"kubeconfig": "early.conf"}}));
    folder.write("early.yaml", early.to_string());
    folder.write("garbage.yaml", "name: [");
    folder.write("usurper.yaml", entry_from("home", &good.config()).to_string());
    let mut gateway = home.gateway(json!({"clusterFolder": folder.0}));

    let root = gateway.client(&Credential::user("root", &["system:masters"]));
    let until_health = |cluster: &str, health: &str| {
        until(&format!("{cluster} is {health}"), || {
            gateway.admin.get("/readyz").send().ok();
            root.get(&format!("{ACCESS}/clusters/{cluster}")).send().ok().json()["status"]["health"] == health
        });
    };
    for (cluster, health) in
        [("home", "Up"), ("good", "Up"), ("dead", "Down"), ("refusing", "Down"), ("early", "Invalid")]
    {
        until_health(cluster, health);
        let is_served = root.get(&format!("/clusters/{cluster}/x")).status() == 200;
        let is_ready = gateway.metric("propylon_cluster_ready", &[("cluster", cluster)]) > 0.0;
        assert_eq!([is_served, is_ready], [health == "Up"; 2], "{cluster}");
    }
    assert_eq!([&home, &good, &refusing].map(|upstream| upstream.take().len()), [1, 1, 0]);

    // Each recovers with no signal.
    dead.listen();
    refusing.refuse_own_calls(false);
    folder.write("early.conf", good.endpoint().kubeconfig(&Credential::Token("own".to_owned())).to_string());
    for cluster in ["dead", "refusing", "early"] {
        until_health(cluster, "Up");
        root.get(&format!("/clusters/{cluster}/x")).send().ok();
    }
    let garbage = folder.join("garbage.yaml").display().to_string();
    assert_eq!(gateway.metric("propylon_cluster_entry_broken", &[("cluster", &garbage)]), 1.0);

    home.stop();
    until_health("home", "Down");
    root.get("/clusters/good/x").send().ok();

    // A kubeconfig that breaks leaves its cluster as it was, also across a reload.
    folder.write("early.conf", "clusters: [");
    until("it is noticed", || gateway.metric("propylon_cluster_entry_broken", &[("cluster", "early")]) > 0.0);
    gateway.process.signal(Signal::HUP);
    until("it has reloaded", || gateway.log().contains("reloaded the configuration"));
    root.get("/clusters/early/x").send().ok();
}

#[test]
fn check_names_both_places_of_a_repeated_name_and_the_place_of_a_bad_one() {
    let upstream = StandIn::start(Mode::FrontProxy);
    let entry = |name: &str, hosts: &[&str]| {
        patched(entry_from(name, &upstream.config()), json!({"serverNames": hosts}))
    };
    let run = |subcommand: &str, listed: &[Value], filed: &[Value]| {
        let folder = Folder::new("clusters");
        for (index, entry) in filed.iter().enumerate() {
            folder.write(&format!("file-{index}.yaml"), entry.to_string());
        }
        let config = patched(upstream.config(), json!({"clusters": listed, "clusterFolder": folder.0}));
        Process::spawn(propylon(subcommand, &write_config(&config))).wait()
    };
    let (a, b) = (entry("a", &["a.test"]), entry("b", &["b.test"]));
    let output = run("check", std::slice::from_ref(&a), std::slice::from_ref(&b));
    assert_eq!(output.code, Some(0), "{output:?}");

    for (listed, filed, words) in [
        (vec![a.clone(), entry("a", &[])], vec![], ["clusters[1].name", "clusters[0]"]),
        (vec![entry("home", &[])], vec![], ["clusters[0].name", "upstream.name"]),
        (vec![a.clone(), entry("b", &["A.test"])], vec![], ["clusters[1].serverNames[0]", "clusters[0]"]),
        (vec![a.clone()], vec![entry("a", &[])], ["file-0.yaml", "clusters[0]"]),
        (vec![], vec![b.clone(), entry("b", &[])], ["file-0.yaml", "file-1.yaml"]),
        (vec![], vec![b, entry("c", &["b.test"])], ["file-0.yaml", "file-1.yaml"]),
        (vec![patched(a.clone(), json!({"recording": {}}))], vec![], ["clusters[0].recording", "unknown"]),
        (vec![], vec![patched(a.clone(), json!({"archive": {}}))], ["archive", "unknown"]),
        (vec![entry("Not_A_Label", &[])], vec![], ["clusters[0].name", "DNS label"]),
        (vec![], vec![entry("../a", &[])], ["file-0.yaml", "DNS label"]),
        (vec![entry("a", &["https://a.test"])], vec![], ["clusters[0].serverNames[0]", "DNS name"]),
    ] {
        let output = run("check", &listed, &filed);
        assert_eq!(output.code, Some(2), "{words:?}: {output:?}");
        assert!(words.iter().all(|word| output.stderr.contains(word)), "{words:?}: {output:?}");
    }
    // In the configuration file itself, a repeated name keeps the gateway from starting.
    assert_eq!(run("serve", &[a.clone(), a], &[]).code, Some(2));
}
