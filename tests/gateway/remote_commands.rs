//! exec, attach, cp and port-forward, over both of kubectl's transports.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use crate::support::*;

in_both_modes!(
    exec,
    exec_to_a_slow_reader,
    attach,
    cp,
    port_forward,
    a_websocket_needs_create_as_well_as_get
);

/// Gives `test` a kubectl and the flag that selects the namespace of a pod named `web`.
fn on_each_transport(mode: Mode, subresource: &str, test: impl Fn(&Kubectl, &str)) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, json!({}));
    for (transport, verb) in [(Transport::WebSocket, "get"), (Transport::Spdy, "create")] {
        eprintln!("over {transport:?}");
        let (namespace, user) = cluster.tenant();
        cluster.pod(&namespace, "web");
        let credential = Credential::user(&user, &[]);
        // Leaves an HTTP/2 connection in the pool, which an upgrade cannot use.
        gateway.client(&credential).whoami().send().ok();
        test(&gateway.kubectl(&credential).over(transport), &format!("-n {namespace}"));

        // kubectl falls back to SPDY without a word, so ask the API server what it saw.
        let events = eventually("the upgrade is audited", || {
            let events = cluster.api.audit_events(&format!("/{namespace}/pods/web/{subresource}"));
            Some(events).filter(|events| !events.is_empty())
        });
        for event in events {
            assert_eq!(event["verb"], verb, "{event}");
            assert_eq!(event.get("impersonatedUser").unwrap_or(&event["user"])["username"], user);
        }
    }
}

fn exec(mode: Mode) {
    on_each_transport(mode, "exec", |kubectl, namespace| {
        for code in [0, 42] {
            let output = kubectl.run(&format!("{namespace} exec web -- exit {code}"));
            assert_eq!((output.code, &output.stdout[..]), (Some(code), "out\n"), "{output:?}");
            assert!(output.stderr.starts_with("err\n"), "{output:?}");
        }
        converse(kubectl.spawn(&format!("{namespace} exec -i web -- cat")));
    });
}

fn attach(mode: Mode) {
    on_each_transport(mode, "attach", |kubectl, namespace| {
        converse(kubectl.spawn(&format!("{namespace} attach -i web")));
    });
}

fn converse(mut echo: Process) {
    for words in ["ping", "pong"] {
        echo.write_stdin(words.as_bytes());
        echo.wait_for_stdout(words);
    }
    let output = echo.wait();
    assert_eq!((output.code, &output.stdout[..]), (Some(0), "pingpong"), "{output:?}");
}

fn exec_to_a_slow_reader(mode: Mode) {
    // More than the socket buffers on the way hold.
    const LENGTH: usize = 24 << 20;
    on_each_transport(mode, "exec", |kubectl, namespace| {
        let (mut process, mut stdout) =
            Process::spawn_piped(kubectl.command(&format!("{namespace} exec web -- emit {LENGTH} 3")));
        let reader = std::thread::spawn(move || {
            let mut received = Vec::new();
            while stdout.by_ref().take(256 << 10).read_to_end(&mut received).unwrap() > 0 {
                std::thread::sleep(Duration::from_millis(10));
            }
            received
        });
        assert_eq!(process.wait().code, Some(3));
        let received = reader.join().unwrap();
        assert!(received == pattern(LENGTH), "got {} bytes", received.len());
    });
}

fn cp(mode: Mode) {
    on_each_transport(mode, "exec", |kubectl, namespace| {
        let content = pattern(3_000_001);
        kubectl.home.write("up", &content);
        kubectl.ok(&format!("{namespace} cp up web:/data/file"));
        kubectl.ok(&format!("{namespace} cp web:/data/file down"));
        assert!(std::fs::read(kubectl.home.join("down")).unwrap() == content);
    });
}

fn port_forward(mode: Mode) {
    on_each_transport(mode, "portforward", |kubectl, namespace| {
        let mut forward = kubectl.spawn(&format!("{namespace} port-forward --address 127.0.0.1 web :80"));
        forward.wait_for_stdout(" -> 80");
        let address = forward.stdout().split(' ').nth(2).unwrap().to_owned();
        for words in ["first", "second"] {
            let mut stream = TcpStream::connect(&address).unwrap();
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            stream.write_all(words.as_bytes()).unwrap();
            stream.shutdown(Shutdown::Write).unwrap();
            assert_eq!(std::io::read_to_string(stream).unwrap(), words.to_uppercase());
        }
    });
}

fn a_websocket_needs_create_as_well_as_get(mode: Mode) {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace();
    cluster.pod(&namespace, "web");
    let gateway = cluster.gateway(mode, json!({}));
    for verbs in ["get", "create", "get create"] {
        let user = unique("user");
        cluster.grant(&user, &namespace, &[rule(verbs, "", "pods/exec pods/attach pods/portforward")]);
        let client = gateway.client(&Credential::user(&user, &[]));
        for (subresource, protocol) in [
            ("exec?command=cat&stdout=true", "v5.channel.k8s.io"),
            ("attach?stdout=true", "v5.channel.k8s.io"),
            ("portforward", "SPDY/3.1+portforward.k8s.io"),
        ] {
            let target = format!("/api/v1/namespaces/{namespace}/pods/web/{subresource}");
            match client.websocket(&target, &[("sec-websocket-protocol", protocol)]) {
                Ok(_) => assert_eq!(verbs, "get create", "{subresource}"),
                Err(reply) => {
                    assert_ne!(verbs, "get create", "{reply:?}");
                    assert!(reply.status == 403 && !reply.is_from_api_server(), "{reply:?}");
                }
            }
        }
    }
}
