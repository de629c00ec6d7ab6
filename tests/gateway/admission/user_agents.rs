//! Required and denied clients.

use super::writes::*;
use crate::support::*;

#[test]
#[ignore = "needs a control plane"]
fn clients_are_required_and_denied_by_method() {
    let cluster = Cluster::shared();
    let rules = json!({
        "name": "UserAgent",
        "requiredClients": [{"regex": "^kubectl/"}, {"regex": "reader", "httpVerbs": ["GET"]}],
        "deniedClients": [{"regex": r"/v1\.9\.", "httpVerbs": ["POST"], "rejectionMessage": "upgrade kubectl"}, {"regex": "broken"}],
        "defaultRejectionMessage": "use kubectl",
    });
    let gateway = cluster.gateway(Mode::FrontProxy, plugins(json!([rules])));
    let writer = Writer::new(&cluster, &gateway);
    let maps = writer.path("configmaps");
    for (agent, expected) in [
        ("kubectl/v1.34.0", [None, None]),
        ("kubectl/v1.9.1", [None, Some("upgrade kubectl")]),
        ("a reader", [None, Some("use kubectl")]),
        ("kubectl/broken", [Some("use kubectl"); 2]),
        ("", [Some("use kubectl"); 2]),
    ] {
        let requests = [
            writer.client.get(&maps),
            writer.client.post(&maps, &json!({"metadata": {"generateName": "a"}})),
        ];
        let replies = requests.map(|request| request.header("user-agent", agent).send());
        let refusals = replies.map(|reply| (reply.status >= 300).then(|| reply.refused_by_gateway(403)));
        assert_eq!(refusals.each_ref().map(Option::as_deref), expected, "{agent}");
    }
    writer.client.get("/version").send().ok();
    gateway
        .kubectl(&Credential::user(&writer.user, &[]))
        .ok(&format!("-n {} get configmaps", writer.namespace));
}
