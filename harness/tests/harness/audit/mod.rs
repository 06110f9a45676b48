//! `audit`, on saved lists and on a real cluster.

mod cluster;
mod live;
mod saved;
mod startup;
