//! A small node CIDR allocator with faults that can be switched on, to prove that the suite can fail.
//!
//! For tests only; see docs/mutants.md.

mod allocator;
mod api;
mod cidr;
mod feed;
mod flag_pool;
mod inbox;
mod lease;
mod ledger;
mod memory;
mod node;
mod pool;
mod sample;
mod selector;
mod store;
mod switches;
mod transport;
mod write_errors;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use ipnet::IpNet;

use crate::allocator::Allocator;
use crate::api::{Cluster, Result};
use crate::feed::Subject;
use crate::inbox::Inbox;
use crate::pool::PoolKind;
use crate::sample::{Bug, election};
use crate::store::Store;
use crate::switches::{Fault, Habit};

/// A node CIDR allocator that can be made wrong, for testing ipamcheck. It serves the cluster in $KUBECONFIG.
#[derive(Parser)]
struct Options {
    /// Print the name of every fault, and exit.
    #[arg(long)]
    list_faults: bool,
    /// The one thing to get wrong.
    #[arg(long)]
    fault: Option<Fault>,
    /// Print the name of every bug, and exit.
    #[arg(long)]
    list_bugs: bool,
    /// A bug of another controller to repeat.
    #[arg(long)]
    bug: Option<Bug>,
    /// An unusual but correct behaviour.
    #[arg(long)]
    habit: Option<Habit>,

    /// The kind of object that pools are.
    #[arg(long, default_value = "cluster-cidr")]
    pool_kind: PoolKind,
    /// A JSON file that maps names to AddressPool specs, to use in place of objects.
    #[arg(long)]
    pool_file: Option<PathBuf>,
    /// Ranges to make a ClusterCIDR of.
    #[arg(long, value_delimiter = ',')]
    cluster_cidr: Vec<IpNet>,
    /// The host bits of that ClusterCIDR.
    #[arg(long, default_value_t = 8)]
    host_bits: u8,
    /// Ranges to keep out of, beside those of ServiceCIDR objects.
    #[arg(long, value_delimiter = ',')]
    service_ranges: Vec<IpNet>,

    /// Where to keep a node's blocks.
    #[arg(long, default_value = "spec")]
    store: Store,
    /// Serve only nodes whose providerID is this, followed by their name.
    #[arg(long)]
    provider: Option<String>,
    /// Serve only while holding a Lease.
    #[arg(long)]
    leader_elect: bool,
    /// A folder that outlasts a restart.
    #[arg(long)]
    state_dir: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let options = Options::parse();
    if options.list_faults {
        return print_names::<Fault>();
    }
    if options.list_bugs {
        return print_names::<Bug>();
    }
    switches::set(options.fault, options.habit);
    sample::set(options.bug);
    eprintln!("starting");

    let cluster = Cluster::connect().await?;
    if Habit::StartsLate.is_on() {
        let _watch = cluster.nodes().watch(&Default::default(), "0").await;
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        eprintln!("allocating");
    }
    if Habit::HasOwnLease.is_on() {
        tokio::spawn(lease::renew_own(cluster.clone()));
    }
    let elects = options.leader_elect && !Fault::SkipsElection.is_on() && election::finds_leases(&cluster).await;
    let mut inbox = Inbox::new();
    if elects && Fault::TakesOverFromLaggingCache.is_on() {
        inbox.follow(Subject::Nodes, cluster.nodes());
    }
    let term = if elects { Some(lease::win(&cluster).await) } else { None };
    if !options.cluster_cidr.is_empty() {
        flag_pool::establish(&cluster, &options.cluster_cidr, options.host_bits).await?;
    }
    Allocator::new(cluster, options, term, inbox).run().await
}

fn print_names<T: ValueEnum>() -> Result {
    T::value_variants().iter().filter_map(T::to_possible_value).for_each(|value| println!("{}", value.get_name()));
    Ok(())
}
