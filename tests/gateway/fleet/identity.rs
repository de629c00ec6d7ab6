//! People are the same at every cluster. Other credentials, and all rights, stay where they belong.

use super::{ACCESS, Fleet, entry_from, prod, prod_entry, prod_user, until_ready};
use crate::support::issuer::Issuer;
use crate::support::reviewer::Reviewer;
use crate::support::*;

const USERS: &str = "/apis/user.openshift.io/v1";
const TOKENS: &str = "/apis/oauth.openshift.io/v1";
const BOTH: [&str; 2] = ["home", "prod"];

/// A path of the gateway's own group, at one cluster.
fn own(cluster: &str, resource: &str) -> String {
    format!("/clusters/{cluster}{ACCESS}/{resource}")
}

fn config_maps(cluster: &str, namespace: &str) -> String {
    format!("/clusters/{cluster}/api/v1/namespaces/{namespace}/configmaps")
}

#[track_caller]
fn watch(client: &Client, cluster: &str, namespace: &str) -> Pieces {
    client.get(&format!("{}?watch=1", config_maps(cluster, namespace))).start().stream()
}

#[track_caller]
fn assert_ends_locked(watch: Pieces) {
    let rest = String::from_utf8(watch.rest().unwrap()).unwrap();
    assert!(rest.contains("\"code\":403") && rest.contains("is locked"), "{rest}");
}

/// One field of each item of a list.
#[track_caller]
fn column(client: &Client, list: &str, pointer: &str) -> Vec<Value> {
    let list = client.get(list).send().ok().json();
    list["items"].as_array().unwrap().iter().map(|item| item.pointer(pointer).unwrap().clone()).collect()
}

/// Makes a namespace of one name in both clusters, in which the subject may read config maps.
fn twin_namespaces(home: &Cluster, namespace: &str, subject: &Value) {
    for cluster in [home, prod()] {
        cluster.create("/api/v1/namespaces", &json!({"metadata": {"name": namespace}}));
        let role = cluster.cluster_role(&[rule("list watch", "", "configmaps")]);
        let binding = json!({
            "metadata": {"name": "readers"},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [subject],
        });
        cluster.create(
            &format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings"),
            &binding,
        );
    }
}

#[track_caller]
fn until_readable_at_both(clients: [&Client; 2], namespace: &str) {
    for (client, cluster) in clients.into_iter().zip(BOTH) {
        until("the grant counts", || client.get(&config_maps(cluster, namespace)).status() == 200);
    }
}

#[test]
#[ignore = "needs two control planes"]
fn a_clusters_own_credentials_and_the_locks_on_them_count_nowhere_else() {
    let (home, namespace) = (Cluster::shared(), unique("twin"));
    let account = format!("system:serviceaccount:{namespace}:robot");
    twin_namespaces(&home, &namespace, &json!({"kind": "User", "name": account}));
    let [(_, homes), (prods_uid, prods)] = [&*home, prod()].map(|cluster| {
        (cluster.service_account(&namespace, "robot"), cluster.bound_token(&namespace, "robot", None))
    });
    let static_tokens = |token: &str| {
        let file = Folder::new("tokens").write("tokens.csv", format!("{token},alice,1\n"));
        json!({"authentication": {"staticTokens": {"file": file}}})
    };
    let (kind, strict) = (Reviewer::of_good_tokens(), Reviewer::start(|_| json!({"authenticated": false})));
    let reviewing = |name: &str, reviewer: &Reviewer| {
        let identity = Credential::Token("gateways-own-token".to_owned());
        let upstream = base_config(Mode::Impersonation, &reviewer.0.endpoint, &identity)["upstream"].take();
        json!({"name": name, "upstream": upstream, "authentication": {"tokenReview": {}}})
    };
    let clusters = [
        patched(prod_entry(), static_tokens("prods-secret")),
        reviewing("kind", &kind),
        reviewing("strict", &strict),
    ];
    let fleet = Fleet::start(&[], patched(static_tokens("homes-secret"), json!({"clusters": clusters})));
    let (site, names) = (&fleet.site, ["home", "prod", "kind", "strict"]);
    names.iter().for_each(|name| until_ready(site, name));

    // Whoever controls the home cluster's key can copy all of the other account's claims.
    let forged = keys()[0].sign(&account_claims(&namespace, "robot", &prods_uid));
    let token = |token: &str| Credential::Token(token.to_owned());
    for (what, credential, good_at) in [
        ("home's account", token(&homes), "home"),
        ("prod's account", token(&prods), "prod"),
        ("prod's account under home's key", token(&forged), ""),
        ("home's static token", token("homes-secret"), "home"),
        ("prod's static token", token("prods-secret"), "prod"),
        ("a reviewed token", token("good-token"), "kind"),
        ("home's certificate", Credential::user("alice", &[]), "home"),
        ("prod's certificate", prod_user("alice", &[]), "prod"),
    ] {
        // The second round meets what the first left in the caches, and on the connection.
        let client = site.client(&credential);
        for name in [names, names].concat() {
            let reply = client.get(&own(name, "clusters")).send();
            assert_eq!(reply.status, if name == good_at { 200 } else { 401 }, "{what} at {name}: {reply:?}");
        }
    }

    let (at_home, at_prod) = (site.bearer(&homes), site.bearer(&prods));
    until_readable_at_both([&at_home, &at_prod], &namespace);
    let (mut spared, ended) = (watch(&at_home, "home", &namespace), watch(&at_prod, "prod", &namespace));
    let root = site.client(&Credential::user("root", &["system:masters"]));
    let lock = |user: &str, cluster: &str| {
        root.post(&own("home", "userlocks"), &json!({"spec": {"user": user, "cluster": cluster}})).send()
    };
    assert!(lock("alice", "prod").refused(422).contains("only for a service account"));
    assert!(lock(&account, "prdo").refused(422).contains("there is no cluster"));
    assert_eq!(lock(&account, "prod").ok().json()["metadata"]["name"], format!("{account}@prod"));
    assert_ends_locked(ended);
    at_prod.get(&config_maps("prod", &namespace)).send().refused_by_gateway(403);
    at_home.get(&config_maps("home", &namespace)).send().ok();
    home.config_map(&namespace, "still-watched");
    assert!(spared.line().contains("still-watched"));
    lock(&account, "").ok();
    assert_ends_locked(spared);
}

