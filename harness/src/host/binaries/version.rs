//! Version numbers, as programs print them and as users ask for them.

use std::fmt;
use std::str::FromStr;

use crate::model::error::{Error, Result};

/// Major, minor and patch number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// The first `x.y.z` in `text`.
    pub fn find_in(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| match numbers(word)?[..] {
            [major, minor, patch] => Some(Self(major, minor, patch)),
            _ => None,
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// A Kubernetes release that the user asks for: one patch release, or any of a minor release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Release {
    pub minor: u32,
    pub patch: Option<u32>,
}

impl Release {
    pub fn accepts(self, version: Version) -> bool {
        version == Version(1, self.minor, self.patch.unwrap_or(version.2))
    }
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match numbers(text.strip_prefix('v').unwrap_or(text)).as_deref() {
            Some(&[1, minor]) => Ok(Self { minor, patch: None }),
            Some(&[1, minor, patch]) => Ok(Self { minor, patch: Some(patch) }),
            _ => Err(Error::usage(format!("{text:?} is not a Kubernetes version")).help("write it as 1.34 or 1.34.3")),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

fn numbers(dotted: &str) -> Option<Vec<u32>> {
    dotted.split('.').map(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::ErrorKind;

    #[rstest]
    #[case("Kubernetes v1.35.0-alpha.1.23+abc", Version(1, 35, 0))]
    #[case("etcd Version: 3.4.16\nGo Version: go1.13.15", Version(3, 4, 16))]
    #[case(r#"{"major": "1", "minor": "25", "gitVersion": "v1.25.3"}"#, Version(1, 25, 3))]
    #[case("v3.19.0+g3d8990f", Version(3, 19, 0))]
    fn finds_the_version_that_a_program_prints(#[case] output: &str, #[case] version: Version) {
        assert_eq!(Version::find_in(output), Some(version));
    }

    #[rstest]
    #[case("1.34", true)]
    #[case("1.34.3", true)]
    #[case("v1.34.3", true)]
    #[case("1.34.2", false)]
    #[case("1.3", false)]
    fn a_release_admits_only_its_own_versions(#[case] release: Release, #[case] admitted: bool) {
        assert_eq!(release.accepts(Version(1, 34, 3)), admitted);
    }

    #[rstest]
    fn a_bad_release_is_a_usage_error(#[values("", "latest", "1", "34", "2.0", "1.34.", "1.34.3.1")] text: &str) {
        assert_eq!(text.parse::<Release>().unwrap_err().kind(), ErrorKind::Usage);
    }
}
