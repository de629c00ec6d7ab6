//! With `authorization.filterNamespaces`, whoever may not list namespaces gets those that they may get.

use crate::support::*;

const NAMESPACES: &str = "/api/v1/namespaces";

/// Gives a gateway that filters, a user, and the user's two namespaces in the order of their names.
fn two_namespaces(cluster: &Cluster) -> (Gateway, String, [String; 2]) {
    let ((first, user), second) = (cluster.tenant(), cluster.namespace());
    cluster.grant(&user, &second, &[rule("*", "", "*")]);
    let gateway = cluster.gateway(Mode::FrontProxy, json!({"authorization": {"filterNamespaces": true}}));
    (gateway, user, [first, second])
}

#[track_caller]
fn names(client: &Client, query: &str) -> Vec<String> {
    let list = client.get(&format!("{NAMESPACES}?{query}")).send().ok().json();
    assert!(list["kind"] == "NamespaceList" && list["apiVersion"] == "v1", "{list}");
    let items = list["items"].as_array().unwrap();
    items.iter().map(|item| item["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

fn first_column(table: &str, separator: char) -> Vec<&str> {
    table.lines().skip(1).map(|row| row.split(separator).next().unwrap()).collect()
}

#[test]
#[ignore = "needs a control plane"]
fn lists_and_watches_show_the_namespaces_that_one_may_get_if_that_is_turned_on() {
    let cluster = Cluster::shared();
    let (gateway, user, own) = two_namespaces(&cluster);
    let ([first, second], third) = (own.each_ref().map(String::as_str), cluster.namespace());
    let credential = Credential::user(&user, &[]);
    let (client, kubectl) = (gateway.client(&credential), gateway.kubectl(&credential));
    assert_eq!(names(&client, ""), own);
    assert_eq!(names(&client, "limit=1"), [first]);
    assert_eq!(names(&client, &format!("labelSelector=kubernetes.io/metadata.name%3D{second}")), [second]);
    assert_eq!(names(&client, &format!("fieldSelector=metadata.name%3D{first}")), [first]);
    assert!(names(&client, &format!("fieldSelector=metadata.name%3D{third}")).is_empty());
    assert!(names(&client, "fieldSelector=status.phase%3DTerminating").is_empty());
    let table = kubectl.ok("get namespaces --chunk-size 1");
    assert_eq!(first_column(&table, ' '), own);
    assert!(table.split_whitespace().take(5).eq(["NAME", "STATUS", "AGE", first, "Active"]), "{table}");
    assert_eq!(kubectl.ok("auth can-i list namespaces"), "yes\n");
    assert_eq!(kubectl.run("auth can-i create namespaces").code, Some(1));

    client.get(&format!("{NAMESPACES}/{third}")).send().refused(403);
    client.delete(NAMESPACES).send().refused(403);
    assert!(matches!(gateway.anonymous().get(NAMESPACES).status(), 401 | 403));
    assert!(names(&gateway.client(&Credential::user(&unique("stranger"), &[])), "").is_empty());
    let root = gateway.client(&Credential::user("root", &["system:masters"]));
    assert!(root.get(NAMESPACES).send().ok().is_from_api_server());
    assert_eq!(names(&root.acting_as(Some(&user)), ""), own);

    let mut socket = client.websocket(&format!("{NAMESPACES}?watch=1"), &[]).unwrap();
    assert_eq!(socket.event(), format!("ADDED {first}"));
    let query = format!("watch=1&fieldSelector=metadata.name!%3D{first}");
    let mut watch = client.get(&format!("{NAMESPACES}?{query}")).start().stream();
    let mut expect = |kind: &str, name: &str| {
        let event: Value = serde_json::from_str(&watch.line()).unwrap();
        assert!(event["type"] == kind && event["object"]["metadata"]["name"] == name, "{event}");
        assert_eq!(event["object"]["kind"], "Namespace");
    };
    expect("ADDED", second);
    // Nobody hears of a stranger's new namespace.
    cluster.namespace();
    let binding = cluster.grant(&user, &third, &[rule("get", "", "namespaces")]);
    expect("ADDED", &third);
    let label = json!({"metadata": {"labels": {"a": "b"}}});
    cluster.admin.patch(&format!("{NAMESPACES}/{second}"), &label).send().ok();
    expect("MODIFIED", second);
    cluster.delete(&binding);
    expect("DELETED", &third);

    let plain = cluster.gateway(Mode::FrontProxy, json!({}));
    for query in ["", "watch=1"] {
        plain.client(&credential).get(&format!("{NAMESPACES}?{query}")).send().refused(403);
    }
    assert_eq!(plain.kubectl(&credential).run("auth can-i list namespaces").code, Some(1));
}

#[test]
#[ignore = "needs a control plane and k9s"]
fn k9s_shows_the_two_namespaces_of_its_user_and_the_pods_in_one() {
    const SAVE_TABLE: &[u8] = b"\x13";
    const OPEN_LAST_ROW: &[u8] = b"G\r";
    const QUIT: &[u8] = b"\x03";
    let cluster = Cluster::shared();
    let (gateway, user, own) = two_namespaces(&cluster);
    // A terminal is sent only the cells that change, so this name shares no letter with a namespace's.
    cluster.pod(&own[1], "nginx");
    let terminal = gateway.kubectl(&Credential::user(&user, &[]));
    // It would otherwise ask GitHub for a newer version. It puts the folder's path in lower case.
    let settings = json!({"k9s": {"skipLatestRevCheck": true, "screenDumpDir": "saved"}});
    terminal.home.write("config.yaml", settings.to_string());
    let mut script = terminal.command_of("script", "--quiet --flush --return --command");
    script
        .args(["stty rows 40 cols 160; exec k9s --headless --splashless --command namespaces", "/dev/null"])
        .env("TERM", "xterm")
        .env("K9S_CONFIG_DIR", &terminal.home.0)
        .env("K9S_LOGS_DIR", &terminal.home.0);
    let mut k9s = Process::spawn(script);
    own.iter().for_each(|name| k9s.wait_for_stdout(name));

    k9s.write_stdin(SAVE_TABLE);
    let table = k9s.wait_for("it has saved its table", |_| {
        let mut files = walkdir::WalkDir::new(terminal.home.join("saved")).into_iter().flatten();
        files.find_map(|file| std::fs::read_to_string(file.path()).ok().filter(|text| text.ends_with('\n')))
    });
    // It sorts the rows on the screen, but not in the file.
    let mut saved = first_column(&table, ',');
    saved.sort();
    assert_eq!(saved, own);
    k9s.write_stdin(OPEN_LAST_ROW);
    k9s.wait_for_stdout("nginx");
    k9s.write_stdin(QUIT);
    assert_eq!(k9s.exit().code, Some(0));
}
