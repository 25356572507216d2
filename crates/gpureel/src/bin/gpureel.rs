//! The `gpureel` command.

fn main() -> std::process::ExitCode {
    gpureel::command_line()
}
