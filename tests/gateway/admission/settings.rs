//! Wrong admission settings fail `check`, each at its field.

use super::writes::*;
use crate::support::*;

#[test]
fn every_fault_is_named() {
    let nowhere = Endpoint { address: Port::reserve().address(), is_tls: true };
    let base = base_config(Mode::FrontProxy, &nowhere, &Credential::direct("gateway", &[]));
    let hooked = |webhook: Value, plugin: &str| json!({"admission": {"webhook": webhook, "plugins": [{"name": plugin, "runIn": "Webhook"}]}});
    let one = |plugin: Value| plugins(json!([plugin]));
    let short_secret = Folder::new("secret").write("secret", "short\n");
    for (patch, expected) in [
        (
            one(json!({"name": "UserAgent", "deniedClients": [{"regex": "(a"}]})),
            "plugins[0].deniedClients[0].regex: does not compile: unclosed group",
        ),
        (
            one(json!({"name": "UserAgent", "requiredClients": [{"httpVerbs": ["get"]}]})),
            "requiredClients[0].httpVerbs[0]: is not an HTTP method",
        ),
        (
            one(json!({"name": "ImagePolicy", "allowedRegistries": ["https://a.example"]})),
            "allowedRegistries[0]: is not a registry's host name",
        ),
        (one(json!({"name": "ImagePolicy"})), "plugins[0]: has no effect"),
        (one(json!({"name": "ImagePolicy", "externalRegistryHostnames": ["a.example"]})), "needs both"),
        (
            one(json!({"name": "ProjectNodeSelector", "defaultNodeSelector": "a"})),
            "defaultNodeSelector: \"a\" is not a label",
        ),
        (
            one(json!({"name": "ProjectNodeSelector", "requireDigest": true})),
            "requireDigest: is a setting of ImagePolicy",
        ),
        (
            one(json!({"name": "BuildByStrategy", "enforcement": "Off"})),
            "plugins[0].enforcement: unknown variant",
        ),
        (one(json!({"name": "BuildByStrategy", "timeout": "0s"})), "timeout: must be more than zero"),
        (
            one(
                json!({"name": "BuildByStrategy", "namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}),
            ),
            "must have values",
        ),
        (one(json!({"name": "BuildByStrategy", "runIn": "Webhook"})), "runIn: needs admission.webhook"),
        (one(json!({"name": "ClusterQuota"})), "did you mean `ClusterResourceQuota`?"),
        (hooked(json!({}), "BuildByStrategy"), "admission.webhook: needs clientCAFile or secretFile"),
        (
            hooked(json!({"clientCAFile": pki().cluster.file}), "BuildByStrategy"),
            "needs both clientCAFile and allowedNames",
        ),
        (hooked(json!({"secretFile": short_secret}), "BuildByStrategy"), "must hold 32 to 253"),
        (hooked(json!({}), "NamespaceLifecycle"), "can only run in the gateway"),
    ] {
        let output = Process::spawn(propylon("check", &write_config(&patched(base.clone(), patch)))).wait();
        assert_eq!(output.code, Some(2), "{expected}");
        assert_says(&output.stderr, expected);
    }
}
