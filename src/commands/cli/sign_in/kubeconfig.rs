//! `propylon login` adds its contexts to a kubeconfig, and keeps all else that the file holds.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::session::Session;
use crate::base::config::{Faults, KubectlYaml, Source};
use crate::base::model::secret::hashed;
use crate::cluster::upstream::check_for_kubectl;
use crate::commands::cli::home::kube_folder;
use crate::commands::cli::remote::kubeconfig_files;
use crate::commands::cli::{Failure, private_file};

pub const EXEC_API: &str = "client.authentication.k8s.io/v1";
/// This prefix keeps our clusters and users apart from any of the same name.
const ENTRY_PREFIX: &str = "propylon:";

pub struct Kubeconfig {
    pub path: PathBuf,
    content: Value,
}

impl Kubeconfig {
    /// Reads a kubeconfig, and takes one that does not exist yet for empty.
    pub fn load(path: Option<PathBuf>) -> Result<Self, Failure> {
        let path = std::path::absolute(kubeconfig_files(path)?.into_iter().next().unwrap_or_default())?;
        let content =
            if path.exists() { Failure::from_faults(|faults| read(&path, faults))? } else { Value::Null };
        Ok(Self { path, content })
    }

    /// Each login to a context of a kubeconfig has its own session file, so that no other shares its token.
    pub fn session_file_for(&self, context: &str, server: &str) -> Result<PathBuf, Failure> {
        let key = hashed(&format!("{}\n{context}\n{server}", self.path.display()));
        Ok(std::path::absolute(kube_folder()?.join("propylon").join(format!("session-{key:.16}.json")))?)
    }

    pub fn session_file_of(&self, context: Option<&str>) -> Result<PathBuf, Failure> {
        let context = context.unwrap_or(self.current_context());
        let user = self.entry("contexts", context)["context"]["user"].as_str().unwrap_or_default();
        match self.entry("users", user)["user"]["exec"]["args"].as_array().map(Vec::as_slice) {
            Some([command, flag, Value::String(file)]) if command == "credential" && flag == "--session" => {
                Ok(file.into())
            }
            _ => Err(Failure::Usage(format!(
                "the context {context:?} of {} was not made by `propylon login`",
                self.path.display()
            ))),
        }
    }

