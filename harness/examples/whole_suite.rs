//! Makes a test of each scenario that a target claims. In your crate, this is a `[[test]]` with `harness = false`.
//!
//! It takes the arguments of any test binary: `cargo run --example whole_suite -- new-node`.

fn main() -> ipamcheck::Result<std::process::ExitCode> {
    // For your own: `Harness::builder("target.yaml").set("binary", env!("CARGO_BIN_EXE_acme"))`.
    let harness = ipamcheck::Harness::builder("kube-controller-manager").build()?;
    Ok(harness.test_main(harness.claimed()))
}
