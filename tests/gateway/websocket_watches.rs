//! Watches over a websocket, with the token wherever a browser can put it.

use crate::support::*;

in_both_modes!(every_place_takes_every_kind_of_token, the_python_example);

fn every_place_takes_every_kind_of_token(mode: Mode) {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    cluster.service_account(&namespace, "robot");
    cluster.grant(
        &format!("system:serviceaccount:{namespace}:robot"),
        &namespace,
        &[rule("watch", "", "configmaps")],
    );
    let oauth = Registry(&cluster.etcd, Encoding::Json).sign_in(&user, &[]);
    let gateway = cluster.gateway(mode, json!({}));
    let watch = format!("/api/v1/namespaces/{namespace}/configmaps?watch=true");
    let each_way = |token: &str| {
        let protocols = format!("{}, binary.k8s.io", bearer_protocol(token));
        [
            gateway.anonymous().websocket(&format!("{watch}&access_token={token}"), &[]),
            gateway
                .anonymous()
                .websocket(&format!("{watch}&access_token={}", token.replace('~', "%7E")), &[]),
            gateway.anonymous().websocket(&watch, &[("sec-websocket-protocol", &protocols)]),
            gateway.bearer(token).websocket(&watch, &[]),
        ]
    };

    let tokens = [oauth, cluster.bound_token(&namespace, "robot", None)];
    let mut sockets: Vec<_> = tokens.iter().flat_map(|token| each_way(token)).map(Result::unwrap).collect();
    for name in ["first", "second"] {
        cluster.config_map(&namespace, name);
        for socket in &mut sockets {
            assert_eq!(socket.event(), format!("ADDED {name}"));
        }
    }
    for attempt in each_way("sha256~unknown") {
        assert_eq!(attempt.err().unwrap().status, 401);
    }
    assert_eq!(gateway.anonymous().websocket(&watch, &[]).err().unwrap().status, 403);
}

fn the_python_example(mode: Mode) {
    let cluster = Cluster::shared();
    let (namespace, user) = cluster.tenant();
    cluster.config_map(&namespace, "before");
    let token = Registry(&cluster.etcd, Encoding::Protobuf).sign_in(&user, &["user:full"]);
    let gateway = cluster.gateway(mode, json!({}));
    let run = |token: &str| {
        let mut python = command(repository(".tools/python/bin/python"));
        python.arg(repository("examples/watch.py")).env("PROPYLON_TOKEN", token);
        python.arg(format!("wss://{}/api/v1/namespaces/{namespace}/configmaps", gateway.address));
        python.args(["--count", "2", "--ca-file"]).arg(&pki().cluster.file);
        Process::spawn(python)
    };

    let mut watch = run(&token);
    watch.wait_for_stdout("ADDED before\n");
    cluster.config_map(&namespace, "after");
    let output = watch.wait();
    assert_eq!((output.code, &output.stdout[..]), (Some(0), "ADDED before\nADDED after\n"));

    let output = run("sha256~unknown").wait();
    assert_eq!((output.code, &output.stderr[..]), (Some(1), "Unauthorized\n"));
}
