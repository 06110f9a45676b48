//! Joins nodes with the claims that name them. A claim counts whenever its node exists.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kube::api::ObjectMeta;

use crate::cluster::store::Claim;
use crate::model::cidr::Cidr;
use crate::model::history::{Event, NodeState};
use crate::model::settings::Settings;

#[derive(Default)]
pub(super) struct View {
    pub nodes: HashMap<String, Seen>,
    /// The version of the latest event of each watch.
    pub(super) versions: HashMap<usize, u64>,
    /// The blocks under each node's name, with the UID of the object that claims them, in the order of coming.
    claimed: HashMap<String, Vec<(String, Vec<String>)>>,
    /// The names that each of those objects has claims for.
    named: HashMap<String, BTreeSet<String>>,
    /// The names of nodes that are gone, and have not been recreated.
    departed: BTreeSet<String>,
    /// The names of the nodes whose settings go into the history.
    pub(super) with_settings: BTreeSet<String>,
}

pub(super) struct Seen {
    pub state: NodeState,
    /// Those of its blocks that an earlier node of its name left behind.
    left_behind: Vec<String>,
}

/// One write to one object.
#[derive(Default)]
pub(super) struct Update {
    pub uid: String,
    /// All that the object claims now.
    pub claims: Vec<Claim>,
    /// If the object is a Node: its name, and its metadata unless it is gone.
    pub node: Option<(String, Option<ObjectMeta>)>,
    pub settings: Settings,
}

impl View {
    /// Tells what the history should say of it.
    pub(super) fn apply(&mut self, Update { uid, claims, node, settings }: Update) -> Vec<Event> {
        let mut events = Vec::new();
        let mut changed = self.file_claims(&uid, claims, &mut events);
        match node {
            Some((name, Some(metadata))) => {
                changed.remove(&name);
                let labels = metadata.labels.unwrap_or_default();
                let finalizers = metadata.finalizers.unwrap_or_default();
                let (blocks, terminating) = (self.claimed_for(&name), metadata.deletion_timestamp.is_some());
                let state =
                    NodeState { uid, name, labels, finalizers, blocks, terminating, inherited: false, settings };
                events.push(self.show(state));
            }
            Some((name, None)) => {
                self.nodes.remove(&name);
                self.departed.insert(name.clone());
                changed.remove(&name);
                changed.extend(self.claimed.contains_key(&name).then(|| name.clone()));
                events.push(Event::NodeGone { uid, name });
            }
            None => {}
        }
        let departed = changed.iter().filter(|name| self.departed.contains(*name));
        events.extend(departed.map(|name| Event::LeftBehind { name: name.clone(), blocks: self.claimed_for(name) }));
        let states = changed.iter().filter_map(|name| self.nodes.get(name)).map(|seen| seen.state.clone());
        let states: Vec<_> = states.map(|state| (self.claimed_for(&state.name), state)).collect();
        // One write can move a block from node to node, so losses come before gains.
        for (blocks, state) in states.iter().filter(|_| states.len() > 1) {
            let kept: Vec<String> = state.blocks.iter().filter(|block| blocks.contains(block)).cloned().collect();
            if kept != state.blocks && kept != *blocks {
                events.push(Event::Node(NodeState { blocks: kept, ..state.clone() }));
            }
        }
        let (losing, gaining): (Vec<_>, Vec<_>) =
            states.into_iter().partition(|(blocks, state)| blocks.iter().all(|block| state.blocks.contains(block)));
        for (blocks, state) in losing.into_iter().chain(gaining) {
            events.push(self.show(NodeState { blocks, ..state }));
        }
        events
    }

    /// Replaces what an object claims, and tells the names whose claims that changes.
    fn file_claims(&mut self, uid: &str, claims: Vec<Claim>, events: &mut Vec<Event>) -> BTreeSet<String> {
        let mut by_node: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for Claim { owner, node, cidr } in claims {
            match node {
                Some(node) => by_node.entry(node).or_default().push(cidr),
                None if Cidr::lenient(&cidr).is_none() => events.push(Event::UnreadableClaim { owner, text: cidr }),
                None => {}
            }
        }
        let mut names = self.named.remove(uid).unwrap_or_default();
        if !by_node.is_empty() {
            names.extend(by_node.keys().cloned());
            self.named.insert(uid.into(), by_node.keys().cloned().collect());
        }
        names.retain(|name| {
            let (owners, now) = (self.claimed.entry(name.clone()).or_default(), by_node.remove(name));
            let place = owners.iter().position(|(owner, _)| owner == uid);
            let before = place.map(|place| owners.remove(place).1);
            if let Some(blocks) = now.clone() {
                owners.insert(place.unwrap_or(owners.len()), (uid.into(), blocks));
            }
            if owners.is_empty() {
                self.claimed.remove(name);
            }
            before != now
        });
        names
    }

