//! ImagePolicy, and the pinning of updates to the object that was judged.

use base64::prelude::*;

use super::writes::*;
use crate::support::json_server::{Health, JsonServer};
use crate::support::*;

in_both_modes!(
    new_pods_are_judged_in_every_encoding,
    changed_images_are_judged_in_every_encoding_and_patch_type
);

const GOOD: &str = "registry.example/app";
const BAD: &str = "elsewhere.example/app";
const EXTERNAL: &str = "public.example/app:1";
const REWRITTEN: &str = "registry.example/app:1";
const NOT_ALLOWED: &str = "not in the allowed registries: registry.example";

fn policy() -> Value {
    plugins(json!([{
        "name": "ImagePolicy",
        "allowedRegistries": ["registry.example"],
        "externalRegistryHostnames": ["public.example"],
        "internalRegistryHostname": "registry.example",
    }]))
}

fn new_pods_are_judged_in_every_encoding(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, policy());
    let writer = Writer::new(&cluster, &gateway);
    let two = |image: &str| json!([{"name": "first", "image": GOOD}, {"name": "second", "image": image}]);
    for way in CREATES {
        for list in ["containers", "initContainers"] {
            let create =
                |image| writer.create(way, &writer.path("pods"), &pod(GOOD, json!({list: two(image)})));
            assert_eq!(create(EXTERNAL).ok().json()["spec"][list][1]["image"], REWRITTEN, "{way:?}");
            assert_says(
                &create(BAD).refused_by_gateway(403),
                &format!("spec.{list}[1]: the image \"{BAD}\""),
            );
            assert_says(&create("nginx").refused_by_gateway(403), "is docker.io/library/nginx");
        }
    }
    let mounted = pod(GOOD, json!({"volumes": [{"name": "data", "image": {"reference": BAD}}]}));
    assert_says(
        &writer.create(Way::Json, &writer.path("pods"), &mounted).refused_by_gateway(403),
        "spec.volumes[0]",
    );
    let kubectl = gateway.kubectl(&Credential::user(&writer.user, &[]));
    assert_says(&kubectl.fails(&format!("-n {} run refused --image {BAD}", writer.namespace)), NOT_ALLOWED);
}

