//! `audit`, on saved lists and on a real cluster.

#![cfg(test)]

mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod live;
mod saved;
mod startup;
