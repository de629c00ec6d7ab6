//! Keys and certificates: which a cluster has, and how each is made, renewed and described.

mod describe;
mod error;
mod folder;
pub mod issue;
mod kubeconfig;
pub mod layout;
mod rewrite;

pub use describe::Description;
pub use error::PkiError;
pub use folder::{Folder, Plan};
pub use kubeconfig::kubeconfig;
pub use rewrite::client_certificate;
