//! Where a credential may be, and which of several wins.

use crate::support::*;

/// The last part of the name that went upstream, `anonymous`, or the status of a refusal.
fn outcome(upstream: &StandIn, request: Request) -> String {
    match request.status() {
        200 => match &upstream.only().identity("user")[..] {
            [] => "anonymous".to_owned(),
            names => names.concat().rsplit(':').next().unwrap().to_owned(),
        },
        status => status.to_string(),
    }
}

#[test]
fn the_first_good_credential_wins_and_only_failures_are_a_401() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    let untrusted = Credential::direct("mallory", &["staff"]);
    let states = [None, Some(false), Some(true)];
    for case in 0..states.len().pow(4) {
        let [header, protocol, parameter, certificate] = [1, 3, 9, 27].map(|place| states[case / place % 3]);
        let token = |is_good, name| if is_good { staff_token(name) } else { "nonsense".to_owned() };
        let client = match certificate {
            None => gateway.anonymous(),
            Some(false) => gateway.client(&untrusted),
            Some(true) => gateway.client(&Credential::user("certificate", &[])),
        };
        let query = parameter.map(|is_good| format!("?access_token={}", token(is_good, "parameter")));
        let target = format!("/public{}", query.unwrap_or_default());
        let mut request = client.speaking(Version::HTTP_11).get(&target).headers(&UPGRADE_TO_WEBSOCKET);
        if let Some(is_good) = header {
            request = request.header("authorization", &format!("Bearer {}", token(is_good, "header")));
        }
        if let Some(is_good) = protocol {
            let offered = format!("chat, {}", bearer_protocol(&token(is_good, "protocol")));
            request = request.header("sec-websocket-protocol", &offered);
        }

        let sources = [
            ("header", header),
            ("protocol", protocol),
            ("parameter", parameter),
            ("certificate", certificate),
        ];
        let expected = match sources.iter().find(|(_, state)| *state == Some(true)) {
            Some((name, _)) => name,
            None if case == 0 => "anonymous",
            None => "401",
        };
        assert_eq!(outcome(&upstream, request), expected, "{sources:?}");
    }
}

#[test]
fn the_authorization_header_is_read_as_the_api_server_reads_it() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    for (form, expected) in [
        ("Bearer TOKEN", "robot"),
        ("bEARER TOKEN", "robot"),
        ("Bearer TOKEN and more", "robot"),
        ("Bearer  TOKEN", "anonymous"),
        ("Bearer", "anonymous"),
        ("TOKEN", "anonymous"),
        ("Basic YTpi", "anonymous"),
        ("Bearer TOKENx", "401"),
        ("Bearer é", "401"),
        ("Bearer ..", "401"),
        ("Bearer sha256~", "401"),
    ] {
        let value = form.replace("TOKEN", &staff_token("robot"));
        let request = gateway.anonymous().get("/public").header("authorization", &value);
        assert_eq!(outcome(&upstream, request), expected, "{form}");
    }
}

#[test]
fn the_parameter_and_the_subprotocol_count_on_websocket_upgrades_only() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    let (client, token) = (gateway.anonymous().speaking(Version::HTTP_11), staff_token("robot"));
    for (headers, expected) in [
        (&UPGRADE_TO_WEBSOCKET[..], "robot"),
        (&[("connection", "keep-alive, UPGRADE"), ("upgrade", "WebSocket")], "robot"),
        (&[], "anonymous"),
        (&UPGRADE_TO_SPDY, "anonymous"),
        (&[("upgrade", "websocket")], "anonymous"),
        (&[("connection", "Upgrade")], "anonymous"),
    ] {
        let by_parameter = client.get(&format!("/public?access_token={token}"));
        let offered = format!("{}, chat", bearer_protocol(&token));
        let by_protocol = client.get("/public").header("sec-websocket-protocol", &offered);
        for request in [by_parameter, by_protocol] {
            assert_eq!(outcome(&upstream, request.headers(headers)), expected, "{headers:?}");
        }
    }
}

#[test]
fn a_malformed_subprotocol_is_a_401() {
    let upstream = StandIn::start(Mode::Plain);
    let gateway = upstream.gateway(json!({}));
    let offer = |protocols: &str| {
        let request = gateway.anonymous().speaking(Version::HTTP_11).get("/public");
        request.headers(&UPGRADE_TO_WEBSOCKET).header("sec-websocket-protocol", protocols).status()
    };
    let (good, empty) = (bearer_protocol(&staff_token("robot")), bearer_protocol(""));
    for protocols in [
        good.clone(),
        format!("{good}, {good}, chat"),
        format!("{good}==, chat"),
        format!("{empty}!!, chat"),
        format!("{empty}{}, chat", b64url([0xff, 0xfe])),
    ] {
        assert_eq!(offer(&protocols), 401, "{protocols}");
    }
    assert_eq!(offer(&format!("a, {good}, b")), 200);
    assert_eq!(upstream.only().values("sec-websocket-protocol").concat().replace(' ', ""), "a,b");
}
