//! The built-in files, and the way to them.

use std::io::Read;

use regex::Regex;

use crate::support::*;

pub const HTML: (&str, &str) = ("accept", "text/html,application/xhtml+xml,*/*;q=0.8");
pub const FOREVER: Option<&str> = Some("public, max-age=31536000, immutable");

fn start() -> (StandIn, Gateway) {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({"console": {}}));
    (upstream, gateway)
}

/// What the page loads.
pub fn links_in(page: &str) -> Vec<String> {
    let links = Regex::new(r#"(?:href|src)="([^"]*)""#).unwrap();
    links.captures_iter(page).map(|link| link[1].to_owned()).collect()
}

#[test]
fn the_index_has_a_strict_policy_and_loads_only_hashed_files_of_its_own() {
    let (upstream, gateway) = start();
    let index = gateway.anonymous().get("/console/").send().ok();
    assert_eq!(index.header("content-type"), Some("text/html; charset=utf-8"));
    assert_eq!(index.header("cache-control"), Some("no-cache"));
    let policy = index.header("content-security-policy").unwrap();
    for directive in
        ["default-src 'none'", "script-src 'self'", "connect-src 'self'", "frame-ancestors 'none'"]
    {
        assert!(policy.split("; ").any(|its| its == directive), "no {directive} in {policy}");
    }
    assert!(!policy.contains("unsafe"), "{policy}");
    let page = index.text();
    assert_eq!(page.matches("<script").count(), page.matches(".js\"></script>").count(), "{page}");

    let (links, hashed) = (links_in(&page), Regex::new("^/console/assets/[0-9a-f]{16}/").unwrap());
    assert!(links.len() > 10 && !page.contains("vendor/"), "{page}");
    for link in links {
        assert!(hashed.is_match(&link), "{link}");
        let file = gateway.anonymous().get(&link).send().ok();
        assert_eq!(file.header("cache-control"), FOREVER, "{link}");
        assert_eq!(file.header("x-content-type-options"), Some("nosniff"));
        assert!(
            !file.text().replace("http://www.w3.org/2000/svg", "").contains("://"),
            "{link} names a site"
        );
    }
    upstream.assert_untouched();
}

#[test]
fn files_are_compressed_on_request_and_not_sent_again() {
    let (_upstream, gateway) = start();
    let client = gateway.anonymous();
    let script = links_in(&client.get("/console/").send().text()).pop().unwrap();
    let plain = client.get(&script).send().ok();
    assert_eq!(plain.header("content-type"), Some("text/javascript; charset=utf-8"));
    assert_eq!((plain.header("content-encoding"), plain.header("vary")), (None, Some("Accept-Encoding")));

    let packed = client.get(&script).header("accept-encoding", "br, GZIP;q=0.5").send().ok();
    assert_eq!(packed.header("content-encoding"), Some("gzip"));
    let mut unpacked = Vec::new();
    flate2::read::GzDecoder::new(&packed.body[..]).read_to_end(&mut unpacked).unwrap();
    assert!(unpacked == plain.body && packed.body.len() < plain.body.len());
    assert_eq!(client.get(&script).header("accept-encoding", "gzip;q=0").send().body, plain.body);

    let etag = plain.header("etag").unwrap();
    for held in [etag, &format!("\"other\", W/{etag}")] {
        let again = client.get(&script).header("if-none-match", held).send();
        assert_eq!((again.status, again.body.len(), again.header("etag")), (304, 0, Some(etag)));
    }
    assert_eq!(client.get(&script).header("if-none-match", packed.header("etag").unwrap()).status(), 200);
    let head = client.request(Method::HEAD, &script).send().ok();
    assert_eq!((head.header("content-length"), head.body.len()), (plain.header("content-length"), 0));
}

#[test]
fn a_deep_link_gets_the_index_and_a_missing_file_does_not() {
    let (upstream, gateway) = start();
    let client = gateway.anonymous();
    let index = client.get("/console/").send().ok().body;
    assert_eq!(client.get("/console/live?namespace=a").send().ok().body, index);
    assert_eq!(client.get("/console/a/b.example").headers(&[HTML]).send().ok().body, index);
    client.get("/console/assets/0000000000000000/main.js").send().refused(404);
    client.post("/console/", &json!({})).send().refused(405);
    assert_eq!(client.get("/console").send().header("location"), Some("/console/"));
    client.get("/consoles").send().refused(403);
    upstream.assert_untouched();
}

#[test]
fn only_a_browser_is_redirected_from_the_root() {
    let (upstream, gateway) = start();
    let redirect = gateway.anonymous().get("/").headers(&[HTML]).send();
    assert_eq!((redirect.status, redirect.header("location")), (302, Some("/console/")));

    let without = upstream.gateway(json!({}));
    without.anonymous().get("/").headers(&[HTML]).send().refused(403);
    without.anonymous().get("/console/").send().refused(403);
    for (method, credential, accept) in [
        (Method::HEAD, Credential::None, HTML.1),
        (Method::GET, Credential::None, "*/*"),
        (Method::GET, staff_certificate(), "application/json"),
        (Method::GET, Credential::Token(staff_token("ann")), HTML.1),
    ] {
        let [on, off] = [&gateway, &without].map(|gateway| {
            let reply =
                gateway.client(&credential).request(method.clone(), "/").header("accept", accept).send();
            (reply.status, reply.headers.get("content-type").cloned(), reply.body)
        });
        assert_eq!(on, off, "{method} {accept}");
    }
}

#[test]
fn a_sign_ins_code_is_not_logged() {
    let (_upstream, gateway) = start();
    gateway.anonymous().get("/console/?code=sha256%7Emarker&state=shown").send().ok();
    until("the request is logged", || gateway.log().contains("state=shown"));
    assert!(!gateway.log().contains("marker"));
}
