//! The geometry of pictures.

use serde_json::json;

use super::journal::journal;
use super::picture::{Bar, Picture};
use crate::checker::judge;
use crate::model::history::{Event, Header, History, NodeState, Record, Verb};

fn pool(range: &str, host_bits: u8) -> Event {
    Event::PoolAdded(serde_json::from_value(json!({"name": range, "range": range, "hostBits": host_bits})).unwrap())
}

/// A node that is created with the `preset` blocks, and then holds `block`.
fn node(name: &str, preset: &[&str], block: &str) -> [Event; 2] {
    let blocks = preset.iter().map(ToString::to_string).collect();
    let state = NodeState { uid: name.into(), name: name.into(), blocks: vec![block.into()], ..NodeState::default() };
    [Event::CreatingNode { name: name.into(), labels: [].into(), finalizers: Vec::new(), blocks }, Event::Node(state)]
}

fn deleted(name: &str) -> [Event; 2] {
    [Event::DeletingNode { name: name.into() }, Event::NodeGone { uid: name.into(), name: name.into() }]
}

/// Events are a microsecond apart, and the history ends an hour later.
fn picture(pools: impl IntoIterator<Item = Event>, nodes: impl IntoIterator<Item = [Event; 2]>) -> Picture {
    let events = pools.into_iter().chain(nodes.into_iter().flatten());
    let records = events.zip(0..).map(|(event, micros)| Record { micros, event });
    let records = records.chain([Record { micros: 3_600_000_000, event: Event::End }]).collect();
    let history = History { header: Header::default(), records };
    let picture = Picture::of(&history, &judge(&history).violations, &[]);
    for bar in &picture.bars {
        let fits = |start: f64, size: f64, most: f64| start >= 0.0 && size > 0.0 && start + size <= most;
        assert!(fits(bar.x, bar.width, picture.width) && fits(bar.y, bar.height, picture.height), "{}", bar.title);
    }
    picture
}

fn bars<'a>(picture: &'a Picture, class: &str) -> Vec<&'a Bar> {
    picture.bars.iter().filter(|bar| bar.class == class).collect()
}

#[test]
fn an_overlap_covers_the_narrow_block_for_as_long_as_both_are_held() {
    let pools = [pool("10.0.0.0/22", 8), pool("10.0.0.0/22", 9)];
    let picture = picture(pools, [node("a", &[], "10.0.1.0/24"), node("b", &[], "10.0.0.0/23"), deleted("a")]);
    let (&[wide, narrow], &[overlap]) = (&*bars(&picture, "block"), &*bars(&picture, "overlap")) else { panic!() };
    assert_eq!((overlap.x, overlap.y, overlap.height), (wide.x, narrow.y, narrow.height));
    assert!((overlap.x + overlap.width - narrow.x - narrow.width).abs() < 0.2);
    assert!(overlap.width > 20.0, "a few microseconds of an hour must show");
    assert!(overlap.title.starts_with("b overlaps a 10.0.1.0/24"), "{}", overlap.title);
}

#[test]
fn neither_a_preset_overlap_nor_a_reused_block_is_red() {
    let block = "10.0.0.0/24";
    let nodes = [node("a", &[], block), deleted("a"), node("b", &[], block), node("c", &[block], block)];
    let picture = picture([pool("10.0.0.0/22", 8)], nodes);
    assert_eq!((bars(&picture, "block").len(), bars(&picture, "overlap").len()), (3, 0));
}

#[test]
fn blocks_show_in_the_widest_pool_and_outside_it() {
    let last = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128";
    let picture =
        picture([pool("::/0", 0)], [node("a", &[], "::/128"), node("b", &[], last), node("c", &[], "10.0.0.0/8")]);
    assert_eq!(bars(&picture, "block").iter().filter(|bar| bar.height >= 8.0).count(), 2);
    assert!(bars(&picture, "wrong")[0].title.starts_with("c 10.0.0.0/8"));
}

#[test]
fn five_thousand_nodes_fit_a_screen_and_one_overlap_among_them_shows() {
    let served =
        (0..5000).map(|index| node(&format!("n{index}"), &[], &format!("10.{}.{}.0/24", index / 256, index % 256)));
    let picture = picture([pool("10.0.0.0/8", 8)], served.chain([node("late", &[], "10.9.9.0/24")]));
    assert_eq!(bars(&picture, "block").len(), 5001);
    assert!(picture.height < 600.0 && picture.labels.len() < 60);
    assert!(bars(&picture, "overlap")[0].height >= 4.0);
}

#[test]
fn a_claim_that_outlives_its_node_is_drawn_until_it_goes() {
    let left = |blocks: &[&str]| Event::LeftBehind {
        name: "a".into(),
        blocks: blocks.iter().map(ToString::to_string).collect(),
    };
    let events = [node("a", &[], "10.0.1.0/24"), deleted("a"), [left(&["10.0.1.0/24"]), left(&[])]];
    let picture = picture([pool("10.0.0.0/22", 8)], events);
    let (&[held], &[left]) = (&*bars(&picture, "block"), &*bars(&picture, "left")) else { panic!() };
    assert!(left.y == held.y && left.x > held.x && !left.title.ends_with("the end"), "{}", left.title);
}

#[test]
fn the_journal_tells_what_became_of_a_request() {
    let request = |id, verb| Event::Request { id, replica: 0, verb, resource: "nodes".into(), name: None };
    let refused = |id| Event::Response { id, status: Some(422) };
    let events = [
        request(1, Verb::Watch),
        refused(1),
        request(2, Verb::Patch),
        refused(2),
        request(3, Verb::Patch),
        Event::Landed { id: 3 },
    ];
    let history =
        History { header: Header::default(), records: events.map(|event| Record { micros: 0, event }).into() };
    let entries = journal(&history, Vec::new());
    let said = ["422; harmless: streaming lists are off", "422 after 0 ms", "landed, and still open"];
    assert!(entries.len() == 3 && entries.iter().zip(said).all(|(entry, words)| entry.text.contains(words)));
}
