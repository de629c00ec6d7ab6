//! ProjectNodeSelector.

use super::writes::*;
use crate::support::*;

in_both_modes!(
    the_selector_is_merged_or_a_conflict_refused_in_every_encoding,
    the_manifest_that_made_a_pod_can_be_sent_again
);

const ANNOTATION: &str = "openshift.io/node-selector";

fn gateway(cluster: &Cluster, mode: Mode) -> Gateway {
    cluster.gateway(
        mode,
        plugins(json!([{"name": "ProjectNodeSelector", "defaultNodeSelector": "pool=shared"}])),
    )
}

/// Waits until a new pod gets `expected`.
fn annotate(writer: &Writer, annotations: Value, expected: Value) {
    writer.mark_namespace(json!({"annotations": annotations}));
    until("the gateway knows of the annotation", || {
        let made = writer.client.post(&writer.path("pods?dryRun=All"), &pod("app", json!({}))).send();
        made.status == 201 && made.json()["spec"]["nodeSelector"] == expected
    });
}

#[test]
#[ignore = "needs a control plane"]
fn a_selector_that_takes_too_many_changes_is_refused() {
    let cluster = Cluster::shared();
    let gateway = gateway(&cluster, Mode::FrontProxy);
    let writer = Writer::new(&cluster, &gateway);
    let pairs: Vec<String> = (0..101).map(|index| format!("key{index}=a")).collect();
    writer.mark_namespace(json!({"annotations": {ANNOTATION: pairs.join(",")}}));
    let pod = pod("app", json!({"nodeSelector": {"disk": "ssd"}}));
    let refusal = eventually("the gateway knows of the annotation", || {
        Some(writer.client.post(&writer.path("pods?dryRun=All"), &pod).send())
            // One that the annotation overtakes between its two phases gets 403.
            .filter(|reply| reply.status == 400)
    });
    assert!(refusal.refused_by_gateway(400).contains("more than 100 changes"));
}

fn the_selector_is_merged_or_a_conflict_refused_in_every_encoding(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = gateway(&cluster, mode);
    let writer = Writer::new(&cluster, &gateway);
    annotate(
        &writer,
        json!({ANNOTATION: "zone=a, example.com/tier=gold"}),
        json!({"zone": "a", "example.com/tier": "gold"}),
    );
    for way in CREATES {
        let spec = json!({"nodeSelector": {"disk": "ssd"}, "hostname": "kept", "tolerations": [{"operator": "Exists"}]});
        let made = writer.create(way, &writer.path("pods"), &pod("app", spec)).ok().json();
        assert_eq!(
            made["spec"]["nodeSelector"],
            json!({"disk": "ssd", "zone": "a", "example.com/tier": "gold"}),
            "{way:?}"
        );
        assert_eq!(
            (&made["spec"]["hostname"], &made["spec"]["tolerations"][0]["operator"]),
            (&json!("kept"), &json!("Exists"))
        );

        let conflicting = pod("app", json!({"nodeSelector": {"zone": "b"}}));
        let message = writer.create(way, &writer.path("pods"), &conflicting).refused_by_gateway(403);
        assert_says(&message, &format!("pods \"{}\" is forbidden", name_of(&conflicting)));
        assert_says(&message, "conflicts with its project node label selector");

        // The test's node has no labels.
        let placed = writer.create(way, &writer.path("pods"), &pod("app", json!({"nodeName": "node"})));
        assert_says(&placed.refused_by_gateway(403), "pod node name conflicts");
    }
    let node = unique("node");
    cluster.create(
        "/api/v1/nodes",
        &json!({"metadata": {"name": node, "labels": {"zone": "a", "example.com/tier": "gold"}}}),
    );
    writer.create(Way::Json, &writer.path("pods"), &pod("app", json!({"nodeName": node}))).ok();
    writer
        .create(Way::Json, &writer.path("pods"), &pod("app", json!({"nodeName": "missing"})))
        .refused_by_gateway(403);
}

fn the_manifest_that_made_a_pod_can_be_sent_again(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = gateway(&cluster, mode);
    let writer = Writer::new(&cluster, &gateway);
    let kubectl = gateway.kubectl(&Credential::user(&writer.user, &[]));
    for (how, spec) in [
        ("--server-side", json!({})),
        ("--server-side", json!({"nodeSelector": {"disk": "ssd"}})),
        ("--wait", json!({})),
    ] {
        let mut manifest = pod("app", spec);
        for image in ["app", "app", "newer"] {
            manifest["spec"]["containers"][0]["image"] = image.into();
            kubectl.home.write("pod.json", manifest.to_string());
            kubectl.ok(&format!("-n {} apply {how} -f pod.json", writer.namespace));
        }
        let stored = writer.stored(&writer.path(&format!("pods/{}", name_of(&manifest))));
        assert_eq!(
            (&stored["spec"]["nodeSelector"]["pool"], &stored["spec"]["containers"][0]["image"]),
            (&json!("shared"), &json!("newer"))
        );
    }
    let owned = cluster.create(
        &writer.path("pods"),
        &pod("app", json!({"nodeSelector": {"disk": "ssd", "pool": "shared"}})),
    );
    let image_alone = patched(pod("newer", json!({})), json!({"metadata": {"name": name_of(&owned)}}));
    let applied = writer.apply(&writer.path(&format!("pods/{}", name_of(&owned))), &image_alone).ok().json();
    assert_eq!(applied["spec"]["nodeSelector"], owned["spec"]["nodeSelector"]);

    // A pod from before the rule keeps what it has.
    let older = cluster.create(&writer.path("pods"), &pod("app", json!({})));
    for way in UPDATES {
        let label = |pod: &mut Value| pod["metadata"]["labels"] = json!({"way": format!("{way:?}")});
        let changed =
            writer.update(way, &writer.path(&format!("pods/{}", name_of(&older))), label).ok().json();
        assert_eq!(changed["spec"]["nodeSelector"], Value::Null);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn the_annotation_outranks_the_default_even_when_empty() {
    let cluster = Cluster::shared();
    let gateway = gateway(&cluster, Mode::FrontProxy);
    let writer = Writer::new(&cluster, &gateway);
    annotate(&writer, json!({}), json!({"pool": "shared"}));
    annotate(&writer, json!({ANNOTATION: ""}), Value::Null);
    annotate(&writer, json!({ANNOTATION: "zone=a"}), json!({"zone": "a"}));
    annotate(&writer, json!({"scheduler.alpha.kubernetes.io/node-selector": "zone=b"}), Value::Null);

    writer.mark_namespace(
        json!({"annotations": {ANNOTATION: "zone!=a", "scheduler.alpha.kubernetes.io/node-selector": null}}),
    );
    let refused = eventually("a wrong annotation refuses pods", || {
        Some(writer.create(Way::Json, &writer.path("pods"), &pod("app", json!({}))))
            .filter(|reply| reply.status != 201)
    });
    assert_says(&refused.refused_by_gateway(403), "\"zone!=a\" is not a label");
}
