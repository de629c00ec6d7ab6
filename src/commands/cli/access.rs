//! `propylon explain` and `propylon who-can` ask a gateway about a request, and put its answer into words.

use std::path::PathBuf;

use clap::{Arg, Args};
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::Action;
use super::remote::{Options, Output, Remote, path_of};
use super::{Failure, all_clusters, guardrail, objects, print};
use crate::base::model::explanation::{
    Admittance, Answer, BindingRef, BoundRule, EXPLANATIONS, Explanation, GROUP, PluginVerdict, Question,
    SUBJECT_LISTS, Spec, Step, SubjectList,
};
use crate::base::model::rbac::{PolicyRule, Subject};
use crate::base::model::{CredentialKind, RequestInfo, User, names};

#[derive(Args)]
#[command(mut_args(optional_with_file))]
pub struct Explain {
    #[command(flatten)]
    action: Action,
    /// Explain the creation of this file's objects, with what admission makes of them; - is standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", conflicts_with_all = ["verb", "all_namespaces"])]
    file: Option<PathBuf>,
    /// Explain this user's access, with their stored groups. It needs the right to create SubjectAccessReviews
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A further group of that user, or without --as of anyone; may be repeated
    #[arg(long = "as-group", value_name = "GROUP")]
    groups: Vec<String>,
    /// Ask every cluster that `cluster list` shows, and print a row for each
    #[arg(long)]
    all_clusters: bool,
    #[command(flatten)]
    options: Options,
}

fn optional_with_file(argument: Arg) -> Arg {
    if argument.is_required_set() {
        argument.required(false).required_unless_present("file")
    } else {
        argument
    }
}

#[derive(Args)]
pub struct WhoCan {
    #[command(flatten)]
    action: Action,
    /// Ask every cluster that `cluster list` shows
    #[arg(long)]
    all_clusters: bool,
    #[command(flatten)]
    options: Options,
}

pub async fn explain(arguments: Explain) -> Result<(), Failure> {
    let Explain { action, file, user, groups, all_clusters, options } = arguments;
    let objects = file.as_deref().map(objects::read).transpose()?;
    let remote = Remote::connect(&options)?;
    let is_for_another = user.is_some() || !groups.is_empty();
    let user = is_for_another.then(|| User { name: user.unwrap_or_default(), groups, ..User::default() });
    let Some(objects) = objects else {
        let question = async |remote: &Remote| -> Result<Value, Failure> {
            let spec = Spec { user: user.clone(), ..spec_of(action.clone().resolve(remote).await?) };
            ask(remote, EXPLANATIONS, spec).await
        };
        if all_clusters {
            return all_clusters::ask(&remote, question).await?.print_rows(&options, verdict_cells);
        }
        return show(&question(&remote).await?, &options, explained);
    };
    let has_headings = objects.len() > 1 && options.output == Output::Text;
    let mut outcome = Ok(());
    for object in objects {
        if has_headings {
            let [kind, name] =
                [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap_or_default());
            print::lines([format!("--- {kind} {name}")])?;
        }
        let question = async |remote: &Remote| -> Result<Value, Failure> {
            let request = spec_of(action.creating(&object, remote).await?);
            let spec = Spec { user: user.clone(), object: Some(object.clone()), ..request };
            ask(remote, EXPLANATIONS, spec).await
        };
        if all_clusters {
            let answers = all_clusters::ask(&remote, question).await?;
            outcome = outcome.and(answers.print_sections(&options, explained));
        } else {
            show(&question(&remote).await?, &options, explained)?;
        }
    }
    outcome
}

pub async fn who_can(WhoCan { action, all_clusters, options }: WhoCan) -> Result<(), Failure> {
    let remote = Remote::connect(&options)?;
    let question = async |remote: &Remote| -> Result<Value, Failure> {
        ask(remote, SUBJECT_LISTS, spec_of(action.clone().resolve(remote).await?)).await
    };
    if all_clusters {
        return all_clusters::ask(&remote, question).await?.print_sections(&options, listed);
    }
    show(&question(&remote).await?, &options, listed)
}

/// Asks about an upgrade, since an exec is of use only as one, except for a node's proxy, which is mostly
/// read. On other requests that changes nothing.
fn spec_of(info: RequestInfo) -> Spec {
    Spec { upgrade: info.subresource != "proxy", attributes: Some(info), ..Spec::default() }
}

async fn ask(remote: &Remote, resource: &str, spec: Spec) -> Result<Value, Failure> {
    Ok(remote.create(&path_of(GROUP, resource, None), &json!(Question { spec })).await?["status"].clone())
}

fn show(
    status: &Value,
    options: &Options,
    render: fn(&Value) -> Result<Vec<String>, Failure>,
) -> Result<(), Failure> {
    match options.output {
        Output::Json => print::json(status),
        Output::Text => print::lines(render(status)?),
    }
}