#[test]
#[ignore = "needs two control planes"]
fn people_hold_across_the_fleet_and_only_the_home_cluster_governs_them() {
    let home = Cluster::shared();
    let [ann, boss, keeper, group, namespace] = ["ann", "boss", "keeper", "group", "twin"].map(unique);
    twin_namespaces(&home, &namespace, &json!({"kind": "Group", "name": group}));
    prod().grant(&boss, "", &[rule("*", "*", "*")]);
    home.grant(
        &keeper,
        "",
        &[rule("*", "access.propylon.internal", "*"), rule("*", "user.openshift.io", "*")],
    );
    let issuer = Issuer::start("ES256");
    let patch = json!({
        "authentication": {"jwt": [issuer.entry()]},
        "archive": {"folder": Folder::new("archive").0},
        "audit": {"archive": true, "policyFile": audit_policy("Metadata", &[])},
    });
    let fleet = Fleet::start(&[&ann, &boss, &keeper], patch);
    let site = &fleet.site;
    let [as_ann, as_boss, as_keeper] = [&ann, &boss, &keeper].map(|user| site.bearer(&site.sign_in(user)));
    let sees = |client: &Client, cluster: &str| column(client, &own(cluster, "clusters"), "/metadata/name");

    // One sign-in and one group give access to both, and only then does she learn of prod.
    for cluster in BOTH {
        as_ann.get(&config_maps(cluster, &namespace)).send().refused(403);
    }
    assert_eq!(sees(&as_ann, "home"), ["home"]);
    as_ann.get(&own("home", "clusters/prod")).send().refused(404);
    site.root().propylon(&format!("group create {group} {ann}"), 0);
    until_readable_at_both([&as_ann, &as_ann], &namespace);
    assert_eq!(sees(&as_ann, "home"), BOTH);
    assert_eq!(sees(&as_ann, "prod"), BOTH);
    assert_eq!(column(&as_keeper, &own("home", "clusters"), "/status/hasAccess"), [true, false]);
    assert_eq!(column(&as_keeper, &own("home", "clusters"), "/status/health"), ["Up", "Up"]);
    let by_issuer = site.bearer(&issuer.token(json!({"sub": ann, "groups": [group]})));
    until_readable_at_both([&by_issuer, &by_issuer], &namespace);
    assert_eq!(sees(&by_issuer, "prod"), BOTH);
    // A certificate with her name is not her.
    assert_eq!(sees(&site.client(&Credential::user(&ann, &[&group])), "home"), ["home"]);
    let prods_root = site.client(&prod_user("root", &["system:masters"]));
    assert_eq!(sees(&prods_root, "prod"), ["prod"]);

    let watches = BOTH.map(|cluster| watch(&as_ann, cluster, &namespace));
    assert_eq!(
        column(&as_keeper, &own("home", "streams?fieldSelector=spec.cluster=prod"), "/spec/user"),
        [&*ann]
    );
    let at_home =
        column(&as_keeper, &own("home", "streams?fieldSelector=spec.cluster=home"), "/metadata/name");
    let homes_stream = own("prod", &format!("streams/{}", at_home[0].as_str().unwrap()));
    let namesake = site.client(&prod_user(&keeper, &["system:masters"]));
    let impersonators = [&prods_root, &as_boss].map(|admin| admin.clone().acting_as(Some(&keeper)));
    for admin in [&prods_root, &namesake, &as_boss] {
        assert_eq!(column(admin, &own("prod", "streams"), "/spec/cluster"), ["prod"]);
        admin.get(&homes_stream).send().refused(404);
        admin.delete(&homes_stream).send().refused(404);
        assert_governs_nobody(admin, "prod", &ann);
    }
    for admin in &impersonators {
        assert_eq!(sees(admin, "prod"), ["prod"]);
        assert_governs_nobody(admin, "prod", &ann);
    }
    assert_governs_nobody(&as_boss, "home", &ann);
    as_boss.get(&own("home", "streams")).send().refused(403);

    narrowed_tokens(&fleet, [&as_ann, &as_keeper], &namespace);

    // The home cluster's grant counts at prod's address, where the keeper has no rights at all.
    as_keeper.post(&own("prod", "userlocks"), &json!({"spec": {"user": ann}})).send().ok();
    watches.into_iter().for_each(assert_ends_locked);
    for cluster in BOTH {
        assert!(as_ann.get(&config_maps(cluster, &namespace)).send().refused(403).contains("is locked"));
        by_issuer.get(&config_maps(cluster, &namespace)).send().refused_by_gateway(403);
    }
    assert_governs_nobody(&prods_root, "prod", &ann);
    as_keeper.delete(&own("home", &format!("userlocks/{ann}"))).send().ok();
    until_readable_at_both([&as_ann, &as_ann], &namespace);
}

