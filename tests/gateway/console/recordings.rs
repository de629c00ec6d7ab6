//! The Recordings and Activity pages, with shells that really ran.

use super::stage::{HOSTILE, OWN_API, Stage, assert_fits, own_token};
use crate::support::browser::Browser;
use crate::support::*;

/// This has colour, a link, a write to the clipboard, a title, and a count that would hang the tab.
const OUTPUT: &str = "first\n\x1b[38;2;1;2;3mthe needle\x1b[0m\n\
    \x1b]8;;https://link.invalid\x07link\x1b]8;;\x07\x1b]52;c;aGFybQ==\x07\x1b]0;harm\x07\x1b[2147483647S\n";
const LINES: &str =
    "[...document.querySelectorAll('.screen > div > div')].map((line) => line.textContent).filter(Boolean)";
const HARM: &str = "navigator.clipboard.readText().then((copied) =>
    [copied === 'harm', document.title, typeof window.harmed, document.querySelectorAll('img, .screen a').length])";
const HAS_PLAYER: &str =
    "performance.getEntriesByType('resource').some(({name}) => name.includes('/vendor/'))";

/// Each line starts at the left edge, though a pipe ends it with a bare line feed.
#[track_caller]
fn assert_plays(browser: &mut Browser) {
    browser.holds(&format!("{LINES}.join('|') === 'first|the needle|link|{HOSTILE}'"));
    assert_eq!(browser.evaluate(HARM), json!([false, "Recordings · Propylon", "undefined", 0]));
}

#[test]
#[ignore = "needs a control plane, kubectl and Chromium"]
fn a_shell_is_found_by_search_and_on_the_timeline_and_played_by_those_who_may() {
    let cluster = Cluster::shared();
    let audit = json!({"archive": true, "policyFile": audit_policy("Metadata", &[])});
    let mut stage = Stage::with(&cluster, json!({"recording": {}, "audit": audit}));
    let (namespace, worker) = cluster.tenant();
    cluster.pod(&namespace, "web");
    let credential = Credential::user(&worker, &[]);
    let (client, pod) = (stage.site.client(&credential), format!("/api/v1/namespaces/{namespace}/pods/web"));
    until("the gateway knows of the tenant", || client.get(&pod).status() == 200);
    let kubectl = stage.site.kubectl(&credential);
    let mut hostile = kubectl.command(&format!("-n {namespace} exec web -- echo"));
    hostile.arg(HOSTILE);
    assert_eq!(Process::spawn(hostile).wait().code, Some(127));
    let mut shell = kubectl.spawn(&format!("-n {namespace} exec -i web -- cat"));
    shell.write_stdin(format!("{OUTPUT}{HOSTILE}\n").as_bytes());
    assert_eq!(shell.wait().code, Some(0));

    let page = stage.sign_in_at("activity").shows("You do not have access to this");
    assert!(!page.contains("Recordings") && !page.contains(&worker), "{page}");
    let (own, api) = (stage.site.bearer(&own_token(&mut stage.browser)), format!("/apis/{OWN_API}/v1"));
    cluster.grant(&stage.user, "", &[rule("list", OWN_API, "recordings activities")]);
    until("both shells have ended", || {
        let reply = own.get(&format!("{api}/recordings?fieldSelector=status.phase%3DComplete")).send();
        reply.json()["items"].as_array().is_some_and(|items| items.len() == 2)
    });
    stage.browser.open(&stage.url("recordings"));
    let page = stage.browser.shows("Exit 127");
    assert!(page.contains(HOSTILE) && page.contains(&worker), "{page}");
    // The right to list is not the right to read.
    assert!(!stage.browser.click("cat").shows("You do not have access to this").contains("needle"));
    stage.browser.click("All recordings").shows("Exit 127");
    let refusals = stage.browser.seen["errors"].clone();

    cluster.grant(&stage.user, "", &[rule("get", OWN_API, "recordings")]);
    until("the gateway knows of the grant", || {
        own.get(&format!("{api}/recordings?search=needle")).send().text().contains("the needle")
    });
    let timeline = stage.url(&format!("activity?user={worker}"));
    let browser = stage.browser.then(json!({"screen": {"width": 360, "dark": true}}));
    browser.then(json!({"fill": {"search": "NEEDLE"}, "keys": ["Enter"]}));
    assert!(!browser.shows("the needle").contains("Exit 127"));
    assert_eq!(browser.evaluate(HAS_PLAYER), false);
    assert_eq!(browser.evaluate("location.href.includes('NEEDLE')"), false);
    browser.click("the needle").holds(&format!("{LINES}.includes('the needle')"));
    assert!(browser.url.contains("&at="), "{}", browser.url);
    assert_plays(browser.click("Play"));
    assert!(browser.shows("Intact").contains(&format!("{namespace}/web")));
    assert_fits(browser);
    assert!(browser.download("Download").contains("the needle"));

    until("both shells are on the timeline", || {
        let reply = own.get(&format!("{api}/activities?user={worker}")).send();
        reply.text().matches("\"recording\":").count() >= 2
    });
    browser.open(&timeline);
    assert!(!browser.shows("pods/exec web").contains("get pods web"));
    assert_fits(browser);
    browser.then(json!({"choose": {"reads": "true"}})).shows("get pods web");
    assert!(browser.url.ends_with("reads=true"), "{}", browser.url);
    // The newest shell comes first.
    browser.evaluate("document.querySelector('tbody a').click()");
    assert_plays(browser);
    assert_eq!(browser.seen["errors"], refusals);
}