fn explained(status: &Value) -> Result<Vec<String>, Failure> {
    Ok(explanation_lines(&Explanation::deserialize(status)?))
}

fn listed(status: &Value) -> Result<Vec<String>, Failure> {
    Ok(subject_lines(&SubjectList::deserialize(status)?))
}

/// Says in a table's two cells whether the request is allowed, and why.
fn verdict_cells(status: &Value) -> Result<[String; 2], Failure> {
    let Explanation { request_info, group_origin, steps, refusal, .. } = Explanation::deserialize(status)?;
    if let Some(refusal) = refusal {
        // A cluster that could not find out has not said no.
        let is_doubt = refusal["code"].as_u64().is_some_and(|code| code >= 500);
        let why = refusal["message"].as_str().unwrap_or_default();
        let has_unknown_groups = group_origin.is_some_and(|origin| !origin.known);
        let caveat = if has_unknown_groups { "(their groups are not all known) " } else { "" };
        return Ok([if is_doubt { "unknown" } else { "no" }.to_owned(), format!("{caveat}{why}")]);
    }
    let why = steps.iter().rfind(|step| matches!(step.answer, Answer::Allow)).map(|step| {
        match step.rules.iter().find(|rule| rule.lacks.is_empty()) {
            Some(BoundRule { binding, role, .. }) => {
                format!("{} of {} {}", describe_binding(binding), role.kind, role.name)
            }
            None => headline(step, &request_info.verb),
        }
    });
    Ok(["yes".to_owned(), why.unwrap_or_default()])
}

fn explanation_lines(explanation: &Explanation) -> Vec<String> {
    let Explanation { caller, user, group_origin, request_info, steps, admission, refusal, .. } = explanation;
    let credential = match caller.credential {
        CredentialKind::Anonymous => "no credential",
        CredentialKind::ServiceAccountToken => "a service-account token",
        CredentialKind::OAuthToken => "an OAuth token",
        CredentialKind::Jwt => "an OpenID Connect token",
        CredentialKind::StaticToken => "a static token",
        CredentialKind::ReviewedToken => "a token that the upstream vouched for",
        CredentialKind::ClientCertificate => "a client certificate",
    };
    let id =
        if caller.credential_id.is_empty() { String::new() } else { format!(" ({})", caller.credential_id) };
    let mut lines = vec![format!("Caller:   {}, by {credential}{id}", caller.user.name)];
    if *user != caller.user || group_origin.is_some() {
        lines.push(format!("As:       {}", user.name));
    }
    lines.push(format!("Groups:   {}", user.groups.join(", ")));
    lines.extend(group_origin.iter().map(|origin| format!("          {}", origin.note)));
    lines.extend(user.agent().map(|agent| format!("Agent:    {agent}")));
    if !user.scopes().is_empty() {
        lines.push(format!("Scopes:   {}", user.scopes().join(" ")));
    }
    lines.extend([format!("Request:  {}", describe_request(request_info)), String::new()]);

    for step in steps {
        lines.push(headline(step, &request_info.verb));
        if step.rules.iter().all(|rule| !rule.lacks.is_empty()) {
            lines.extend(step.reason.lines().map(|line| format!("  {line}")));
        }
        lines.extend(step.rules.iter().flat_map(rule_lines));
    }
    lines.extend(admission.iter().flat_map(verdict_lines));
    lines.push(String::new());
    match refusal.as_ref().and_then(|status| status["message"].as_str()) {
        None => lines.push("Allowed.".to_owned()),
        Some(message) => lines.extend(format!("Refused: {message}").lines().map(str::to_owned)),
    }
    if refusal.is_some() && group_origin.as_ref().is_some_and(|origin| !origin.known) {
        lines.push("A group that is not known here may allow it; name it with --as-group.".to_owned());
    }
    lines
}

fn headline(step: &Step, verb: &str) -> String {
    let who = match step.authorizer.as_str() {
        "scopes" => "The token's scope",
        "locks" => "A lock on the user",
        "guardrails" => "A guardrail",
        "agent" => "The limit on an agent's token",
        "Delegate" => "Delegate (the API server)",
        "built-in policy" => "The built-in policy",
        names::MASTERS => "Membership of system:masters",
        mode => mode,
    };
    let answer = match step.answer {
        Answer::Allow => "allows",
        Answer::Deny => "denies",
        Answer::NoOpinion if step.authorizer == "scopes" => "does not forbid",
        Answer::NoOpinion if matches!(&*step.authorizer, "guardrails" | "agent") => {
            "applies, but does not refuse"
        }
        Answer::NoOpinion => "does not allow",
        Answer::Unavailable => "cannot now be asked about",
    };
    if step.verb == verb {
        format!("{who} {answer} it")
    } else {
        format!("{who} {answer} {}, which a tunnel also needs", step.verb)
    }
}

