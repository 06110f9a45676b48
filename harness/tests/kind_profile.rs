//! The `kind` profile against `reference`. Its tests are ignored unless `IPAMCHECK_BACKEND` is `kind`.

mod common;

use std::process::ExitCode;

fn main() -> ipamcheck::Result<ExitCode> {
    let harness = common::reference().strict().build()?;
    Ok(harness.test_main(harness.claimed().filter(|scenario| scenario.profile() == Some("kind"))))
}
