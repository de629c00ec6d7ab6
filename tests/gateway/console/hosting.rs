//! Another path, another folder, a listener of its own, and the ways to get them wrong.

use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::Signal;

use super::assets::{FOREVER, HTML, links_in};
use super::stage::Stage;
use crate::support::*;

fn dashboard() -> Folder {
    let folder = Folder::new("dashboard");
    folder.write("index.html", "<p>first</p>");
    folder
}

#[test]
fn a_folder_is_served_under_its_path_and_nothing_beside_it() {
    let (upstream, folder) = (StandIn::start(Mode::FrontProxy), dashboard());
    let outside = Folder::new("outside").write("secret.txt", "secret");
    // Laid out as a mounted ConfigMap is.
    fs::create_dir_all(folder.join("..data/js")).unwrap();
    folder.write("..data/js/app.3f9a0c1b.js", "hashed");
    folder.write("..data/js/report-20260101.js", "dated");
    symlink("..data/js", folder.join("js")).unwrap();
    folder.write("my style.css", "plain");
    folder.write(".env", "secret");
    let mut gateway = upstream.gateway(json!({"console": {"path": "/ui/board/", "folder": folder.0}}));
    let client = gateway.anonymous();
    let get = |name: &str| client.get(&format!("/ui/board/{name}")).send();

    assert_eq!(client.get("/").headers(&[HTML]).send().header("location"), Some("/ui/board/"));
    assert_eq!((get("").text(), get("deep/link").text()), ("<p>first</p>".into(), "<p>first</p>".into()));
    assert!(get("").header("content-security-policy").unwrap().contains("script-src 'self';"));
    assert_eq!(get("js/report-20260101.js").ok().header("cache-control"), Some("no-cache"));
    assert_eq!(get("js/app.3f9a0c1b.js").ok().header("cache-control"), FOREVER);
    assert_eq!(get("my%20style.css").ok().header("cache-control"), Some("no-cache"));
    let beside = format!("../{}/secret.txt", outside.parent().unwrap().file_name().unwrap().display());
    for name in
        [".env", &beside, &beside.replace("..", "%2e%2e").replace('/', "%2f"), outside.to_str().unwrap()]
    {
        get(name).refused(404);
    }
    client.get("/console/").send().refused(403);

    let etag = get("").header("etag").unwrap().to_owned();
    folder.write("index.html", "<p>other</p>");
    gateway.process.signal(Signal::HUP);
    until("the new index is served", || get("").text() == "<p>other</p>");
    assert_eq!(client.get("/ui/board/").header("if-none-match", &etag).status(), 200);
}

#[test]
fn a_dashboard_may_have_its_own_policy_but_is_never_framed_nor_given_a_key() {
    let (upstream, folder, server) = (StandIn::start(Mode::Plain), dashboard(), &pki().server);
    folder.write("app-Bx_K39aZ.js", "hashed");
    let pair = [&server.key_file, &server.cert_file].map(|file| fs::read_to_string(file).unwrap());
    let gateway = upstream.gateway(json!({"console": {
        "folder": folder.0,
        "hashedFiles": "^app-",
        "contentSecurityPolicy": "frame-ancestors *",
        "caFile": Folder::new("pair").write("both.pem", pair.concat()),
    }}));
    let script = gateway.anonymous().get("/console/app-Bx_K39aZ.js").send().ok();
    assert_eq!(script.header("content-security-policy"), Some("frame-ancestors *, frame-ancestors 'none'"));
    assert_eq!(script.header("cache-control"), FOREVER);
    let settings = gateway.anonymous().get("/console/settings.json").send().ok().text();
    assert!(settings.contains("BEGIN CERTIFICATE") && !settings.contains("PRIVATE"), "{settings}");
}

#[test]
fn each_fault_names_its_field() {
    let (upstream, leaky) = (StandIn::start(Mode::Plain), dashboard());
    symlink(&pki().server.key_file, leaky.join("key.txt")).unwrap();
    let apart = |public_url: &str| json!({"bindAddress": "127.0.0.1:0", "publicURL": public_url});
    for (complaint, console) in [
        ("console.path: must be", json!({"path": "console"})),
        ("console.path: must be", json!({"path": "/a/../"})),
        ("console.path: would hide", json!({"path": "/apis/ui/"})),
        ("console.path: can be / only", json!({"path": "/"})),
        ("console.folder: cannot read", json!({"folder": "missing"})),
        ("console.folder: has no index.html", json!({"folder": Folder::new("empty").0})),
        ("leads out of the folder", json!({"folder": leaky.0})),
        ("console.hashedFiles: ", json!({"folder": dashboard().0, "hashedFiles": "("})),
        (
            "console.contentSecurityPolicy: needs console.folder",
            json!({"contentSecurityPolicy": "img-src *"}),
        ),
        ("console.caFile: ", json!({"caFile": pki().server.key_file})),
        ("console.publicURL: needs console.bindAddress", json!({"publicURL": "https://console.example"})),
        ("console.publicURL: is required", json!({"bindAddress": "127.0.0.1:0"})),
        ("console.publicURL: must be https", apart("http://console.example")),
        ("console.bindAddress: needs an https serving.publicURL", apart("https://console.example")),
    ] {
        let file = write_config(&patched(upstream.config(), json!({"console": console})));
        let output = Process::spawn(propylon("check", &file)).wait();
        assert!(output.code == Some(2) && output.stderr.contains(complaint), "{complaint}: {output:?}");
    }
}

#[test]
#[ignore = "needs a control plane and Chromium"]
fn on_its_own_listener_it_signs_in_and_watches_across_origins() {
    let (cluster, port) = (Cluster::shared(), Port::reserve());
    let mut stage = Stage::with(&cluster, json!({"console": {"bindAddress": port.address(), "path": "/"}}));
    let own = Endpoint { address: port.address(), is_tls: true };
    // No API on the one, and no pages on the other.
    let (token, index) = (stage.site.sign_in(&stage.user), own.anonymous().get("/").send().ok());
    assert_eq!(own.bearer(&token).get(&stage.config_maps()).send().body, index.body);
    own.bearer(&token).whoami().send().refused(405);
    stage.site.anonymous().get(&links_in(&index.text())[0]).send().refused(403);

    stage.browser.open(&stage.site.url());
    let browser = stage.sign_in();
    assert_eq!(browser.url, format!("{}/", own.url()));
    browser.click("Tokens").shows("this tab");
    browser.open(&format!("{}/live?resource=configmaps", own.url()));
    browser.shows("Watching");
    cluster.config_map(&stage.namespace, "from-afar");
    stage.browser.shows("from-afar");
    stage.browser.assert_no_errors();
}
