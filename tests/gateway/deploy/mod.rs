//! Installing and operating the gateway.

mod compose;
mod control_plane;
mod doctor;
mod helm;
mod kubeadm;
mod monitoring;
mod operator;
mod package;
mod pki;
mod reference;
mod static_pod;
