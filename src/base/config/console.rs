//! The `console` section says which web pages the gateway serves, and where.

use std::net::SocketAddr;

use schemars::JsonSchema;
use serde::Deserialize;

use super::FilePath;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Console {
    /// This is the console's public path, with a slash at each end. On the main listener it cannot be `/` or
    /// hide a path of the API.
    pub path: String,
    /// Serves another dashboard's files in place of the built-in pages. The folder must hold `index.html`,
    /// and may be a mounted ConfigMap. It is read into memory at start and on SIGHUP, up to 10,000 files and
    /// 128 MiB. Names that start with a dot are left out, and a link out of the folder is an error.
    pub folder: Option<FilePath>,
    /// The paths in `folder` that fit this regular expression may be cached for a year. The default is
    /// `[.-][0-9a-f]{8,}\.`. A match with no letter, such as a date, does not count.
    pub hashed_files: Option<String>,
    /// Replaces the policy for the pages in `folder`, which allows only their own files and nothing inline.
    /// `frame-ancestors 'none'` holds regardless.
    pub content_security_policy: Option<String>,
    /// Gives the console a listener of its own, in place of the main one. It needs the gateway's URL, as
    /// `oauth` does. That listener has the certificate and limits of `serving`, and serves only the files.
    /// Its origin counts as one of `serving.allowedOrigins`, and the OAuth client's redirect URI follows it.
    pub bind_address: Option<SocketAddr>,
    /// Browsers reach the console's own listener at this URL. The default is `https://` followed by
    /// `bindAddress`.
    #[serde(rename = "publicURL")]
    pub public_url: Option<String>,
    /// Holds the CAs of the gateway's certificate, for the kubeconfigs that the console hands out. Set it if
    /// clients do not already trust that certificate. Anyone can read these CAs.
    pub ca_file: Option<FilePath>,
}

impl Default for Console {
    fn default() -> Self {
        Self {
            path: "/console/".to_owned(),
            folder: None,
            hashed_files: None,
            content_security_policy: None,
            bind_address: None,
            public_url: None,
            ca_file: None,
        }
    }
}

impl Console {
    /// Returns the origin of the console's own listener, if it has one.
    pub fn own_origin(&self) -> Option<String> {
        let address = self.bind_address?;
        let public = self.public_url.as_ref().map(|url| url.trim_end_matches('/').to_owned());
        Some(public.unwrap_or_else(|| format!("https://{address}")))
    }

    /// Returns the URL of the front page, given the main listener's origin.
    pub fn url(&self, gateway: &str) -> String {
        format!("{}{}", self.own_origin().as_deref().unwrap_or(gateway), self.path)
    }
}
