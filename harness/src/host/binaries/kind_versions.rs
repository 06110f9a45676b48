//! Which versions of kind support which Kubernetes.

use super::version::{Release, Version};

/// The kind that is downloaded. It supports every row below.
pub(super) const NEWEST_KIND: Version = Version(0, 33, 0);
/// The first to load images into containerd 2.
const CONTAINERD_2: Version = Version(0, 27, 0);
/// The first to load images into containerd 2.3, and to write the only kubeadm configuration that 1.37 reads.
const CONTAINERD_2_3: Version = Version(0, 32, 0);

/// A minor release, the patch release of the stock image that is taken for it, and the oldest kind for that image.
const STOCK_IMAGES: [(u32, u32, Version); 13] = [
    (25, 16, CONTAINERD_2),
    (26, 15, CONTAINERD_2),
    (27, 16, CONTAINERD_2),
    (28, 15, CONTAINERD_2),
    (29, 14, CONTAINERD_2),
    (30, 13, CONTAINERD_2),
    (31, 14, CONTAINERD_2),
    (32, 11, CONTAINERD_2),
    (33, 7, CONTAINERD_2),
    (34, 3, CONTAINERD_2),
    (35, 0, CONTAINERD_2),
    (36, 1, CONTAINERD_2_3),
    (37, 0, CONTAINERD_2_3),
];

impl Release {
    /// kind's own image, if the release has a patch number or kind is known to publish one for it.
    pub fn stock_image(self) -> Option<String> {
        let patch = self.patch.or(self.stock_row().map(|(_, patch, _)| patch))?;
        Some(format!("kindest/node:v1.{}.{patch}", self.minor))
    }

    pub(super) fn oldest_kind(self) -> Version {
        match self.stock_row() {
            // Later patch releases were built on the later containerd.
            Some((_, patch, _)) if self.patch > Some(patch) => CONTAINERD_2_3,
            Some((_, _, oldest)) => oldest,
            None if self.minor < STOCK_IMAGES[0].0 => CONTAINERD_2,
            None => NEWEST_KIND,
        }
    }

    fn stock_row(self) -> Option<(u32, u32, Version)> {
        STOCK_IMAGES.into_iter().find(|(minor, ..)| *minor == self.minor)
    }
}
