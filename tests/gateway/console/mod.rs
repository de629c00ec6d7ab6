//! The web console: its asset server, its pages in Chromium, and what shares its origin.

mod administration;
mod assets;
mod example;
mod guardrails;
mod hosting;
mod journey;
mod live;
mod outages;
mod pasted;
mod recordings;
mod requests;
mod sandbox;
mod stage;
mod usability;
