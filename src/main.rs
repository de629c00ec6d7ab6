//! The `propylon` command.

fn main() -> std::process::ExitCode {
    propylon::run()
}
