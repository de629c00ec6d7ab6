//! Starting, staying off, changing leaders and cleaning up.

use std::collections::HashSet;

use super::desk::{Desk, signing};
use super::request::Asked;
use crate::support::*;

const OFF: &str = "the certificate controllers are off";

#[test]
fn a_wrong_section_fails_start_up_by_its_field() {
    let (upstream, leaf) = (StandIn::start(Mode::FrontProxy), &pki().server);
    for (fault, section) in [
        ("caKeyFile: ", json!({"caKeyFile": "missing.key"})),
        ("caCertFile: is required", json!({"caCertFile": null})),
        ("does not match", json!({"caKeyFile": leaf.key_file})),
        ("is not a CA's", json!({"caCertFile": leaf.cert_file, "caKeyFile": leaf.key_file})),
        (
            "front proxy's CA",
            json!({"caCertFile": pki().front_proxy.file, "caKeyFile": pki().front_proxy.key_file()}),
        ),
        ("caCertFile: ", json!({"caCertFile": "missing.crt", "caKeyFile": null})),
        ("signerName: must be", json!({"signerName": "client"})),
        ("signerName: of Kubernetes' own", json!({"signerName": "kubernetes.io/kube-apiserver-client"})),
        ("duration: must be at least 10m", json!({"duration": "9m"})),
        ("kubeletClients.duration: must", json!({"kubeletClients": {"duration": "1s"}})),
        ("keepPending: must", json!({"keepPending": "0s"})),
    ] {
        let output =
            Process::spawn(propylon("serve", &write_config(&patched(upstream.config(), signing(section)))))
                .wait();
        assert!(
            output.code == Some(2)
                && output.stderr.contains("controllers.certificates.")
                && output.stderr.contains(fault),
            "{output:?}"
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn without_a_key_or_the_api_they_say_so_and_stay_off() {
    let (plain, lacking) =
        (StandIn::start(Mode::Plain), Cluster::start(&["--runtime-config=certificates.k8s.io/v1=false"]));
    for (gateway, why) in [
        (
            Cluster::shared().gateway(Mode::FrontProxy, json!({"controllers": {"certificates": {}}})),
            "no caKeyFile",
        ),
        (
            lacking.gateway(Mode::FrontProxy, signing(json!({}))),
            "the upstream does not serve certificates.k8s.io/v1",
        ),
        (plain.gateway(signing(json!({}))), "the upstream is no cluster"),
    ] {
        until(why, || gateway.log().contains(&format!("{OFF}: {why}")));
        assert!(!gateway.log().contains("election"));
        gateway.admin.get("/readyz").send().ok();
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_leader_killed_mid_run_loses_no_request_and_none_is_signed_twice() {
    const COUNT: usize = 60;
    let cluster = Cluster::shared();
    let (desk, admin) = (Desk::new(&cluster), &cluster.admin);
    let user = desk.requester(&["selfclient"]);
    let token = desk.registry().sign_in(&user, &["user:full"]);
    let door = cluster.gateway(Mode::FrontProxy, desk.shelf.patch());
    let ask = || desk.ask(&door.bearer(&token), &user, &[]);
    let mut asked: Vec<Asked> = (0..COUNT / 2).map(|_| ask()).collect();

    let patch = patched(desk.patch(json!({})), json!({"controllers": {"leaseDuration": "2s"}}));
    let mut first = Gateway::launch(&write_config(&patched(cluster.config(Mode::FrontProxy), patch)), "info");
    until("it has issued one", || first.log().contains("issued a certificate"));
    first.process.kill();
    asked.extend((0..COUNT / 2).map(|_| ask()));
    let others = [(); 2].map(|()| desk.gateway(Mode::FrontProxy, json!({})));

    let certificates: HashSet<_> = asked.iter().map(|asked| asked.issued(admin).chain[0].to_vec()).collect();
    assert_eq!(certificates.len(), COUNT);
    until("one of the two leads", || {
        others.iter().map(|it| it.metric("propylon_leader", &[("controller", "certificates")])).sum::<f64>()
            == 1.0
    });
    let events = cluster.api.audit_events("certificatesigningrequests/request");
    for asked in &asked {
        assert_eq!(asked.status(admin)["conditions"].as_array().unwrap().len(), 1);
        let is_write = |event: &&Value| {
            event["requestURI"] == format!("{}/status", asked.path())
                && event["responseStatus"]["code"] == 200
        };
        assert!(events.iter().filter(is_write).count() <= 1, "{} was signed twice", asked.name);
    }
    assert!(events.iter().any(|event| event["requestURI"] == format!("{}/status", asked[0].path())));
}

#[test]
#[ignore = "needs a control plane"]
fn finished_and_stale_requests_of_ours_are_removed_and_no_others() {
    let cluster = Cluster::shared();
    let (desk, admin, kubectl) = (Desk::new(&cluster), &cluster.admin, cluster.kubectl());
    let [pending, issued, denied] = [(); 3].map(|()| desk.ask(admin, "ann", &[]));
    let (failed, foreign) =
        (desk.ask(admin, "ann", &["system:masters"]), Asked::by(admin, "test.example/other", "ann", &[]));
    kubectl.ok(&format!("certificate approve {}", issued.name));
    kubectl.ok(&format!("certificate deny {} {}", denied.name, foreign.name));
    let is_gone = |asked: &Asked| admin.get(&asked.path()).status() == 404;

    let gateway = desk.gateway(Mode::FrontProxy, json!({"keepFinished": "1s"}));
    until("the finished are gone", || [&issued, &denied, &failed].into_iter().all(is_gone));
    assert_eq!(gateway.metric("propylon_certificate_requests_total", &[("result", "issued")]), 1.0);
    assert!(!is_gone(&pending));
    drop(gateway);
    let _gateway = desk.gateway(Mode::FrontProxy, json!({"keepFinished": "1s", "keepPending": "1s"}));
    until("the stale one is gone", || is_gone(&pending));
    assert!(!is_gone(&foreign));
}
