//! The words that every other layer uses: addresses, pools, requirements, events and errors.

pub(crate) mod backend;
pub(crate) mod capacity;
pub(crate) mod catalogue;
pub(crate) mod cidr;
pub(crate) mod cidr_index;
pub(crate) mod duration;
pub(crate) mod error;
pub(crate) mod history;
pub(crate) mod pool;
pub(crate) mod selector;
pub(crate) mod settings;
pub(crate) mod world;
