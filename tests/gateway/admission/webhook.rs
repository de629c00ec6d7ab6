//! The plugins as an admission webhook of the real API server.

use super::writes::*;
use super::{builds, quota};
use crate::support::*;

const SECRET: &str = "0123456789abcdef0123456789abcdef";

pub fn deployment(replicas: u32, image: &str) -> Value {
    let labels = json!({"app": unique("app")});
    let template = json!({"metadata": {"labels": labels}, "spec": pod(image, json!({}))["spec"]});
    json!({"metadata": {"name": labels["app"]}, "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}})
}

/// Starts a gateway with these plugins in its webhook, and registers it as an operator would.
fn register(cluster: &Cluster, port: &Port, access: Value, plugins: &[Value]) -> Gateway {
    let webhook = patched(json!({"bindAddress": port.address(), "caFile": pki().cluster.file}), access);
    let plugins: Vec<Value> =
        plugins.iter().map(|plugin| patched(plugin.clone(), json!({"runIn": "Webhook"}))).collect();
    let config = patched(
        cluster.config(Mode::FrontProxy),
        json!({"admission": {"webhook": webhook, "plugins": plugins}}),
    );
    let (gateway, kubectl) = (Gateway::start(&config), cluster.kubectl());
    kubectl.home.write(
        "hooks.yaml",
        kubectl.propylon(&format!("manifests webhook --config {}", write_config(&config).display()), 0),
    );
    kubectl.ok("apply -f hooks.yaml");
    gateway
}

fn review() -> Value {
    let resource = json!({"group": "", "version": "v1", "resource": "pods"});
    let request = json!({"uid": "1", "resource": resource, "operation": "CREATE", "userInfo": {}, "namespace": "n", "object": pod("app", json!({}))});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

#[test]
#[ignore = "needs a control plane"]
fn a_deployments_pods_get_the_selector_and_hit_the_quota() {
    let (folder, port) = (Folder::new("admission"), Port::reserve());
    let caller = pki().cluster.issue(Subject::user("api-server", &[]));
    let users = json!([{"name": "*", "user": {"client-certificate": caller.cert_file, "client-key": caller.key_file}}]);
    let kubeconfig =
        folder.write("kubeconfig", json!({"apiVersion": "v1", "kind": "Config", "users": users}).to_string());
    let settings = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": kubeconfig});
    let hooks = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"]
        .map(|name| json!({"name": name, "configuration": settings}));
    let file = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": hooks});
    let cluster = Cluster::start(&[&format!(
        "--admission-control-config-file={}",
        folder.write("admission", file.to_string()).display()
    )]);
    quota::prepare(&cluster);
    let all = [
        json!({"name": "ProjectNodeSelector", "defaultNodeSelector": "zone=a"}),
        json!({"name": "ClusterResourceQuota"}),
    ];
    let mut gateway = register(
        &cluster,
        &port,
        json!({"clientCAFile": pki().cluster.file, "allowedNames": ["api-server"]}),
        &all,
    );
    let _controllers = cluster.controller_manager("deployment-controller,replicaset-controller");

    let writer = Writer::new(&cluster, &gateway);
    let pods = writer.path("pods");
    quota::define(
        &cluster,
        "three",
        json!({"labels": {"matchLabels": {"kubernetes.io/metadata.name": writer.namespace}}}),
        json!({"pods": 3}),
    );
    quota::wait_for_usage(&cluster, "three", json!({"pods": "0"}));
    until("both webhooks are called", || {
        cluster.admin.post(&format!("{pods}?dryRun=All"), &pod("app", json!({}))).send().ok();
        gateway.metric("propylon_admission_duration_seconds_count", &[("name", "ClusterResourceQuota")]) > 0.0
            && gateway.metric("propylon_admission_duration_seconds_count", &[("type", "admit")]) > 0.0
    });
    let deployments = format!("/apis/apps/v1/namespaces/{}/deployments", writer.namespace);
    let made = cluster.create(&deployments, &deployment(5, "app"));
    until("the quota holds the rest back", || {
        writer.stored(&format!("{deployments}/{}", name_of(&made)))["status"]
            .to_string()
            .contains("exceeded quota: three")
    });
    quota::wait_for_usage(&cluster, "three", json!({"pods": "3"}));
    let selectors: Vec<Value> = writer.stored(&pods)["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pod| pod["spec"]["nodeSelector"].clone())
        .collect();
    assert_eq!(selectors, vec![json!({"zone": "a"}); 3]);

    // A tenant who goes round the gateway is guarded all the same.
    let direct = cluster.api.client(&Credential::direct(&writer.user, &[]));
    for subresource in ["", "status"] {
        let reply = direct
            .patch(
                &writer.path(subresource),
                &json!({"metadata": {"labels": {"openshift.io/run-level": "0"}}}),
            )
            .send();
        assert_says(&reply.refused(403), "namespacepolicies");
    }

    let hook = Endpoint { address: port.address(), is_tls: true };
    let call = |credential: Credential| hook.client(&credential).post("/validate", &review()).try_send();
    assert_eq!(call(Credential::Certificate(caller)).unwrap().ok().json()["response"]["uid"], "1");
    assert_says(
        &call(Credential::direct("someone", &["system:masters"])).unwrap().refused(403),
        "allowedNames",
    );
    assert!(call(Credential::None).is_err() && call(Credential::user("api-server", &[])).is_err());

    // With the gateway down, tenants' writes fail and the cluster's own do not.
    gateway.process.kill();
    assert_says(
        &cluster.admin.post(&pods, &pod("app", json!({}))).send().refused(500),
        "failed calling webhook",
    );
    cluster.create("/api/v1/namespaces/kube-system/pods", &pod("app", json!({})));
    let event = json!({"metadata": {"name": "e"}, "involvedObject": {"namespace": writer.namespace}});
    cluster.create(&writer.path("events"), &event);
}

#[test]
#[ignore = "needs a control plane"]
fn behind_a_secret_path_the_same_plugins_judge_every_write() {
    let (cluster, port) = (Cluster::start(&[]), Port::reserve());
    builds::define_builds(&cluster);
    let images = json!({"name": "ImagePolicy", "allowedRegistries": ["a.example"], "externalRegistryHostnames": ["b.example"], "internalRegistryHostname": "a.example"});
    let all = [
        images,
        json!({"name": "ProjectNodeSelector", "defaultNodeSelector": "zone=a"}),
        json!({"name": "BuildByStrategy", "enforcement": "Warn"}),
    ];
    let secret_file = Folder::new("secret").write("secret", format!("{SECRET}\r\n"));
    let gateway =
        register(&cluster, &port, json!({"secretFile": secret_file, "exemptNamespaces": ["exempt"]}), &all);
    let writer = Writer::new(&cluster, &gateway);
    let pods = writer.path("pods");
    until("both webhooks are called", || {
        let create = |image| writer.create(Way::Json, &pods, &pod(image, json!({})));
        create("nginx").status == 403 && create("a.example/app").json()["spec"]["nodeSelector"].is_object()
    });

    let manifest = pod("b.example/app", json!({"nodeSelector": {"disk": "ssd"}}));
    let path = format!("{pods}/{}", name_of(&manifest));
    for _ in 0..2 {
        let spec = writer.apply(&path, &manifest).ok().json()["spec"].take();
        assert_eq!(
            (&spec["nodeSelector"], &spec["containers"][0]["image"]),
            (&json!({"disk": "ssd", "zone": "a"}), &json!("a.example/app"))
        );
    }
    let debug =
        |pod: &mut Value| pod["spec"]["ephemeralContainers"] = json!([{"name": "debug", "image": "nginx"}]);
    let reply = writer.update(Way::StrategicPatch, &format!("{path}/ephemeralcontainers"), debug);
    assert!(reply.is_from_api_server(), "a plugin runs in one place only");
    assert_says(&reply.refused(403), "not in the allowed registries");

    let exempt = json!({"metadata": {"name": "exempt"}});
    cluster.grant(&writer.user, "", &[rule("create", "", "namespaces")]);
    assert_says(
        &writer.client.post("/api/v1/namespaces", &exempt).send().refused(403),
        "a namespace of this name",
    );
    cluster.create("/api/v1/namespaces", &exempt);
    cluster.create("/api/v1/namespaces/exempt/pods", &pod("nginx", json!({})));

    builds::allow_docker_and_source(&writer);
    let collection = format!("/apis/build.openshift.io/v1/namespaces/{}/builds", writer.namespace);
    let warning = |member: &str| {
        let reply = writer.create(Way::Json, &collection, &builds::build("Build", json!({member: {}}))).ok();
        reply.header("warning").map(str::to_owned)
    };
    assert_eq!(warning("dockerStrategy"), None);
    assert_says(&warning("customStrategy").unwrap(), "build strategy Custom is not allowed");

    let hook = Endpoint { address: port.address(), is_tls: true }.anonymous();
    for wrong in [
        "/validate".to_owned(),
        "/validate/".to_owned(),
        format!("/validate/{}", &SECRET[1..]),
        format!("/{SECRET}"),
    ] {
        hook.post(&wrong, &review()).send().refused(404);
    }
    assert_eq!(
        hook.post(&format!("/validate/{SECRET}"), &review()).send().ok().json()["response"]["allowed"],
        false
    );
    hook.post(&format!("/mutate/{SECRET}"), &json!({"request": 1})).send().refused(400);
    assert!(!gateway.log().contains(&SECRET[1..]));
}
