//! The `clustercidr-controller` command.

fn main() -> std::process::ExitCode {
    clustercidr_controller::main(std::env::args_os())
}