fn verdict_lines(
    PluginVerdict { plugin, in_webhook, verdict, reason, changes }: &PluginVerdict,
) -> Vec<String> {
    let does = match verdict {
        Admittance::Skip => "is skipped",
        Admittance::Allow => "admits it",
        Admittance::Change => "changes it",
        Admittance::Audit => "admits it, and notes in the audit log that it",
        Admittance::Warn => "admits it, and warns that it",
        Admittance::Deny => "refuses it",
    };
    let mut lines = vec![format!("{plugin}{} {does}", if *in_webhook { " (in the webhook)" } else { "" })];
    lines.extend(reason.lines().map(|line| format!("  {line}")));
    lines.extend(changes.iter().map(|change| format!("  sets {} to {:?}", change.field, change.value)));
    lines
}

fn rule_lines(bound: &BoundRule) -> Vec<String> {
    let BoundRule { subject, binding, role, rule, lacks } = bound;
    let lead = if lacks.is_empty() { "through" } else { "near miss:" };
    let mut lines = vec![
        format!(
            "  {lead} {}, which gives {} {} to {}",
            describe_binding(binding),
            role.kind,
            role.name,
            describe_subject(subject)
        ),
        format!("    rule:  {}", describe_rule(rule)),
    ];
    lines.extend(lacks.iter().map(|lack| format!("    lacks: {lack}")));
    lines
}

fn subject_lines(list: &SubjectList) -> Vec<String> {
    let mut rows = vec![("SUBJECT".to_owned(), "ADMITTED BY".to_owned())];
    rows.extend(list.subjects.iter().map(|admitted| {
        let through = admitted.binding.as_ref().zip(admitted.role.as_ref());
        let through = through
            .map(|(binding, role)| format!("{} of {} {}", describe_binding(binding), role.kind, role.name));
        let mut subject =
            describe_subject(&admitted.subject) + if admitted.locked { " (locked)" } else { "" };
        if !admitted.guardrail.is_empty() {
            subject += &format!(" (stopped by the guardrail {})", admitted.guardrail);
        }
        (subject, through.unwrap_or_else(|| admitted.reason.clone()))
    }));
    let width = rows.iter().map(|(subject, _)| subject.chars().count()).max().unwrap_or_default();
    let mut lines = vec![format!("Who can {}:", describe_request(&list.request_info)), String::new()];
    lines.extend(rows.iter().map(|(subject, through)| format!("{subject:width$}  {through}")));
    if !list.guardrails.is_empty() {
        lines.extend([String::new(), "These guardrails apply too, depending on who asks:".to_owned()]);
    }
    for rule in &list.guardrails {
        lines.push(format!("  {}", guardrail::headline(rule)));
        lines.extend(guardrail::terms(rule).iter().map(|line| format!("    {line}")));
    }
    if !list.unlisted_modes.is_empty() {
        let modes = list.unlisted_modes.join(" or ");
        lines.extend([String::new(), format!("{modes} may admit others, and cannot be asked whom.")]);
    }
    lines
}

fn describe_request(info: &RequestInfo) -> String {
    if !info.is_resource_request {
        return format!("{} the path {}", info.verb, info.path);
    }
    let part =
        |lead: &str, value: &str| if value.is_empty() { String::new() } else { format!("{lead}{value}") };
    let place = if info.namespace.is_empty() {
        "cluster-wide".to_owned()
    } else {
        format!("in the namespace {}", info.namespace)
    };
    let (group, subresource) = (part(".", &info.api_group), part("/", &info.subresource));
    format!("{} {}{group}{subresource}{} {place}", info.verb, info.resource, part(" ", &info.name))
}

fn qualified(kind: &str, namespace: &str, name: &str) -> String {
    if namespace.is_empty() { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") }
}

pub fn describe_subject(subject: &Subject) -> String {
    qualified(&subject.kind, &subject.namespace, &subject.name)
}

pub fn describe_binding(binding: &BindingRef) -> String {
    qualified(&binding.kind, &binding.namespace, &binding.name)
        + if binding.from_policy_file { " (policy file)" } else { "" }
}

pub fn describe_rule(rule: &PolicyRule) -> String {
    let parts = [
        ("verbs", &rule.verbs),
        ("apiGroups", &rule.api_groups),
        ("resources", &rule.resources),
        ("resourceNames", &rule.resource_names),
        ("nonResourceURLs", &rule.non_resource_urls),
    ];
    let parts = parts.iter().filter(|(_, values)| !values.is_empty());
    parts.map(|(key, values)| format!("{key} {values:?}")).collect::<Vec<_>>().join(", ")
}
