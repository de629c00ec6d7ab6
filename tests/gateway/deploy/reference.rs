//! `propylon config schema`, `completions` and `man`.

use super::operator::*;
use crate::support::*;

#[test]
#[ignore = "needs helm"]
fn the_schema_accepts_the_shipped_configurations_and_refuses_wrong_ones() {
    // Helm checks a chart's values against its schema, and so lends its validator.
    let operator = Operator::new();
    operator.ok("mkdir chart");
    operator.home.write("chart/Chart.yaml", "{apiVersion: v2, name: schema, version: 1.0.0}");
    operator.save("propylon config schema", "chart/values.schema.json");
    let validate = "helm template chart --values values.yaml";
    for file in [
        "config/gateway.yaml",
        "config/github-actions.yaml",
        "deploy/compose/gateway.yaml",
        "deploy/kubeadm/gateway.yaml",
        "deploy/systemd/gateway.yaml",
    ] {
        operator.copy(repository(file), "values.yaml");
        operator.ok(validate);
    }

    for (wrong, complaint) in [
        (json!({"serving": {"certFil": "a"}}), "certFil"),
        (json!({"serving": {"minTLSVersion": "VersionTLS10"}}), "minTLSVersion"),
        (json!({"upstream": {"requestTimeout": 60}}), "requestTimeout"),
        (json!({"store": {"kubernetes": {"namespace": ["a"]}}}), "namespace"),
        (json!({"authorization": {"modes": ["AlwaysAllow"]}}), "modes"),
    ] {
        operator.home.write("values.yaml", wrong.to_string());
        assert_says(&operator.fails(validate, 1), complaint);
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let operator = Operator::new();
    operator.save("propylon completions bash", "completions");
    let complete = |before: &str, word: &str| {
        let previous = before.rsplit(' ').next().unwrap();
        let mut bash = operator.command("bash -c");
        bash.arg(format!(
            "source ./completions; COMP_WORDS=({before} {word}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _propylon propylon {word} {previous}; echo \"${{COMPREPLY[@]}}\""
        ));
        run(bash)
    };
    assert_eq!(complete("propylon", "doc"), "doctor\n");
    assert_eq!(complete("propylon pki renew", "--new"), "--new-key\n");
    assert_says(&operator.fails("propylon completions csh", 2), "zsh");
}

#[test]
fn the_manual_page_has_every_command() {
    let operator = Operator::new();
    let (page, help) = (operator.ok("propylon man"), operator.ok("propylon --help"));
    let listed = help.split_once("Commands:\n").unwrap().1.split_once("\n\n").unwrap().0;
    for name in
        listed.lines().filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help")
    {
        assert_says(&page, &format!("\n.SS propylon {name}"));
    }
    assert_says(page.split_once(".SS propylon pki renew\n").unwrap().1, r"\-\-new\-key");
}
