//! Joins the complaints that differ only in their pods, since a broken cluster has one for each pod.

use foldhash::HashMap;

use crate::audit::inventory::Complaint;
use crate::model::cidr::Cidr;

/// The reason, its meaning, the node and the range, and whether it is about a node.
type Key = (&'static str, &'static str, Box<str>, Option<Box<[Cidr; 2]>>, bool);

#[derive(Default)]
pub(super) struct Complaints {
    pub all: Vec<Complaint>,
    places: HashMap<Key, usize>,
}

impl Complaints {
    pub fn add(&mut self, new: Complaint) {
        let key = (new.reason.name, new.diagnosis.meaning, new.node.clone(), new.range.clone(), new.pods.is_empty());
        let place = *self.places.entry(key).or_insert(self.all.len());
        match self.all.get_mut(place) {
            Some(_) if new.pods.is_empty() => {}
            Some(known) => known.pods.extend(["\n", &new.pods]),
            None => self.all.push(new),
        }
    }
}
