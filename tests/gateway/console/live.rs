//! The Live page under strain: hostile names, long lists and a failing upstream.

use super::stage::{HOSTILE, Stage, assert_unharmed};
use crate::support::browser::Browser;
use crate::support::*;

const ROWS: &str = "document.querySelectorAll('tbody tr').length";

#[test]
#[ignore = "needs a control plane and Chromium"]
fn names_and_data_stay_text_and_secrets_stay_hidden() {
    let cluster = Cluster::shared();
    let mut stage = Stage::new(&cluster);
    let (namespace, rbac) = (stage.namespace.clone(), "rbac.authorization.k8s.io");
    cluster.grant(
        &stage.user,
        &namespace,
        &[rule("list watch", rbac, "roles"), rule("list watch", "", "secrets")],
    );
    let browser = stage.sign_in_at(&format!("live?resource=roles.{rbac}&namespace={namespace}"));
    browser.shows("Watching");
    assert!(browser.shows("There are no roles here").contains("Create one"));

    let script = "<script>window.harmed=true</script>";
    let role = json!({"metadata": {"name": HOSTILE, "annotations": {"note": script}}});
    cluster.create(&format!("/apis/{rbac}/v1/namespaces/{namespace}/roles"), &role);
    assert!(browser.click(HOSTILE).shows(script).matches(HOSTILE).count() >= 3);

    let secret = json!({"metadata": {"name": "key", "annotations": {"copy": "aGlkZGVu"}}, "data": {"pin": "aGlkZGVu"}});
    cluster.create(&format!("/api/v1/namespaces/{namespace}/secrets"), &secret);
    browser.click("Close").then(json!({"choose": {"resource": "secrets"}})).click("key");
    assert!(!browser.shows("\"pin\"").contains("aGlkZGVu"));

    browser.click("Close").then(json!({"choose": {"resource": "pods"}}));
    assert!(browser.shows("You may not watch pods here").contains("Send this message to an administrator"));
    assert_unharmed(browser);
    // Were a page ever to try, the browser would refuse.
    assert_eq!(
        browser.evaluate("try { document.body.innerHTML = '<b>' } catch (error) { error.name }"),
        "TypeError"
    );
}

#[test]
#[ignore = "needs a control plane and Chromium"]
fn five_thousand_objects_take_a_screenful_of_rows() {
    // Its own, so that no other test has to list them.
    let cluster = Cluster::start(&[]);
    let mut stage = Stage::new(&cluster);
    let (path, namespace) = (stage.config_maps(), stage.namespace.clone());
    // Through the API server, making them would take longer than all the rest.
    let stored = |index: usize| {
        let (name, uid) = (format!("map-{index:04}"), format!("00000000-0000-4000-8000-{index:012}"));
        let made = "2026-01-01T00:00:00Z";
        let metadata = json!({"name": name, "namespace": namespace, "uid": uid, "creationTimestamp": made});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        (format!("/registry/configmaps/{namespace}/{name}"), object.to_string())
    };
    for first in (0..5000).step_by(100) {
        cluster.etcd.put_all((first..first + 100).map(stored));
    }
    let assert_bounded =
        |browser: &mut Browser| assert!((1..50).contains(&browser.evaluate(ROWS).as_u64().unwrap()));

    let browser = stage.sign_in_at("live?resource=configmaps");
    assert!(browser.shows("5,000 objects").contains("map-0000"));
    assert_bounded(browser);
    browser.evaluate("document.querySelector('.table').focus()");
    assert!(!browser.then(json!({"keys": ["End"]})).shows("map-4999").contains("map-0000"));
    assert_bounded(browser);

    browser.shows("Watching");
    cluster.create(&path, &json!({"metadata": {"name": "map-5000"}}));
    browser.shows("5,001 objects");
    assert_bounded(browser);
    browser.then(json!({"fill": {"filter": "map-250"}})).shows("10 of 5,001 objects");
    assert_eq!(browser.evaluate(ROWS), 10);
    browser.then(json!({"fill": {"filter": "none such"}})).shows("Nothing matches the filter");
    browser.assert_no_errors();
}

