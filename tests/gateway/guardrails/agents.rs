//! An agent's token acts as its owner, within limits that no scope lifts.

use crate::sign_in::site::{Plan, Site, password};
use crate::support::*;

in_both_modes!(an_agent_reads_as_its_owner_within_limits_and_is_named_everywhere);

const OWN_API: &str = "/apis/access.propylon.internal/v1";
const ENCODED_MASK: &str = "KG1hc2tlZCBieSBQcm9weWxvbik=";

fn mint(owner: &Client, spec: Value) -> Reply {
    owner.post(&format!("{OWN_API}/tokenrequests"), &json!({"spec": spec})).send()
}

#[track_caller]
fn holder(site: &Site, minted: Reply) -> Client {
    site.bearer(minted.ok().json()["status"]["token"].as_str().unwrap())
}

fn inside(namespace: &str, rest: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/{rest}")
}

/// Gives a user, and two namespaces in which they may do anything. The first has a Secret.
fn owner_of_two(cluster: &Cluster) -> (String, String, String) {
    let ((first, user), second) = (cluster.tenant(), cluster.namespace());
    cluster.grant(&user, &second, &[rule("*", "", "*")]);
    let secret = json!({"metadata": {"name": "db"}, "stringData": {"password": "hunter2"}});
    cluster.create(&inside(&first, "secrets"), &secret);
    (user, first, second)
}

fn an_agent_reads_as_its_owner_within_limits_and_is_named_everywhere(mode: Mode) {
    let cluster = Cluster::shared();
    let (user, first, second) = owner_of_two(&cluster);
    let everything = cluster.cluster_role(&[rule("*", "*", "*")]);
    let (audit, auditing) = AuditLog::at_level("Metadata", &[]);
    let guardrail = json!({"name": "no-maps", "match": {"agents": ["reck*"], "resources": ["configmaps"]}});
    let base = patched(cluster.config(mode), Shelf::new(&cluster, Backend::Etcd).patch());
    let site = Plan::new(base, &[&user]).with(auditing).with(json!({"guardrails": [guardrail]})).start();
    let owner = site.bearer(&site.sign_in(&user));
    let (maps, secret) = (inside(&first, "configmaps"), inside(&first, "secrets/db"));
    let map = json!({"metadata": {"generateName": "map-"}});

    let (started, minted) = (now(), mint(&owner, json!({"agent": "helper"})).ok());
    let status = minted.json()["status"].take();
    let expires: jiff::Timestamp = status["expires"].as_str().unwrap().parse().unwrap();
    assert!((started..=now()).contains(&(expires.as_second() - 3600)), "{expires}");
    let reader = holder(&site, minted);
    assert_eq!(reader.whoami().user()["username"], user);
    let listed = reader.get(&maps).send().ok();
    reader.get(&inside(&second, "pods")).send().ok();
    reader.get(&inside("kube-system", "pods")).send().refused(403);
    assert_eq!(reader.get(&secret).send().ok().json()["data"], json!({"password": ENCODED_MASK}));
    assert_eq!(owner.get(&secret).send().ok().json()["data"], json!({"password": "aHVudGVyMg=="}));
    for write in [reader.post(&maps, &map), reader.patch(&secret, &json!({})), reader.delete(&secret)] {
        assert!(write.send().refused_by_gateway(403).contains("prevent this action"));
    }

    // The widest scope gives the owner's writes, and lifts no other limit.
    let widest = json!({"agent": "writer", "scopes": [format!("role:{everything}:*:!")]});
    let writer = holder(&site, mint(&owner, widest));
    writer.post(&maps, &map).send().ok();
    writer.post(&inside("kube-system", "configmaps"), &map).send().refused(403);
    assert_eq!(writer.patch(&secret, &json!({})).send().ok().json()["data"]["password"], ENCODED_MASK);
    for (method, path, limit) in [
        (Method::POST, inside(&first, "pods/web/exec"), "exec"),
        (Method::GET, inside(&first, "pods/web/attach"), "exec"),
        (Method::GET, inside(&first, "pods/web/portforward"), "exec"),
        (Method::PATCH, inside(&first, "pods/web/ephemeralcontainers"), "exec"),
        (Method::GET, inside(&first, "pods/web/proxy"), "use a proxy"),
        (Method::GET, inside(&first, "services/web/proxy/metrics"), "use a proxy"),
        (Method::GET, "/api/v1/nodes/node/proxy/pods".to_owned(), "use a proxy"),
        (Method::POST, inside(&first, "serviceaccounts/web/token"), "mint"),
        (Method::POST, format!("{OWN_API}/tokenrequests"), "mint"),
        (Method::POST, format!("{OWN_API}/robottokens/ci"), "mint"),
        (Method::POST, "/apis/certificates.k8s.io/v1/certificatesigningrequests".to_owned(), "mint"),
        (Method::GET, "/apis/oauth.openshift.io/v1/oauthclients".to_owned(), "read stored credentials"),
        (Method::GET, format!("{OWN_API}/recordings"), "read recordings"),
        (Method::GET, format!("{OWN_API}/recordings/any?format=asciicast"), "read recordings"),
    ] {
        for agent in [&reader, &writer] {
            let why = agent.request(method.clone(), &path).send().refused_by_gateway(403);
            assert!(why.contains(&format!("an agent cannot {limit}")), "{path}: {why}");
        }
    }
    let Err(shell) = writer.websocket(&inside(&first, "pods/web/exec?command=sh"), &[]) else {
        panic!("an agent opened a shell")
    };
    assert_eq!(shell.status, 403);
    let why = writer.clone().acting_as(Some("root")).get(&maps).send().refused_by_gateway(403);
    assert!(why.contains("an agent cannot impersonate"), "{why}");

    for wrong in [
        json!({"agent": "Not A Name"}),
        json!({"agent": "a", "scopes": ["user:full"]}),
        json!({"agent": "a", "namespaces": ["*"]}),
        json!({"agent": "a", "namespaces": [first], "scopes": [format!("role:{everything}:{second}")]}),
        json!({"namespaces": [first]}),
        json!({"scopes": ["agent:read:*"]}),
    ] {
        mint(&owner, wrong).refused(422);
    }
    let limited = holder(&site, mint(&owner, json!({"scopes": ["user:info"]})));
    assert!(mint(&limited, json!({"agent": "a"})).refused(403).contains("wider"));

    let reckless = holder(&site, mint(&owner, json!({"agent": "reckless"})));
    assert!(reckless.get(&maps).send().refused_by_gateway(403).contains("no-maps"));
    reckless.get(&inside(&first, "pods")).send().ok();
    owner.get(&maps).send().ok();

    let event = audit.last_event(&listed);
    assert_eq!(event["user"]["username"], user);
    assert_eq!(event["annotations"]["audit.propylon.internal/agent"], "helper");
    let (root, watch) = (site.root(), reader.get(&format!("{maps}?watch=1")).start().stream());
    for list in ["streams list", "token list"] {
        until("a row names the owner and the agent", || {
            let table = root.propylon(&format!("{list} --user {user}"), 0);
            table.lines().any(|row| row.contains(&user) && row.contains("helper"))
        });
    }

    root.propylon(&format!("user lock {user}"), 0);
    assert!(String::from_utf8(watch.rest().unwrap()).unwrap().contains("is locked"));
    assert!(matches!(reader.get(&maps).status(), 401 | 403));
}