    fn entries(&self, list: &str) -> std::slice::Iter<'_, Value> {
        self.content[list].as_array().map(Vec::as_slice).unwrap_or_default().iter()
    }

    fn entry(&self, list: &str, name: &str) -> &Value {
        self.entries(list).find(|entry| entry["name"] == name).unwrap_or(&Value::Null)
    }

    pub fn current_context(&self) -> &str {
        self.content["current-context"].as_str().unwrap_or_default()
    }

    /// Adds the user entry, and makes its context the current one.
    pub fn add(&mut self, context: &str, session: &Session, file: &Path) -> Result<(), Failure> {
        let name = entry_name(context);
        // The new token must not go to the clusters of another gateway.
        if self.entry("clusters", &name)["cluster"]["server"] != session.server {
            self.set_further(context, session, &[]);
        }
        let exec = json!({
            "apiVersion": EXEC_API,
            "command": program()?,
            "args": ["credential", "--session", file.to_str().ok_or("the home folder's path is not UTF-8")?],
            "interactiveMode": "IfAvailable",
        });
        self.merge("users", &name, &json!({"user": {"exec": exec}}));
        self.point(context, &session.server, &name, session);
        json_patch::merge(&mut self.content, &json!({"apiVersion": "v1", "kind": "Config"}));
        self.use_context(context);
        Ok(())
    }

    pub fn use_context(&mut self, context: &str) {
        self.content["current-context"] = context.into();
    }

    pub fn namespace(&self, context: &str) -> Option<&str> {
        self.entry("contexts", context)["context"]["namespace"].as_str().filter(|name| !name.is_empty())
    }

    pub fn set_namespace(&mut self, context: &str, namespace: &str) {
        self.merge("contexts", context, &json!({"context": {"namespace": namespace}}));
    }

    /// Names the further contexts that a login to `context` wrote. Each has that login's user entry, and a
    /// cluster entry that is named after it. One that was renamed or pointed elsewhere is its owner's.
    pub fn further(&self, context: &str) -> Vec<String> {
        let user = entry_name(context);
        let own = self.entries("contexts").filter_map(|entry| {
            let (name, parts) = (entry["name"].as_str()?, &entry["context"]);
            let is_own = name != context && parts["user"] == user && parts["cluster"] == entry_name(name);
            is_own.then(|| name.to_owned())
        });
        own.collect()
    }

    /// Makes the further contexts those of `wanted`, each a name and a server. Returns the names that are taken.
    pub fn set_further(
        &mut self,
        context: &str,
        session: &Session,
        wanted: &[(String, String)],
    ) -> Vec<String> {
        let own = self.further(context);
        for name in own.iter().filter(|name| wanted.iter().all(|(kept, _)| kept != *name)) {
            self.remove("contexts", name);
            if !self.is_in_use(&entry_name(name)) {
                self.remove("clusters", &entry_name(name));
            }
        }
        let mut taken = Vec::new();
        for (name, server) in wanted {
            let cluster = entry_name(name);
            let would_move_another =
                self.is_in_use(&cluster) && self.entry("clusters", &cluster)["cluster"]["server"] != *server;
            if own.contains(name) || (self.entry("contexts", name).is_null() && !would_move_another) {
                self.point(name, server, &entry_name(context), session);
            } else {
                taken.push(name.clone());
            }
        }
        taken
    }

    fn is_in_use(&self, cluster: &str) -> bool {
        self.entries("contexts").any(|entry| entry["context"]["cluster"] == cluster)
    }

    /// A context of the same name keeps its namespace.
    fn point(&mut self, context: &str, server: &str, user: &str, session: &Session) {
        let name = entry_name(context);
        let authority = session.authority.as_ref().map(|pem| BASE64_STANDARD.encode(pem));
        // The nulls remove what an earlier entry was given by hand, which kubectl refuses beside a CA's data.
        let cluster = json!({
            "server": server,
            "certificate-authority-data": authority,
            "certificate-authority": null,
            "insecure-skip-tls-verify": null,
        });
        self.merge("clusters", &name, &json!({"cluster": cluster}));
        self.merge("contexts", context, &json!({"context": {"cluster": name, "user": user}}));
    }

    fn remove(&mut self, list: &str, name: &str) {
        if let Some(entries) = self.content.get_mut(list).and_then(Value::as_array_mut) {
            entries.retain(|entry| entry["name"] != name);
        }
    }

    fn merge(&mut self, list: &str, name: &str, patch: &Value) {
        let mut entries = self.content[list].as_array().cloned().unwrap_or_default();
        if self.entry(list, name).is_null() {
            entries.push(json!({"name": name}));
        }
        for entry in entries.iter_mut().filter(|entry| entry["name"] == name) {
            json_patch::merge(entry, patch);
        }
        self.content[list] = entries.into();
    }

    pub fn save(&self) -> Result<(), Failure> {
        Ok(private_file::replace(&self.path, KubectlYaml::write(&self.content).as_bytes())?)
    }
}

fn entry_name(context: &str) -> String {
    format!("{ENTRY_PREFIX}{context}")
}

/// Refuses a file that could not be written back with all its meaning.
fn read(path: &Path, faults: &mut Faults) -> Option<Value> {
    let file = Source::file("", path.to_owned()).read(faults)?;
    let text = file.text(faults)?;
    let yaml = file.check(faults, KubectlYaml::read(&text))?;
    if yaml.has_more_documents {
        file.fault(faults, "it has several YAML documents, and kubectl reads only the first; keep one");
        return None;
    }
    file.check(faults, check_for_kubectl(&yaml.content).map(|()| yaml.content))
}

/// Names this program, without its path if `PATH` finds it, since the path may change with an upgrade.
fn program() -> Result<String, Failure> {
    let started = std::env::current_exe()?;
    let own = started.canonicalize()?;
    if which::which("propylon").is_ok_and(|found| found.canonicalize().is_ok_and(|found| found == own)) {
        return Ok("propylon".to_owned());
    }
    // On Windows a canonical path starts with `\\?\`, which has no place in a kubeconfig.
    let path = if cfg!(windows) { started } else { own };
    Ok(path.to_str().ok_or("this program's path is not UTF-8")?.to_owned())
}