fn changed_images_are_judged_in_every_encoding_and_patch_type(mode: Mode) {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(mode, policy());
    let writer = Writer::new(&cluster, &gateway);
    for way in UPDATES {
        // From before the policy, with an image that it would refuse and one that it would rewrite.
        let containers = json!([{"name": "a", "image": BAD}, {"name": "b", "image": EXTERNAL}, {"name": "c", "image": GOOD}]);
        let older = cluster.create(&writer.path("pods"), &pod(GOOD, json!({"containers": containers})));
        let path = writer.path(&format!("pods/{}", name_of(&older)));
        let set = |image: &'static str| {
            writer.update(way, &path, |pod| pod["spec"]["containers"][2]["image"] = image.into())
        };
        assert_says(&set(BAD).refused_by_gateway(403), NOT_ALLOWED);
        assert_eq!(writer.stored(&path), older, "{way:?}");
        let changed = set(EXTERNAL).ok().json();
        assert_eq!(
            [0, 1, 2].map(|index| changed["spec"]["containers"][index]["image"].clone()),
            [BAD, EXTERNAL, REWRITTEN],
            "{way:?}"
        );

        let debug = |image: &'static str| {
            let add = |pod: &mut Value| {
                pod["spec"]["ephemeralContainers"] = json!([{"name": "debug", "image": image}])
            };
            writer.update(way, &format!("{path}/ephemeralcontainers"), add)
        };
        assert_says(&debug(BAD).refused_by_gateway(403), "spec.ephemeralContainers[0]");
        assert_eq!(
            debug(EXTERNAL).ok().json()["spec"]["ephemeralContainers"][0]["image"],
            REWRITTEN,
            "{way:?}"
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_patch_is_judged_by_its_result() {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(Mode::FrontProxy, policy());
    let writer = Writer::new(&cluster, &gateway);
    let made = cluster.create(
        &writer.path("pods"),
        &patched(pod(GOOD, json!({})), json!({"metadata": {"annotations": {"note": BAD}}})),
    );
    let path = writer.path(&format!("pods/{}", name_of(&made)));
    let copy =
        json!([{"op": "copy", "from": "/metadata/annotations/note", "path": "/spec/containers/0/image"}])
            .to_string();
    // However many parameters there are, the dry run must stay one.
    for query in [String::new(), "?dryRun=All".to_owned(), format!("?{}", "a&".repeat(9999))] {
        writer
            .send(Method::PATCH, &format!("{path}{query}"), JSON_PATCH, copy.clone())
            .refused_by_gateway(403);
    }
    assert_eq!(writer.stored(&path), made);

    let invalid = json!({"spec": {"hostname": "changed"}});
    assert_eq!(
        writer.client.patch(&path, &invalid).send().refused(422),
        cluster.admin.patch(&path, &invalid).send().refused(422)
    );
    writer.client.patch(&writer.path("pods/missing"), &invalid).send().refused(404);
    writer
        .client
        .patch(&path, &json!({"metadata": {"resourceVersion": "2", "labels": {"a": "b"}}}))
        .send()
        .refused(409);
}

#[test]
#[ignore = "needs a control plane"]
fn patches_that_race_are_all_made_without_a_conflict() {
    let cluster = Cluster::shared();
    let gateway = cluster.gateway(Mode::FrontProxy, policy());
    let writer = Writer::new(&cluster, &gateway);
    let path = writer
        .path(&format!("pods/{}", name_of(&cluster.create(&writer.path("pods"), &pod(GOOD, json!({}))))));
    let label = |index| {
        writer.client.patch(&path, &json!({"metadata": {"labels": {format!("l{index}"): "set"}}})).start()
    };
    (0..6).map(label).collect::<Vec<_>>().into_iter().for_each(|pending| drop(pending.reply().ok()));
    assert_eq!(writer.stored(&path)["metadata"]["labels"].as_object().unwrap().len(), 6);
}

#[test]
#[ignore = "needs a control plane"]
fn digests_can_be_required() {
    let cluster = Cluster::shared();
    let gateway =
        cluster.gateway(Mode::FrontProxy, plugins(json!([{"name": "ImagePolicy", "requireDigest": true}])));
    let writer = Writer::new(&cluster, &gateway);
    let create = |image: &str| writer.create(Way::Json, &writer.path("pods"), &pod(image, json!({})));
    create(&format!("{BAD}:1@sha256:{}", "0".repeat(64))).ok();
    assert_says(&create("app:1").refused_by_gateway(403), "pinned by a digest");
    assert_says(&create("app@sha256:0").refused_by_gateway(403), "not a valid image reference");
}

/// Holds the tenant's real writes inside the API server, after the gateway has judged them.
fn holding_webhook(writer: &Writer) -> JsonServer {
    let server = JsonServer::start(|call| {
        let response = json!({"uid": call.body["request"]["uid"], "allowed": true});
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    });
    let is_held = format!("request.userInfo.username == '{}' && !request.dryRun", writer.user);
    let hook = json!({
        "name": "hold.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": server.endpoint.url(), "caBundle": BASE64_STANDARD.encode(pki().cluster.pem())},
        "rules": [{"operations": ["*"], "apiGroups": [""], "apiVersions": ["*"], "resources": ["pods"]}],
        "matchConditions": [{"name": "is-held", "expression": is_held}],
    });
    let hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    writer.cluster.create(hooks, &json!({"metadata": {"name": "hold"}, "webhooks": [hook]}));
    until("the webhook is called", || {
        writer.create(Way::Json, &writer.path("pods"), &pod(GOOD, json!({}))).ok();
        !server.calls("").is_empty()
    });
    server
}

#[test]
#[ignore = "needs a control plane"]
fn a_verdict_does_not_outlive_the_object_that_it_was_given_on() {
    let cluster = Cluster::start(&[]);
    let gateway = cluster.gateway(Mode::FrontProxy, policy());
    let writer = Writer::new(&cluster, &gateway);
    let webhook = holding_webhook(&writer);
    let patch_during = |target: &str, content_type: &str, body: &Value, interference: &dyn Fn()| {
        let earlier = webhook.calls("").len();
        webhook.set_health(Health::Waiting);
        let pending = writer
            .client
            .request(Method::PATCH, target)
            .header("content-type", content_type)
            .body(body.to_string())
            .start();
        until("the write is held", || webhook.calls("").len() > earlier);
        interference();
        webhook.set_health(Health::Up);
        pending.reply()
    };

    // An apply of an image that only the stored pod excuses, while that pod is deleted.
    let older = patched(pod(BAD, json!({})), json!({"metadata": {"annotations": {"note": GOOD}}}));
    cluster.create(&writer.path("pods"), &older);
    let path = writer.path(&format!("pods/{}", name_of(&older)));
    let reply = patch_during(&format!("{path}?fieldManager=test"), APPLY, &older, &|| cluster.delete(&path));
    assert_says(&reply.refused_by_gateway(403), NOT_ALLOWED);
    assert_eq!(cluster.admin.get(&path).status(), 404);

    // A patch that copies a field, while that field changes.
    cluster.create(&writer.path("pods"), &older);
    let copy =
        json!([{"op": "copy", "from": "/metadata/annotations/note", "path": "/spec/containers/0/image"}]);
    let note = json!({"metadata": {"annotations": {"note": "other.example/app"}}});
    let reply =
        patch_during(&path, JSON_PATCH, &copy, &|| drop(cluster.admin.patch(&path, &note).send().ok()));
    assert_says(&reply.refused_by_gateway(403), "other.example/app");
    assert_eq!(writer.stored(&path)["spec"]["containers"][0]["image"], BAD);
}