#[test]
#[ignore = "needs Chromium"]
fn with_a_pasted_token_it_says_that_it_loads_and_outlasts_a_failure() {
    let (upstream, mut browser) = (StandIn::start(Mode::Plain), Browser::start());
    let gateway = upstream.gateway(json!({"console": {}}));
    browser.open(&format!("{}/console/live?namespace=held", gateway.url()));
    browser.shows("Paste a token");
    browser
        .then(json!({"fill": {"token": "wrong"}}))
        .click("Use this token")
        .shows("does not accept your token");
    browser.then(json!({"fill": {"token": staff_token("ann")}})).click("Use this token");

    let first = upstream.held();
    assert!(browser.shows("Loading pods").contains("reload"));
    first.reply(503, &[], "");
    browser.shows("Reconnecting");
    upstream.held().reply(
        200,
        &[],
        r#"{"metadata": {"resourceVersion": "7"}, "items": [{"metadata": {"name": "web"}}]}"#,
    );
    browser.shows("1 object");
    let watch = upstream.held();
    assert!(watch.seen.target.ends_with("resourceVersion=7"), "{}", watch.seen.target);

    browser.click("Tokens").shows("Your credential has no tokens");
    browser.click("Home").shows("You have no projects yet");
    browser.click("Sign out").shows("You have signed out");
}

#[test]
#[ignore = "needs Chromium"]
fn a_link_cannot_send_the_users_call_to_another_path() {
    let (upstream, mut browser) = (StandIn::start(Mode::Plain), Browser::start());
    let gateway = upstream.gateway(json!({"console": {}}));
    browser.open(&format!("{}/console/live?namespace=held/services/db/proxy/reset", gateway.url()));
    browser.shows("Paste a token");
    browser.then(json!({"fill": {"token": staff_token("ann")}})).click("Use this token");
    browser.shows("is not a name in Kubernetes");
    let calls = browser.evaluate("performance.getEntriesByType('resource').map(({name}) => name).join(' ')");
    assert!(
        calls.as_str().is_some_and(|calls| calls.contains("/apis") && !calls.contains("reset")),
        "{calls}"
    );
}

#[test]
#[ignore = "needs a control plane and Chromium"]
fn what_does_not_exist_is_said_not_to_and_a_double_click_acts_once() {
    let cluster = Cluster::shared();
    let mut stage = Stage::new(&cluster);
    let (absent, user) = (unique("absent"), stage.user.clone());
    stage.make_administrator(&cluster);
    cluster.grant(&user, "", &[rule("get list watch", "", "namespaces configmaps")]);
    let client = stage.site.bearer(&stage.site.sign_in(&user));
    let path = format!("/api/v1/namespaces/{absent}/configmaps");
    until("the gateway knows of the grant", || client.get(&path).status() == 200);
    let root = stage.site.root();

    let browser = stage.sign_in_at(&format!("live?resource=podz&namespace={absent}"));
    browser.shows("There is no resource “podz” to watch");
    assert!(browser.url.contains("resource=podz"), "{}", browser.url);
    browser.then(json!({"choose": {"resource": "configmaps"}}));
    assert!(!browser.shows(&format!("There is no namespace “{absent}”")).contains("Watching"));
    cluster.create("/api/v1/namespaces", &json!({"metadata": {"name": absent}}));
    browser.shows("Watching");

    browser.click("Streams").then(json!({"fill": {"user": "nobody"}, "keys": ["Enter"]}));
    assert!(!browser.shows("“nobody” has no open stream").contains("No stream is open"));

    root.propylon("user lock leaver", 0);
    until("the lock is listed", || root.ok("get userlocks").contains("leaver"));
    browser.click("Locks").click("Unlock leaver");
    root.ok("delete userlock leaver");
    assert!(!browser.click("Unlock").shows("It was already gone").contains("Unlocked"));
    browser.shows("Nobody is locked");

    // The second click comes before the answer, and then after it, when Done lies under the pointer.
    let press = |label: &str, counts: &str| {
        format!(
            "{counts}.forEach((detail) => [...document.querySelectorAll('dialog button')]
                .find((button) => button.textContent === '{label}')
                .dispatchEvent(new MouseEvent('click', {{detail, bubbles: true, cancelable: true}})))"
        )
    };
    browser.click("Tokens").click("New token").then(json!({"fill": {"description": "made-once"}}));
    browser.evaluate(&press("Create token", "[1, 1, 2]"));
    browser.shows("only this once");
    browser.evaluate(&press("Done", "[2]"));
    assert_eq!(browser.evaluate("document.querySelectorAll('dialog[open]').length"), 1);
    browser.click("Done").shows("made-once");
    let tokens = client.get("/apis/oauth.openshift.io/v1/useroauthaccesstokens").send().ok().json();
    let items = tokens["items"].as_array().unwrap();
    assert_eq!(items.iter().filter(|token| token.to_string().contains("made-once")).count(), 1);
}