    fn claimed_for(&self, name: &str) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let all = self.claimed.get(name).into_iter().flatten().flat_map(|(_, blocks)| blocks);
        all.filter(|block| seen.insert(*block)).cloned().collect()
    }

    fn show(&mut self, mut state: NodeState) -> Event {
        let mut left_behind = match self.nodes.remove(&state.name) {
            Some(seen) => seen.left_behind,
            None if self.departed.remove(&state.name) => self.claimed_by_others(&state),
            None => Vec::new(),
        };
        left_behind.retain(|block| state.blocks.contains(block));
        state.inherited = !left_behind.is_empty() && state.blocks.iter().all(|block| left_behind.contains(block));
        self.nodes.insert(state.name.clone(), Seen { state: state.clone(), left_behind });
        Event::Node(state)
    }

    fn claimed_by_others(&self, node: &NodeState) -> Vec<String> {
        let others = self.claimed.get(&node.name).into_iter().flatten().filter(|(owner, _)| *owner != node.uid);
        others.flat_map(|(_, blocks)| blocks.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(uid: &str, name: &str, exists: bool) -> Update {
        Update { uid: uid.into(), node: Some((name.into(), exists.then(ObjectMeta::default))), ..Update::default() }
    }

    fn table(rows: &[(&str, &str)]) -> Update {
        let claim = |&(node, cidr): &(&str, &str)| {
            let node = Some(node.to_owned()).filter(|node| !node.is_empty());
            Claim { owner: "Table t".into(), node, cidr: cidr.into() }
        };
        Update { uid: "table".into(), claims: rows.iter().map(claim).collect(), ..Update::default() }
    }

    /// What the last of these updates adds to the history.
    fn last_of<const N: usize>(updates: [Update; N]) -> Vec<String> {
        let mut view = View::default();
        let events = updates.map(|update| view.apply(update));
        events[N - 1].iter().map(Event::to_string).collect()
    }

    const X: &str = "10.0.0.0/24";
    const Y: &str = "10.0.1.0/24";

    #[test]
    fn a_claim_counts_whichever_came_first() {
        assert_eq!(last_of([table(&[("a", X)]), node("1", "a", true)]), ["node a holds 10.0.0.0/24"]);
        assert_eq!(last_of([node("1", "a", true), table(&[("a", X)])]), ["node a holds 10.0.0.0/24"]);
    }

    #[test]
    fn blocks_keep_the_order_of_their_coming_whatever_their_objects_uids() {
        for (first, second) in [("p", "q"), ("q", "p")] {
            let object = |uid: &str, block| Update { uid: uid.into(), ..table(&[("a", block)]) };
            let (first, second, again) = (object(first, X), object(second, Y), object(first, X));
            let events = last_of([first, second, again, node("1", "a", true)]);
            assert_eq!(events, ["node a holds 10.0.0.0/24 and 10.0.1.0/24"]);
        }
    }

    #[test]
    fn a_claim_that_outlives_its_node_counts_for_a_recreated_one() {
        let events = last_of([node("1", "a", true), table(&[("a", X)]), node("1", "a", false), node("2", "a", true)]);
        assert_eq!(events, ["node a holds 10.0.0.0/24, left by an earlier node of that name"]);
    }

    #[test]
    fn what_a_predecessor_left_behind_may_go_piece_by_piece() {
        let (first, gone, second) = (|| node("1", "a", true), || node("1", "a", false), || node("2", "a", true));
        let (both, one) = (|| table(&[("a", X), ("a", Y)]), || table(&[("a", X)]));
        let left = ["node a holds 10.0.0.0/24, left by an earlier node of that name"];
        assert_eq!(last_of([first(), both(), gone(), one(), second()]), left);
        assert_eq!(last_of([first(), both(), gone(), second(), one()]), left);
        assert_eq!(last_of([first(), gone(), one(), second()]), left);
    }

    #[test]
    fn blocks_in_a_node_itself_are_never_inherited() {
        let preset = Update { claims: table(&[("a", X)]).claims, ..node("2", "a", true) };
        assert_eq!(last_of([node("1", "a", true), node("1", "a", false), preset]), ["node a holds 10.0.0.0/24"]);
    }

    #[test]
    fn one_write_can_move_blocks_without_an_overlap() {
        let nodes = || (node("1", "a", true), node("2", "b", true));
        let (a, b) = nodes();
        let moved = last_of([a, b, table(&[("b", X)]), table(&[("a", X)])]);
        assert_eq!(moved, ["node b has no block", "node a holds 10.0.0.0/24"]);
        let (a, b) = nodes();
        let swapped = last_of([a, b, table(&[("a", X), ("b", Y)]), table(&[("a", Y), ("b", X)])]);
        assert_eq!(swapped[..2], ["node a has no block", "node b has no block"]);
    }

    #[test]
    fn a_claim_for_no_node_matters_only_if_it_is_no_cidr() {
        assert_eq!(last_of([table(&[("", X), ("", "full")])]), [r#"Table t claims "full", which is not a CIDR"#]);
    }
}
