//! The `tensorcmp` command.

fn main() -> std::process::ExitCode {
    tensorcmp_cli::run(std::env::args_os().collect()).into()
}
