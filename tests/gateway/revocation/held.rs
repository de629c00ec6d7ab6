//! One user's streams of every kind, spread over two gateways.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::Sender;

use super::{assert_delivers, config_maps, last_words, watch};
use crate::support::*;

pub struct Held {
    namespace: String,
    /// With any `--as`.
    probes: [Client; 2],
    watch: Pieces,
    websocket_watch: WebSocket,
    kubectl_watch: Process,
    logs: (Process, Sender<&'static str>),
    /// An exec and an attach over websockets.
    shells: [Process; 2],
    spdy_shell: Process,
    port_forward: (Process, TcpStream),
}

impl Held {
    /// The namespace gets a pod.
    pub fn open(
        cluster: &Cluster,
        gateways: &[Gateway; 2],
        credential: &Credential,
        target: Option<&str>,
        namespace: &str,
    ) -> Self {
        cluster.pod(namespace, "web");
        cluster.config_map(namespace, "first");
        let probes = gateways.each_ref().map(|gateway| gateway.client(credential).acting_as(target));
        for probe in &probes {
            until("the gateway lets the user in", || probe.get(&config_maps(namespace)).status() == 200);
        }
        let flags =
            format!("-n {namespace}{}", target.map(|target| format!(" --as {target}")).unwrap_or_default());
        let kubectl = |index: usize, transport, line: &str| {
            gateways[index].kubectl(credential).over(transport).spawn(&format!("{flags} {line}"))
        };
        let log = cluster.kubelet.log(namespace);
        log.send("a line\n").unwrap();
        let mut forwarder = kubectl(0, Transport::WebSocket, "port-forward --address 127.0.0.1 web :80");
        let port: u16 = forwarder.wait_for("the port is forwarded", |process| {
            process.stdout().split_once("127.0.0.1:")?.1.split_once(" ->")?.0.parse().ok()
        });
        let forwarded = TcpStream::connect(("127.0.0.1", port)).unwrap();
        forwarded.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut held = Self {
            namespace: namespace.to_owned(),
            watch: watch(&probes[0], namespace),
            websocket_watch: probes[1]
                .websocket(&format!("{}?watch=1", config_maps(namespace)), &[])
                .unwrap(),
            kubectl_watch: kubectl(1, Transport::WebSocket, "get configmaps -w"),
            logs: (kubectl(0, Transport::WebSocket, "logs -f web"), log),
            shells: [
                kubectl(1, Transport::WebSocket, "exec -i web -- cat"),
                kubectl(0, Transport::WebSocket, "attach -i web"),
            ],
            spdy_shell: kubectl(1, Transport::Spdy, "exec -i web -- cat"),
            port_forward: (forwarder, forwarded),
            probes,
        };
        held.kubectl_watch.wait_for_stdout("first");
        held.assert_alive(cluster);
        held
    }

    /// Sends something new through each.
    pub fn assert_alive(&mut self, cluster: &Cluster) {
        assert_delivers(cluster, &self.namespace, &mut self.watch);
        let news = unique("news");
        cluster.config_map(&self.namespace, &news);
        while !self.websocket_watch.event().ends_with(&news) {}
        self.kubectl_watch.wait_for_stdout(&news);
        self.logs.1.send(format!("{news}\n").leak()).unwrap();
        self.logs.0.wait_for_stdout(&news);
        for shell in self.shells.iter_mut().chain([&mut self.spdy_shell]) {
            shell.write_stdin(format!("{news}\n").as_bytes());
            shell.wait_for_stdout(&news);
        }
        let mut answer = [0; 4];
        self.port_forward.1.write_all(b"ping").unwrap();
        self.port_forward.1.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"PING");
    }

    /// Each has been told `why` where its protocol has room for that, and new requests are refused.
    pub fn assert_revoked(mut self, code: u16, why: &str) {
        let message = last_words(self.watch, code);
        assert!(message.contains(why), "{message}");
        let (last_event, close_code, reason) = self.websocket_watch.ending();
        assert_eq!((&last_event["object"]["code"], close_code), (&json!(code), 1008), "{reason}");

        let watched = self.kubectl_watch.exit();
        assert!(watched.stdout.contains(why), "{watched:?}");
        assert_eq!(self.logs.0.exit().code, Some(1));
        for shell in &mut self.shells {
            let output = shell.exit();
            assert!(output.code == Some(1) && output.stderr.contains("1008"), "{output:?}");
        }
        self.spdy_shell.exit();
        assert_eq!(self.port_forward.0.exit().code, Some(1));
        for probe in self.probes {
            probe.get(&config_maps(&self.namespace)).send().refused_by_gateway(code);
        }
    }
}