#[test]
#[ignore = "needs a control plane"]
fn the_command_prints_a_narrowed_kubeconfig_that_survives_the_next_login() {
    let cluster = Cluster::shared();
    let (user, first, second) = owner_of_two(&cluster);
    let editor = cluster.cluster_role(&[rule("create", "", "configmaps")]);
    // The same API server stands for a second cluster.
    let other = json!({"name": "other", "upstream": cluster.config(Mode::FrontProxy)["upstream"]});
    let fleet = json!({"upstream": {"name": "home"}, "clusters": [other]});
    let site = Plan::on(&cluster, &[&user]).with(fleet).start();
    let terminal = site.kubectl(&Credential::None);
    let log_in = || {
        let authority = pki().cluster.file.display();
        let line = format!("login {} --certificate-authority {authority} -u {user}", site.address);
        let mut login = terminal.spawn_propylon(&line);
        login.write_stdin(format!("{}\n", password(&user)).as_bytes());
        assert_eq!(login.wait().code, Some(0));
    };
    let create = |flags: &str| {
        let kubectl = site.kubectl(&Credential::None);
        kubectl
            .home
            .write("kubeconfig", terminal.propylon(&format!("token create {flags} -o kubeconfig"), 0));
        kubectl
    };
    let token_of = |kubectl: &Kubectl| kubectl.ok("config view --raw -o jsonpath={.users[0].user.token}");
    log_in();
    let scope = format!("--scope role:{editor}:{first}");
    let narrow = create(&format!("--agent narrow --namespace {first} --cluster home {scope}"));
    let both = create(&format!("--agent both --namespace {first} --namespace {second}"));
    let ordinary = create("--ttl 1h");
    assert_eq!(ordinary.whoami("")["username"], user);

    let known = narrow.whoami("");
    assert_eq!(known["username"], user);
    assert_eq!(known["extra"]["access.propylon.internal/agent"], json!(["narrow"]));
    assert_eq!(narrow.ok(&format!("get secret db -n {first} -o jsonpath={{.data.password}}")), ENCODED_MASK);
    narrow.ok(&format!("create configmap made -n {first}"));
    assert!(both.fails(&format!("create configmap more -n {first}")).contains("prevent this action"));
    assert!(narrow.fails(&format!("get pods -n {second}")).contains("prevent this action"));
    for (question, answer) in [
        (format!("list secrets -n {first}"), "yes"),
        (format!("create configmaps -n {first}"), "yes"),
        (format!("delete configmaps -n {first}"), "no"),
        (format!("get pods --subresource exec -n {first}"), "no"),
        (format!("list pods -n {second}"), "no"),
    ] {
        let output = narrow.run(&format!("auth can-i {question}"));
        assert!(output.stdout.starts_with(answer), "{question}: {output:?}");
    }
    let elsewhere = format!("/clusters/other{}", inside(&first, "pods"));
    let [narrows, boths] = [&narrow, &both].map(|agent| site.bearer(&token_of(agent)));
    until("the other cluster serves", || boths.get(&elsewhere).status() == 200);
    narrows.get(&elsewhere).send().refused_by_gateway(403);

    // A login revokes the one before, and with it every token but an agent's.
    log_in();
    site.until_revoked(&token_of(&ordinary));
    both.ok(&format!("get pods -n {second}"));
    terminal.propylon(&format!("token revoke {}", token_of(&both)), 0);
    site.until_revoked(&token_of(&both));
    narrow.ok(&format!("get configmap made -n {first}"));
}
