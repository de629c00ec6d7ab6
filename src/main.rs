//! The `propylon` command.

fn main() {}
