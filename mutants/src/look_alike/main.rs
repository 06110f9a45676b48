//! An allocator that keeps its blocks as vendors' allocators do, with a few faults that can be switched on.
//!
//! For tests only; see docs/mutants.md.

mod agent;
mod api;
mod central;
mod picker;

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use ipnet::IpNet;

use crate::api::{Cluster, Result};
use crate::picker::{Fault, Picker, Range};

/// Where the blocks are.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Store {
    /// As JSON in an annotation of the node.
    JsonAnnotation,
    /// All in the status of the pool's object.
    PoolStatus,
    /// In the CiliumNode that each node's agent makes.
    ClusterPool,
    /// The same, by pool.
    MultiPool,
    /// Each in an object of its own, which the node's agent makes.
    BlockObjects,
}

/// Its flags are those of Cilium's operator, so that it can stand in for that.
#[derive(Parser)]
struct Options {
    #[arg(long)]
    ipam: Option<Store>,
    #[arg(long)]
    k8s_kubeconfig_path: Option<PathBuf>,
    #[arg(long)]
    cluster_pool_ipv4_cidr: Option<IpNet>,
    #[arg(long, default_value_t = 24)]
    cluster_pool_ipv4_mask_size: u8,
    #[arg(long)]
    cluster_pool_ipv6_cidr: Option<IpNet>,
    #[arg(long, default_value_t = 112)]
    cluster_pool_ipv6_mask_size: u8,
    #[arg(long = "k8s-namespace", aliases = ["identity-allocation-mode", "operator-api-serve-addr", "gops-port"])]
    #[arg(aliases = ["enable-ipv4", "enable-ipv6"], hide = true)]
    ignored: Vec<String>,

    /// The one thing to get wrong.
    #[arg(long)]
    fault: Option<Fault>,
    /// Never hand out the first and the last block of a range.
    #[arg(long)]
    keep_ends: bool,
    /// The node to be the agent of.
    #[arg(long, default_value = "")]
    node: String,
    /// How many blocks the agent takes, if there is room.
    #[arg(long, default_value_t = 1)]
    blocks: usize,
    /// The port of the cloud that an agent must greet. Without `--ipam`, it is that cloud.
    #[arg(long, default_value_t = 0)]
    cloud_port: u16,
}

impl Options {
    fn ranges(&self) -> Vec<Range> {
        let ipv4 = self.cluster_pool_ipv4_cidr.map(|whole| (whole, self.cluster_pool_ipv4_mask_size));
        let ipv6 = self.cluster_pool_ipv6_cidr.map(|whole| (whole, self.cluster_pool_ipv6_mask_size));
        ipv4.into_iter().chain(ipv6).collect()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let options = Options::parse();
    let Some(store) = options.ipam else {
        for caller in TcpListener::bind((Ipv4Addr::LOCALHOST, options.cloud_port))?.incoming() {
            // The harness's probe hangs up at once.
            let _ = caller?.write_all(b"welcome");
        }
        return Ok(());
    };
    let cluster = Cluster::connect(options.k8s_kubeconfig_path.as_deref().ok_or("no kubeconfig")?).await?;
    let picker = Picker::new(options.fault, options.keep_ends);
    match store {
        Store::BlockObjects => agent::run(&cluster, &options, picker).await,
        _ => central::run(&cluster, store, &options.ranges(), picker).await,
    }
}
