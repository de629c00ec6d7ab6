//! The admission plugins and their decorators, in the gateway and as a webhook.

mod bodies;
mod builds;
mod decorators;
mod explain;
mod guard;
mod images;
mod lifecycle;
mod node_selector;
mod quota;
mod settings;
mod user_agents;
mod webhook;
mod writes;
