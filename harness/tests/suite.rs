//! Every built-in scenario against `reference`, extended ones included, on the back end that `IPAMCHECK_BACKEND` names.

mod common;

use std::path::PathBuf;
use std::sync::LazyLock;

use ipamcheck::{Harness, Scenario};
use rstest::rstest;

static REFERENCE: LazyLock<Harness> = LazyLock::new(|| common::reference().build().expect("the target is valid"));

// The `kind` profile cannot run on every back end, which an attribute cannot say: see kind_profile.rs.
#[rstest]
fn reference_passes(
    #[base_dir = "../scenarios"]
    #[files("*/*.yaml")]
    #[exclude("^kind/")]
    file: PathBuf,
) -> ipamcheck::Result<()> {
    REFERENCE.assert_passes(&Scenario::load(file)?);
    Ok(())
}
