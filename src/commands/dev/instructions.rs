//! `dev` prints comments and commands to try, which together are also a valid shell script.

use std::net::SocketAddr;

use super::folder::Folder;
use super::pki::certificate_file;
use super::samples::{NAMESPACE, OFFER, PASSWORD_FILE, Sample, Samples};
use super::{DevError, UpstreamKind, control_plane, gateway_config, tools};
use crate::base::pki::layout;
use crate::commands::shell::quote;

const WATCH_SCRIPT: &str = "watch.py";
const CURL: &str = r"curl -sS -w '\n' --noproxy 127.0.0.1";

pub struct Instructions<'a> {
    pub folder: &'a Folder,
    pub upstream: &'a UpstreamKind,
    pub gateway: SocketAddr,
    pub admin: SocketAddr,
    pub fleet: &'a [String],
}

impl Instructions<'_> {
    /// Writes the script that the websocket line runs, and returns the text to print.
    pub fn prepare(&self, Samples { users: samples, oauth, .. }: &Samples) -> Result<String, DevError> {
        self.folder.write(WATCH_SCRIPT, include_str!("../../../examples/watch.py"))?;
        let mut paragraphs = vec![self.introduction()];
        paragraphs.extend(samples.iter().filter_map(|sample| self.obstacle(sample)));
        paragraphs.extend(samples.first().map(|sample| self.console(sample, oauth.is_some())));
        paragraphs.extend(samples.iter().map(|sample| self.kubectl(sample)));
        paragraphs
            .extend(samples.last().filter(|_| !self.fleet.is_empty()).map(|sample| self.clusters(sample)));
        paragraphs.extend(samples.last().map(|sample| self.token_clients(sample)));
        paragraphs.extend(oauth.as_ref().map(|_| self.login()));
        if let [approver, asker] = samples.as_slice() {
            paragraphs.push(self.offer(asker, approver));
            paragraphs.push(self.activity(asker, approver));
        }
        paragraphs.push(format!("# Health. /metrics is there too.\n{CURL} http://{}/readyz\n", self.admin));
        paragraphs.push("# Press Ctrl-C to stop.\n".to_owned());
        Ok(paragraphs.join("\n"))
    }

    fn introduction(&self) -> String {
        let upstream = match self.upstream {
            UpstreamKind::ControlPlane(_) => format!(
                "a local kube-apiserver.\n# Direct access: {}",
                self.folder.path(control_plane::SUPER_ADMIN_KUBECONFIG).display()
            ),
            UpstreamKind::Existing { .. } => "your cluster, by impersonation.".to_owned(),
            UpstreamKind::Echo => "a built-in upstream that echoes identities.".to_owned(),
        };
        let mut text = format!(
            "# Propylon is ready at https://{}\n# It fronts {upstream}\n# Configuration: {}\n",
            self.gateway,
            self.folder.path(gateway_config::FILE).display()
        );
        if tools::command_for("kubectl").is_none() {
            text.push_str("# kubectl was not found. Install it for the lines that use it.\n");
        }
        text
    }

    /// Says why some of a user's lines will fail.
    fn obstacle(&self, sample: &Sample) -> Option<String> {
        let name = &sample.user.name;
        if sample.is_locked {
            let config = self.file(gateway_config::FILE);
            return Some(format!(
                "# {name} is locked, and will be refused. To lift the lock, stop this and run:\n\
                 # propylon store unlock {name} --config {config}\n"
            ));
        }
        sample.is_deleted.then(|| {
            format!(
                "# The User {name} was deleted, so its token is refused. To have it back, run\n\
                 # `propylon user create {name}` as an administrator, and start this again.\n"
            )
        })
    }

    fn console(&self, sample: &Sample, has_sign_in: bool) -> String {
        let path = |name: &str| self.folder.path(name).display().to_string();
        let mut text = format!(
            "# The console is at https://{}/console/\n# Your browser will warn, unless it trusts {}\n",
            self.gateway,
            path(&certificate_file(&layout::GATEWAY_CA))
        );
        if has_sign_in {
            let user = layout::DEVELOPER.common_name;
            text += &format!("# Sign in as {user}, with the password in {}\n", path(PASSWORD_FILE));
        }
        let lead = if has_sign_in { "For the administrator's pages, paste" } else { "Paste" };
        text + &format!("# {lead} the token in {}\n", path(&sample.token_file()))
    }

    fn kubectl_as(&self, sample: &Sample) -> String {
        let program = tools::command_for("kubectl").unwrap_or_else(|| "kubectl".into());
        format!("{} --kubeconfig {}", quote(program), self.file(&sample.kubeconfig_file()))
    }

    fn clusters(&self, sample: &Sample) -> String {
        let (kubectl, (resource, _)) = (self.kubectl_as(sample), collection(sample));
        let line = |name: &String| format!("{kubectl} --context {name} get {resource}\n");
        format!(
            "# Each cluster has a context, and one OAuth token is good at them all.\n\
             {kubectl} --context {} get clusters\n{}",
            sample.token_context(),
            self.fleet.iter().map(line).collect::<String>()
        )
    }

    fn kubectl(&self, sample: &Sample) -> String {
        let kubectl = self.kubectl_as(sample);
        let (resource, path) = collection(sample);
        let list = match self.upstream {
            UpstreamKind::Echo => format!("get --raw {path}"),
            _ => format!("get {resource}"),
        };
        format!("# {}\n{kubectl} auth whoami\n{kubectl} {list}\n", sample.description)
    }

    fn token_clients(&self, sample: &Sample) -> String {
        let (gateway, (_, path)) = (self.gateway, collection(sample));
        let authority = self.file(&certificate_file(&layout::GATEWAY_CA));
        let [header, token] = [sample.header_file(), sample.token_file()].map(|file| self.file(&file));
        let script = self.file(WATCH_SCRIPT);
        format!(
            "# The same OAuth token in a header, then in the query of a websocket watch.\n\
             # The watch needs `pip install websockets`.\n\
             {CURL} --cacert {authority} -H @{header} 'https://{gateway}{path}?limit=1'\n\
             PROPYLON_TOKEN=\"$(cat {token})\" python3 {script} --show-kind --ca-file {authority} 'wss://{gateway}{path}?timeoutSeconds=2'\n"
        )
    }

    fn login(&self) -> String {
        let program = own_program();
        let (gateway, user) = (self.gateway, layout::DEVELOPER.common_name);
        let [authority, password, kubeconfig] =
            [&certificate_file(&layout::GATEWAY_CA), PASSWORD_FILE, "login.kubeconfig"]
                .map(|file| self.file(file));
        format!(
            "# Sign in with a password. `oc login` takes the same arguments.\n\
             {program} login https://{gateway} --certificate-authority {authority} --kubeconfig {kubeconfig} -u {user} < {password}\n"
        )
    }

    fn offer(&self, asker: &Sample, approver: &Sample) -> String {
        let program = own_program();
        let [asking, approving] = [asker, approver].map(|sample| {
            format!(
                "--kubeconfig {} --context={}",
                self.file(&sample.kubeconfig_file()),
                sample.token_context()
            )
        });
        format!(
            "# Ask for an hour of full access to {NAMESPACE}, and see the request as its approver.\n\
             {program} access request {OFFER} --for 1h --reason 'Trying it out' {asking}\n\
             {program} access list {approving}\n\
             # Approve it by its NAME, and the context {} may read Secrets there at once.\n\
             # {program} access approve NAME {approving}\n",
            asker.token_context()
        )
    }

    fn activity(&self, subject: &Sample, reader: &Sample) -> String {
        let (program, user) = (own_program(), &subject.user.name);
        format!(
            "# A few seconds later, see what {user} did. `recordings list` shows shells in the same way.\n\
             # {program} activity --user {user} --kubeconfig {}\n",
            self.file(&reader.kubeconfig_file())
        )
    }

    fn file(&self, name: &str) -> String {
        quote(self.folder.path(name))
    }
}

fn own_program() -> String {
    quote(std::env::current_exe().unwrap_or_else(|_| "propylon".into()))
}

/// Returns the name and path of a collection that the user may list and watch, and that is never empty.
fn collection(sample: &Sample) -> (&'static str, String) {
    if sample.namespace == NAMESPACE {
        ("configmaps", format!("/api/v1/namespaces/{NAMESPACE}/configmaps"))
    } else {
        ("namespaces", "/api/v1/namespaces".to_owned())
    }
}
