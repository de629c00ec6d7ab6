//! Odd paths and queries go upstream unchanged, and are read as the API server reads them.

use crate::support::*;

in_both_modes!(are_read_as_the_api_server_reads_them, reach_the_api_server_unchanged);

const TARGETS: [&str; 31] = [
    "/api/v1/namespaces/a/pods/p%2Flog",
    "/api/v1/namespaces/a%2fsecrets",
    "/api%2Fv1/namespaces/a/pods",
    "/%61pi/v1/p%6fds",
    "/api/v1/namespaces/a/pods/p%252Flog",
    "//api/v1/pods",
    "/api//v1/pods",
    "/api/v1//pods",
    "/api/v1/namespaces//pods",
    "/api/v1/namespaces/a/pods//log",
    "/api/v1/namespaces/a/pods/",
    "/api/v1/namespaces/a/pods/../secrets",
    "/api/v1/namespaces/a/pods/%2e%2e/secrets",
    "/api/v1/namespaces/a/./pods",
    "/version/../api/v1/secrets",
    "/api/v1/namespaces/a/pods;x=1/p",
    "/api/v1/namespaces/a/pods/a+b%20c%C3%A9",
    "/api/v1/watch/namespaces/a/pods",
    "/api/v1/proxy/nodes/n/x",
    "/api/v1/pods?watch=false&watch=true",
    "/api/v1/pods?timeoutSeconds=1&watch=true&watch=false",
    "/api/v1/pods?timeoutSeconds=1&watch",
    "/api/v1/pods?timeoutSeconds=1&w%61tch=1",
    "/api/v1/pods?Watch=1",
    "/api/v1/pods?x=1;watch=true",
    "/api/v1/pods?watch=true;x=1",
    "/api/v1/pods?watch=%zz",
    "/api/v1/pods?fieldSelector=metadata.name%3Da&fieldSelector=metadata.name%3Db",
    "/api/v1/pods?fieldSelector=metadata.name=a&limit=x",
    "/api/v1/pods?fieldSelector=metadata.name=a;b&&x=+%2B",
    "/api/v1/pods?",
];

fn are_read_as_the_api_server_reads_them(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    // Outside system:authenticated, so that even discovery paths are refused.
    let groups = ["system:unauthenticated"];
    // The API server closes such a caller's HTTP/2 connection after each request.
    let direct = cluster.api.client(&Credential::direct("stranger", &groups)).speaking(Version::HTTP_11);
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let through = gateway.client(&Credential::user("stranger", &groups)).speaking(version);
        for target in TARGETS {
            // A refusal spells out the verb, resource, namespace and name that were read.
            let theirs = direct.get(target).send().refused(403);
            assert_eq!(through.get(target).send().refused_by_gateway(403), theirs, "{target}");
        }
    }
}

fn reach_the_api_server_unchanged(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    let client = gateway.client(&Credential::user("root", &["system:masters"]));
    for target in
        TARGETS.into_iter().filter(|target| !target.contains("/watch/") && !target.contains("timeout"))
    {
        assert_eq!(cluster.api.audit_event(&client.get(target).send())["requestURI"], target);
    }
}

#[test]
fn go_up_byte_for_byte_on_either_protocol() {
    for protocol in ["h2", "http/1.1"] {
        let upstream = StandIn::offering(Mode::FrontProxy, &[protocol]);
        // Otherwise a watch's query gains a parameter.
        let gateway = upstream.gateway(json!({"streams": {"resumeWatches": false}}));
        for version in [Version::HTTP_11, Version::HTTP_2] {
            let client = gateway.client(&Credential::user("root", &["system:masters"])).speaking(version);
            for target in TARGETS {
                assert_eq!(client.get(target).status(), 200, "{target}");
                assert_eq!(upstream.only().target, target);
            }
            client.get("/x?b=%7e+&access_token=t&a=1;2&&b").send().ok();
            assert_eq!(upstream.only().target, "/x?b=%7e+&a=1;2&&b");
        }
    }
}

#[test]
fn a_dot_segment_is_refused_where_the_upstream_might_resolve_it() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    let client = gateway.client(&staff_certificate());
    for target in ["/a/../b", "/a/./b", "/a/..", "/a/%2e%2E/b", "/a/.%2e/b", "/a%2f..%2fb", "/a/..?x"] {
        assert_eq!(client.get(target).status(), 400, "{target}");
    }
    upstream.assert_untouched();
    for target in ["/.well-known/a", "/a..b/...", "/a?path=/../b"] {
        assert_eq!(client.get(target).status(), 200, "{target}");
    }
}

#[test]
fn a_request_cannot_choose_its_upstream() {
    let (upstream, other) = (StandIn::start(Mode::Plain), Port::reserve());
    let gateway = upstream.gateway(json!({}));
    let send = |line: String| {
        let mut socket = gateway.client(&staff_certificate()).socket();
        socket.send_head(&line, &[]);
        socket.read_reply()
    };
    send(format!("GET http://{}/x", other.address())).ok();
    assert_eq!(upstream.only().target, "/x");
    send(format!("CONNECT {}", other.address())).refused(405);
    upstream.assert_untouched();
}
