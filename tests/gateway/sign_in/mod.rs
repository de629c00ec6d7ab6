//! The OAuth server, its identity providers, and the APIs and commands that come with them.

mod apis;
mod backups;
mod commands;
mod ldap;
mod minting;
mod oc;
mod open_id;
mod passwords;
mod projects;
mod protocol;
pub mod site;
pub mod visitor;
