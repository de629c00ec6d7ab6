//! Two replicas write to one folder, and each shows what happened at both.

use rustix::process::Signal;

use crate::fleet::ACCESS;
use crate::sign_in::site::Plan;
use crate::support::*;

fn ask(client: &Client, query: &str) -> Reply {
    client.get(&format!("{ACCESS}/activities?{query}")).send()
}

#[track_caller]
fn items(client: &Client, query: &str) -> Vec<Value> {
    ask(client, query).ok().json()["items"].as_array().unwrap().clone()
}

/// Gives a line for each activity.
#[track_caller]
fn story(client: &Client, query: &str) -> Vec<String> {
    let line = |item: &Value| {
        let words = ["type", "verb", "resource", "outcome"].map(|key| item["spec"][key].as_str());
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    items(client, query).iter().map(line).collect()
}

/// Runs the manual's query in the folder that holds `archive`, and gives the rows as JSON.
fn documented_query(folder: &Folder) -> Value {
    const SCRIPT: &str = "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))";
    let page = std::fs::read_to_string(repository("docs/activity.md")).unwrap();
    let query = page.split_once("```sql\n").unwrap().1.split_once("```").unwrap().0;
    let mut python = command(repository(".tools/python-client/bin/python"));
    python.args(["-c", SCRIPT, query]).current_dir(&folder.0).env("HOME", &folder.0);
    let output = Process::spawn(python).wait();
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
#[ignore = "needs real servers"]
fn each_replica_shows_what_a_user_did_at_both() {
    let (cluster, folder) = (Cluster::shared(), Folder::new("activity"));
    let ((namespace, ann), bob, auditor) = (cluster.tenant(), unique("bob"), unique("auditor"));
    cluster.pod(&namespace, "web");
    cluster.grant(&auditor, "", &[rule("list", "access.propylon.internal", "activities")]);
    let (eligible, approvers) = (json!({"users": [ann]}), json!({"users": [bob]}));
    let offer =
        json!({"name": "urgent", "group": unique("group"), "eligible": eligible, "approvers": approvers});
    let plan = Plan::on(&cluster, &[ann.as_str(), bob.as_str()]).with(json!({
        "audit": {"archive": true},
        "archive": {"folder": folder.join("archive")},
        "recording": {},
        "accessRequests": {"offers": [offer]},
    }));
    let site = plan.start();
    let mut other = site.replica();

    assert_eq!(site.try_password("", &ann, "wrong").status, 401);
    let token = site.sign_in(&ann);
    let (here, maps) = (site.bearer(&token), format!("/api/v1/namespaces/{namespace}/configmaps"));
    here.post(&maps, &json!({"metadata": {"name": "settings"}})).send().ok();
    here.get(&maps).send().ok();
    here.whoami().send().ok();
    here.get("/api/v1/nodes").send().refused(403);
    site.bearer("sha256~unknown").get(&maps).send().refused(401);
    let asked = json!({"spec": {"offer": "urgent", "reason": "fire"}});
    let request = here.post(&format!("{ACCESS}/accessrequests"), &asked).send().ok().json();
    let answer = json!({"spec": {"request": request["metadata"]["name"], "answer": "Deny"}});
    site.bearer(&site.sign_in(&bob)).post(&format!("{ACCESS}/accessanswers"), &answer).send().ok();
    let _watch = here.get(&format!("{maps}?watch=true")).start().stream();

    let certificate = Credential::user(&ann, &[]);
    other.kubectl(&certificate).ok(&format!("-n {namespace} exec web -- exit 0"));
    other.client(&certificate).delete(&format!("{maps}/missing")).send().refused(404);
    // A replica that exits does not wait for its batch to fill.
    other.process.signal(Signal::TERM);
    other.process.exit();

    let auditor = Credential::user(&auditor, &[]);
    let (reader, own) = (site.client(&auditor), format!("user={ann}"));
    until("the open watch is shown", || {
        story(&reader, &format!("{own}&verb=watch&resource=configmaps")).len() == 1
    });
    let mut told = story(&reader, &own);
    // The gateway may take the steps of an access request a moment after the calls.
    told.retain(|line| !line.starts_with("AccessRequest"));
    let shell = told.iter().find(|line| line.starts_with("Shell")).cloned().unwrap_or_default();
    let wanted = [
        "SignIn get Refused",
        "SignIn get Allowed",
        "SignIn post Allowed",
        "Write create configmaps Allowed",
        "Refusal list nodes Refused",
        "Write create accessrequests Allowed",
        shell.as_str(),
        "Write delete configmaps Failed",
    ];
    assert_eq!(told, wanted);
    let steps = |user: &str| {
        let all = items(&reader, &format!("user={user}"));
        all.iter().filter(|item| item["spec"]["type"] == "AccessRequest").count()
    };
    until("both steps are shown to the requester, and one to the approver", || {
        steps(&ann) == 2 && steps(&bob) == 1
    });

    let shell = items(&reader, &format!("{own}&resource=pods/exec&cluster=home")).remove(0);
    assert_eq!((&shell["spec"]["object"], &shell["spec"]["cluster"]), (&json!("web"), &json!("home")));
    let recording = format!("{ACCESS}/recordings/{}", shell["spec"]["recording"].as_str().unwrap());
    site.client(&Credential::user("root", &["system:masters"])).get(&recording).send().ok();

    for (filter, count) in [
        (format!("namespace={namespace}"), 3),
        ("resource=pods".to_owned(), 1),
        ("verb=delete".to_owned(), 1),
        ("outcome=Refused".to_owned(), 2),
        ("resource=configmaps&reads=true".to_owned(), 4),
        ("resource=selfsubjectreviews&reads=true".to_owned(), 1),
        ("cluster=elsewhere".to_owned(), 0),
        ("since=2h&until=1h".to_owned(), 0),
    ] {
        assert_eq!(items(&reader, &format!("{own}&{filter}")).len(), count, "{filter}");
    }
    let refusals = items(&reader, &format!("outcome=Refused&namespace={namespace}"));
    assert!(refusals.len() == 1 && refusals[0]["spec"]["code"] == 401, "{refusals:?}");
    assert!(ask(&reader, "outcome=Denied").refused(400).contains("Allowed, Refused, Failed"));
    ask(&reader, "continue=x").refused(400);
    ask(&reader, "summary=true").refused(400);
    assert!(site.kubectl(&auditor).ok("get activities").contains("OUTCOME"));
    assert_eq!(documented_query(&folder), json!([[ann, 1]]));

    // A page from before a restart is continued after it.
    let (all, first) = (items(&reader, &own), ask(&reader, &format!("{own}&limit=3")).ok().json());
    let gateway = site.gateway.restarted();
    let (reader, next) = (gateway.client(&auditor), first["metadata"]["continue"].as_str().unwrap());
    assert_eq!(items(&reader, &format!("{own}&continue={next}")), &all[3..]);
    assert_eq!(items(&reader, &format!("{own}&order=newest&limit=1")), &all[all.len() - 1..]);
    ask(&gateway.client(&certificate), &own).refused(403);
}

#[test]
#[ignore = "needs real servers"]
fn no_policy_hides_a_recorded_shell_and_events_outlast_an_outage() {
    let (cluster, folder) = (Cluster::shared(), Folder::new("activity"));
    let (namespace, user) = cluster.tenant();
    cluster.pod(&namespace, "web");
    // A file in the way of the events' folder makes every write of them fail.
    let obstacle = folder.write("events", "");
    let audit = json!({"archive": true, "policyFile": audit_policy("None", &[]), "queueSize": 4});
    let gateway = cluster
        .gateway(Mode::FrontProxy, json!({"audit": audit, "archive": {"folder": folder.0}, "recording": {}}));
    gateway.kubectl(&Credential::user(&user, &[])).ok(&format!("-n {namespace} exec web -- exit 0"));
    let events =
        |result| gateway.metric("propylon_audit_events_total", &[("sink", "archive"), ("result", result)]);
    until("a write has failed", || {
        gateway.metric("propylon_archive_failures_total", &[("action", "write")]) > 0.0
    });
    assert_eq!(events("written"), 0.0);

    std::fs::remove_file(obstacle).unwrap();
    until("the shell's start and end are stored", || events("written") == 2.0);
    let told = story(&gateway.client(&Credential::user("root", &["system:masters"])), "reads=true");
    assert!(told.len() == 1 && told[0].starts_with("Shell"), "{told:?}");
}
