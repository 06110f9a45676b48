//! A ClusterCIDR controller.
