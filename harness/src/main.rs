//! The `ipamcheck` command. Only this file knows the controller, so that the judge shares no code with the judged.

use std::env::args_os;
use std::process::ExitCode;

fn main() -> ExitCode {
    if args_os().nth(1).is_some_and(|word| word == ipamcheck::cli::CONTROLLER_SUBCOMMAND) {
        return clustercidr_controller::main(args_os().skip(1));
    }
    ipamcheck::cli::main()
}