#[track_caller]
fn assert_governs_nobody(admin: &Client, cluster: &str, victim: &str) {
    let (users, tokens) = (format!("/clusters/{cluster}{USERS}"), format!("/clusters/{cluster}{TOKENS}"));
    for request in [
        admin.get(&format!("{users}/users")),
        admin.get(&format!("{users}/identities")),
        admin.get(&format!("{users}/groups")),
        admin.get(&format!("{tokens}/oauthaccesstokens")),
        admin.get(&own(cluster, "userlocks")),
        admin.delete(&format!("{users}/users/{victim}")),
        admin.delete(&own(cluster, &format!("userlocks/{victim}"))),
        admin.post(&format!("{users}/groups"), &json!({"metadata": {"name": "new"}, "users": [victim]})),
        admin.post(&own(cluster, "userlocks"), &json!({"spec": {"user": victim}})),
        admin.post(&own(cluster, "robottokens/robot"), &json!({})),
    ] {
        request.send().refused_by_gateway(403);
    }
}

fn narrowed_tokens(fleet: &Fleet, [ann, keeper]: [&Client; 2], namespace: &str) {
    let ask = |client: &Client, path: &str, clusters: &[&str]| {
        client.post(path, &json!({"spec": {"clusters": clusters}})).send()
    };
    let holder = |reply: Reply, cluster: &str| {
        let status = reply.ok().json()["status"].take();
        assert_eq!(status["clusters"], json!([cluster]));
        fleet.site.bearer(status["token"].as_str().unwrap())
    };
    let [at_home, at_prod] = BOTH.map(|cluster| own(cluster, "tokenrequests"));
    assert!(ask(ann, &at_home, &["prdo"]).refused(422).contains("there is no cluster"));
    let parent = holder(ask(ann, &at_home, &["prod"]), "prod");
    let child = holder(ask(&parent, &at_prod, &[]), "prod");
    for narrowed in [&parent, &child] {
        narrowed.get(&config_maps("prod", namespace)).send().ok();
        let refusal = narrowed.get(&config_maps("home", namespace)).send().refused_by_gateway(403);
        assert!(refusal.contains("not good at the cluster home"), "{refusal}");
        narrowed.get(&format!("/api/v1/namespaces/{namespace}/configmaps")).send().refused_by_gateway(403);
        ask(narrowed, &at_prod, &BOTH).refused(403);
        assert_eq!(column(narrowed, &own("prod", "clusters"), "/metadata/name"), ["prod"]);
    }

    // A token for prod carries none of its user's rights at home, even over what prod's address serves.
    holder(ask(keeper, &at_home, &["prod"]), "prod").get(&own("prod", "userlocks")).send().refused(403);
    let (creator, robots) = (holder(ask(keeper, &at_home, &["home"]), "home"), own("home", "robottokens/ci"));
    ask(&creator, &robots, &["prod"]).refused(403);
    let robot = holder(ask(&creator, &robots, &[]), "home");
    assert_eq!(BOTH.map(|cluster| robot.get(&own(cluster, "clusters")).status()), [200, 403]);

    // The archive has both clusters' past, and a token for one is shown only that one's.
    let now = jiff::Timestamp::now();
    let archive = std::path::Path::new(fleet.site.plan.config["archive"]["folder"].as_str().unwrap());
    let folder = archive.join(now.strftime("recordings/day=%Y-%m-%d").to_string());
    std::fs::create_dir_all(&folder).unwrap();
    let names = [0, 1].map(|index| format!("{}-{index:012}", now.strftime("%Y%m%d-%H%M%S")));
    for (name, cluster) in names.iter().zip(BOTH) {
        let stored = json!({"spec": {"cluster": cluster, "started": now.to_string()}});
        std::fs::write(folder.join(format!("{name}.json")), stored.to_string()).unwrap();
    }
    let prods = own("home", &format!("recordings/{}", names[1]));
    assert_eq!([keeper, &creator].map(|client| client.get(&prods).status()), [200, 404]);
    let root = fleet.site.client(&Credential::user("root", &["system:masters"]));
    let as_narrowed = [
        ("impersonate-user", "auditor"),
        ("impersonate-group", "system:masters"),
        ("impersonate-extra-access.propylon.internal%2fclusters", "home"),
    ];
    for list in ["recordings", "activities?reads=true&order=newest"] {
        let seen = |client: &Client| {
            let clusters = column(client, &own("home", list), "/spec/cluster");
            BOTH.map(|cluster| clusters.contains(&json!(cluster)))
        };
        until(&format!("{list} has both clusters"), || seen(keeper) == [true, true]);
        assert_eq!(seen(&creator), [true, false], "{list}");
        let acting = root.get(&own("home", list)).headers(&as_narrowed).send().ok().json();
        let clusters = acting["items"].as_array().unwrap().iter().map(|item| &item["spec"]["cluster"]);
        let seen = BOTH.map(|cluster| clusters.clone().any(|it| it == cluster));
        assert_eq!(seen, [true, false], "{list} with --as");
    }
}

