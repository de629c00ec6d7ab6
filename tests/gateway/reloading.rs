//! Files and the configuration change under load, and no client notices.

use std::path::Path;

use rustix::process::Signal;

use crate::support::*;

/// A folder that changes as a mounted Secret does: all files at once, by a swapped symlink.
struct Mount(Folder);

impl Mount {
    fn swap(&self, files: &[(&str, Vec<u8>)]) {
        let version = Folder::new("version");
        for (name, content) in files {
            version.write(name, content);
            let _ = std::os::unix::fs::symlink(Path::new("..data").join(name), self.0.join(name));
        }
        std::os::unix::fs::symlink(&version.0, self.0.join("..next")).unwrap();
        std::fs::rename(self.0.join("..next"), self.0.join("..data")).unwrap();
    }
}

fn read(path: &Path) -> Vec<u8> {
    std::fs::read(path).unwrap()
}

fn reloads(gateway: &Gateway, result: &str) -> f64 {
    gateway.metric("propylon_reloads_total", &[("result", result)])
}

#[test]
fn certificates_cas_and_tokens_rotate_under_load() {
    for mode in [Mode::FrontProxy, Mode::Impersonation] {
        let (upstream, mount, next_ca) =
            (StandIn::start(mode), Mount(Folder::new("mount")), Authority::new("next"));
        let publish = |life: i64, more_cas: &str| {
            let server = pki().cluster.issue(Subject { valid: -60..life, ..Subject::server() });
            let proxy = pki()
                .front_proxy
                .issue(Subject { valid: -60..life, ..Subject::user("front-proxy-client", &[]) });
            mount.swap(&[
                ("tls.crt", read(&server.cert_file)),
                ("tls.key", read(&server.key_file)),
                ("proxy.crt", read(&proxy.cert_file)),
                ("proxy.key", read(&proxy.key_file)),
                ("clients.crt", (pki().clients.pem() + more_cas).into()),
                ("upstream.crt", (pki().cluster.pem() + more_cas).into()),
                ("token", format!("token-{life}\n").into()),
            ]);
        };
        publish(1000, "");
        let file = |name| mount.0.join(name);
        let mut kubeconfig = upstream.endpoint().kubeconfig(&Credential::None);
        kubeconfig["users"][0]["user"] = json!({"tokenFile": file("token")});
        let request_header = (mode == Mode::FrontProxy)
            .then(|| json!({"certFile": file("proxy.crt"), "keyFile": file("proxy.key")}));
        let gateway = upstream.gateway(json!({
            "serving": {"certFile": file("tls.crt"), "keyFile": file("tls.key")},
            "upstream": {"kubeconfig": mount.0.write("kubeconfig", kubeconfig.to_string()), "caFile": file("upstream.crt"), "requestHeader": request_header},
            "authentication": {"x509": {"clientCAFile": file("clients.crt")}},
        }));
        let client = gateway.client(&staff_certificate());
        let newcomer = gateway
            .client(&Credential::Certificate(next_ca.issue(Subject::user("nina", &["staff"]))))
            .speaking(Version::HTTP_11);
        assert_eq!(newcomer.get("/x").status(), 401);
        let (feed, mut watch) = upstream.watch(&client);
        client.get("/x").send().ok();
        let old_port = upstream.take().pop().unwrap().peer_port;

        // Half of them on new connections, which meet each new certificate.
        let request = |number: usize| {
            client.speaking([Version::HTTP_2, Version::HTTP_11][number % 2]).post("/x", &json!({}))
        };
        Load::during(request, |_| {
            publish(9000, &next_ca.pem());
            until("the new CA counts", || newcomer.get("/x").status() == 200);
            let expiry = |name| {
                gateway.metric("propylon_certificate_expiry_timestamp_seconds", &[("certificate", name)])
                    as i64
            };
            until("the new certificate is served", || expiry("serving") > now() + 5000);
            until("the new credential goes up, on a new connection", || {
                upstream.take().pop().is_some_and(|seen| match mode {
                    Mode::FrontProxy => {
                        seen.peer_port != old_port && expiry("upstream.requestHeader") > now() + 5000
                    }
                    _ => seen.values("authorization") == ["Bearer token-9000"],
                })
            });

            std::fs::write(file("tls.crt"), read(&pki().cluster.issue(Subject::server()).cert_file)).unwrap();
            until("the half-written pair is passed over", || {
                gateway.log().contains("does not match the certificate")
            });
        });
        feed.send("{}\n");
        watch.expect("{}\n");
    }
}

#[test]
fn sighup_applies_a_good_configuration_and_passes_over_a_bad_one() {
    let upstream = StandIn::start(Mode::FrontProxy);
    let config = patched(upstream.config(), json!({"store": {"embedded": {"path": "data"}}}));
    let file = write_config(&config);
    let mut gateway = Gateway::launch(&file, "info").ready();
    let (alice, robot) = (gateway.client(&staff_certificate()), gateway.bearer(&staff_token("robot")));
    let (feed, mut watch) = upstream.watch(&robot);
    let (mut near, mut far) = upstream.tunnel(&robot, "SPDY/3.1");
    alice.get("/x").send().ok();

    Load::during(
        |_| robot.post("/x", &json!({})),
        |_| {
            let mut reload = |patch: Value, result| {
                let before = reloads(&gateway, result);
                std::fs::write(&file, patched(config.clone(), patch).to_string()).unwrap();
                gateway.process.signal(Signal::HUP);
                until("the reload is over", || reloads(&gateway, result) > before);
            };
            reload(json!({"authentication": {"x509": null}, "servng": {}}), "failure");
            reload(
                json!({"authentication": {"x509": null}, "serving": {"bindAddress": "127.0.0.1:1"}}),
                "failure",
            );
            alice.get("/x").send().ok();
            reload(
                json!({"authentication": {"x509": {"clientCAFile": Authority::new("other").file}}}),
                "success",
            );
            until("her open connection has lost its access", || alice.get("/x").status() == 401);
        },
    );
    assert!(
        gateway.log().contains("servng: unknown key")
            && gateway.log().contains("can only be changed by a restart")
    );
    robot.get("/x").send().ok();
    gateway.bearer("sha256~unknown").get("/x").send().refused(401);
    feed.send("{}\n");
    watch.expect("{}\n");
    far.send("still here");
    near.expect("still here");
}
