//! BuildByStrategy, on Build and BuildConfig CRDs.

use super::writes::*;
use crate::support::*;

const GROUP: &str = "build.openshift.io";

pub fn define_builds(cluster: &Cluster) {
    for kind in ["Build", "BuildConfig"] {
        let plural = format!("{}s", kind.to_lowercase());
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
        let definition = json!({"metadata": {"name": format!("{plural}.{GROUP}")}, "spec": spec});
        cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
        until("the CRD is served", || {
            cluster.admin.get(&format!("/apis/{GROUP}/v1/{plural}")).status() == 200
        });
    }
}

pub fn build(kind: &str, strategy: Value) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": {"name": unique("build")}, "spec": {"strategy": strategy}})
}

/// Lets the writer do anything to builds, with the Docker and Source strategies alone.
pub fn allow_docker_and_source(writer: &Writer) {
    let resources =
        "builds buildconfigs builds/clone buildconfigs/instantiate buildconfigs/instantiatebinary";
    let rules = [rule("*", GROUP, resources), rule("create", GROUP, "builds/docker builds/source")];
    writer.cluster.grant(&writer.user, &writer.namespace, &rules);
}

#[test]
#[ignore = "needs a control plane"]
fn each_strategy_is_a_right_of_its_own() {
    let cluster = Cluster::start(&[]);
    define_builds(&cluster);
    let gateway = cluster.gateway(Mode::FrontProxy, plugins(json!([{"name": "BuildByStrategy"}])));
    let writer = Writer::new(&cluster, &gateway);
    allow_docker_and_source(&writer);
    for (kind, again) in [("Build", &["clone"][..]), ("BuildConfig", &["instantiate", "instantiatebinary"])] {
        let collection = format!("/apis/{GROUP}/v1/namespaces/{}/{}s", writer.namespace, kind.to_lowercase());
        check_creates(&writer, kind, &collection);
        let [allowed, custom] = ["dockerStrategy", "customStrategy"]
            .map(|member| cluster.create(&collection, &build(kind, json!({member: {}}))));
        let path = |object: &Value| format!("{collection}/{}", name_of(object));

        // Custom resources take neither protobuf nor a strategic patch.
        for way in [Way::Json, Way::Yaml, Way::Apply, Way::JsonPatch, Way::MergePatch] {
            let switch = |object: &mut Value| object["spec"]["strategy"]["customStrategy"] = json!({});
            assert_says(
                &writer.update(way, &path(&allowed), switch).refused_by_gateway(403),
                "build strategy Custom is not allowed",
            );
            let revise = |object: &mut Value| object["spec"]["revision"] = format!("{way:?}").into();
            writer.update(way, &path(&allowed), revise).ok();
            writer.update(way, &path(&custom), revise).refused_by_gateway(403);
        }
        writer
            .client
            .patch(&path(&custom), &json!({"metadata": {"finalizers": ["example.com/kept"]}}))
            .send()
            .ok();

        for subresource in again {
            let ask = |at: &Value, named: &str| {
                writer
                    .client
                    .post(
                        &format!("{}/{subresource}", path(at)),
                        &json!({"kind": "BuildRequest", "metadata": {"name": named}}),
                    )
                    .send()
            };
            // A CRD has no such subresource, so the API server's 404 shows that the request passed.
            assert!(ask(&allowed, name_of(&allowed)).is_from_api_server());
            assert_says(
                &ask(&custom, name_of(&custom)).refused_by_gateway(403),
                "build strategy Custom is not allowed",
            );
            if *subresource != "instantiatebinary" {
                ask(&allowed, name_of(&custom)).refused_by_gateway(403);
                ask(&custom, name_of(&allowed)).refused_by_gateway(403);
                assert_says(&ask(&allowed, "missing").refused_by_gateway(403), "\"missing\" not found");
            }
        }
    }
}

fn check_creates(writer: &Writer, kind: &str, collection: &str) {
    for way in [Way::Json, Way::Yaml, Way::Apply] {
        for (strategy, refusal) in [
            (json!({"type": "Custom", "sourceStrategy": {}}), ""),
            (json!({"dockerStrategy": {"imageOptimizationPolicy": "None"}}), ""),
            (
                json!({"dockerStrategy": {"imageOptimizationPolicy": "SkipLayers"}}),
                "build strategy Docker is not allowed",
            ),
            (json!({"type": "Source", "customStrategy": {}}), "build strategy Custom is not allowed"),
            (
                json!({"dockerStrategy": {}, "jenkinsPipelineStrategy": {}}),
                "build strategy JenkinsPipeline is not allowed",
            ),
            (json!({"type": "Source"}), "no strategy that is known"),
        ] {
            let reply = writer.create(way, collection, &build(kind, strategy));
            if refusal.is_empty() {
                drop(reply.ok())
            } else {
                assert!(reply.refused_by_gateway(403).ends_with(refusal), "{reply:?}")
            }
        }
    }
    // As OpenShift encodes it: the spec, its common part, the strategy, and the member.
    let field = |number: u8, content: &[u8]| [&[number << 3 | 2, content.len() as u8], content].concat();
    let common = if kind == "Build" { 1 } else { 3 };
    let encoded = |member| {
        [&b"k8s\0"[..], &field(2, &field(2, &field(common, &field(4, &field(member, b"")))))].concat()
    };
    // It passes, and the API server then hangs up, since a CRD has no protobuf.
    assert_says(
        &writer.send(Method::POST, collection, PROTOBUF, encoded(3)).refused(502),
        "the upstream gave no reply",
    );
    assert_says(
        &writer.send(Method::POST, collection, PROTOBUF, encoded(4)).refused_by_gateway(403),
        "Custom is not allowed",
    );
}