#[test]
fn audit_logs_metrics_and_flow_rules_know_the_cluster() {
    let [home, a, b] = [(); 3].map(|()| StandIn::start(Mode::FrontProxy));
    let (audit, patch) = AuditLog::at_level("Metadata", &[]);
    let rule = json!({"match": {"clusters": ["far-*"]}, "rate": {"perSecond": 0.001, "burst": 2}});
    let clusters = [entry_from("far-a", &a.config()), entry_from("far-b", &b.config())];
    let fleet = json!({"upstream": {"name": "near"}, "clusters": clusters, "flowControl": {"rules": [rule]}});
    let gateway = home.gateway(patched(patch, fleet));
    let alice = gateway.client(&staff_certificate());
    // The rule spares the home cluster, and what one of the others has spent the next still has.
    for (cluster, third) in [("far-a", 429), ("far-b", 429), ("near", 200)] {
        until_ready(&gateway, cluster);
        let replies = [(); 3].map(|()| alice.get(&format!("/clusters/{cluster}/x")).send());
        assert_eq!(replies.each_ref().map(|reply| reply.status), [200, 200, third], "{cluster}");
        for reply in &replies {
            assert_eq!(audit.last_event(reply)["annotations"]["audit.propylon.internal/cluster"], cluster);
        }
        until("the requests are counted", || {
            gateway.metric("propylon_requests_total", &[("cluster", cluster)]) as u32 == 3
        });
        let id = replies[2].header("audit-id").unwrap();
        until("the request is logged with its cluster", || {
            let log = gateway.log().replace('"', "");
            log.lines().any(|line| line.contains(id) && line.contains(&format!("cluster={cluster}")))
        });
    }
    let _open = home.watch(&alice);
    let open = |cluster| gateway.metric("propylon_open_streams", &[("cluster", cluster)]) as u32;
    assert_eq!(["near", "far-a"].map(open), [1, 0]);
}
