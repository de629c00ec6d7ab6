//! A tenant cannot switch a plugin off.

use super::writes::*;
use crate::support::*;

const RIGHT: &str = "update namespacepolicies.admission.propylon.internal at the cluster scope";
const GUARDED: [(&str, &str); 4] = [
    ("labels", "openshift.io/run-level"),
    ("annotations", "openshift.io/node-selector"),
    ("annotations", "scheduler.alpha.kubernetes.io/node-selector"),
    ("labels", "policy"),
];

#[test]
#[ignore = "needs a control plane"]
fn what_plugins_go_by_needs_a_cluster_scoped_right() {
    let cluster = Cluster::shared();
    let selector = json!({"matchExpressions": [{"key": "policy", "operator": "DoesNotExist"}]});
    let gateway = cluster.gateway(
        Mode::FrontProxy,
        plugins(json!([{"name": "ProjectNodeSelector", "namespaceSelector": selector}])),
    );
    let writer = Writer::new(&cluster, &gateway);
    let right = [rule("update", "admission.propylon.internal", "namespacepolicies")];
    // Inside their own namespace, it gives nothing.
    cluster.grant(&writer.user, &writer.namespace, &right);
    cluster.grant(&writer.user, "", &[rule("create patch", "", "namespaces")]);
    let path = format!("/api/v1/namespaces/{}", writer.namespace);

    for (kind, key) in GUARDED {
        let set = |namespace: &mut Value| namespace["metadata"][kind][key] = "".into();
        for (way, subresource) in UPDATES
            .into_iter()
            .flat_map(|way| [(way, ""), (way, "/status")])
            .chain([(Way::Json, "/finalize")])
        {
            let reply = writer.update(way, &format!("{path}{subresource}"), set);
            assert_says(&reply.refused_by_gateway(403), &format!("{key} needs the right to {RIGHT}"));
        }
        for way in CREATES {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": unique("own"), kind: {key: "0"}}});
            assert_says(&writer.create(way, "/api/v1/namespaces", &namespace).refused_by_gateway(403), RIGHT);
        }
    }
    writer.create(Way::Json, "/api/v1/namespaces", &json!({"metadata": {"name": unique("own")}})).ok();

    let (kind, key) = GUARDED[1];
    writer.mark_namespace(json!({kind: {key: "zone=a"}}));
    for way in UPDATES {
        writer
            .update(way, &path, |namespace| {
                namespace["metadata"]["labels"]["way"] = format!("{way:?}").into()
            })
            .ok();
    }
    let remove = || writer.client.patch(&path, &json!({"metadata": {kind: null}})).send();
    remove().refused_by_gateway(403);
    cluster.grant(&writer.user, "", &right);
    until("the grant counts", || remove().status == 200);
}
