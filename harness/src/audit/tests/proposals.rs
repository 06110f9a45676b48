//! Changes of range and mask.

use rstest::rstest;

use super::clusters::*;
use super::finding::FindingKind::*;
use super::*;

fn forecast(items: &[Value], current: Layout, proposed: Layout) -> Audit {
    audit_with(items, &Settings::new(current, proposed, None).unwrap())
}

fn kinds(audit: &Audit) -> Vec<FindingKind> {
    audit.risks().iter().map(|risk| risk.kind).collect()
}

#[rstest]
#[case::wider_blocks(layout("", Some(23)), &[SharesWiderBlock], "a b")]
#[case::narrower_blocks(layout("", Some(25)), &[], "")]
#[case::too_narrow_for_the_pods(layout("", Some(28)), &[PodsDoNotFit], "a b c")]
#[case::narrower_range(layout("10.0.0.0/22", None), &[OutsidePools], "a b c")]
#[case::wider_range(layout("10.0.0.0/12", None), &[], "")]
#[case::over_the_nodes(layout("10.0.0.0/8", None), &[NodeAddressInPool], "c")]
#[case::second_range(layout("10.0.0.0/16,10.1.0.0/16", None), &[WillNotStart], "a b c")]
#[case::ipv6_too_wide(layout("10.0.0.0/16,fd00::/32", None), &[WillNotStart], "a b c")]
#[case::ipv6_too_narrow(layout("10.0.0.0/16,fd00::/112", None), &[RangeTooSmall, TooSmall], "a b c")]
#[case::ipv6_first(layout("fd00::/56,10.0.0.0/16", None), &[FamilyOrder], "a b c")]
#[case::services(Layout { services: cidrs("10.0.1.0/28"), ..Layout::default() }, &[InServiceRange], "b")]
fn a_proposal_names_the_nodes_at_risk(#[case] proposed: Layout, #[case] risks: &[FindingKind], #[case] nodes: &str) {
    let items = [node("a", "10.0.0.0/24"), node("b", "10.0.1.0/24"), node_at("c", "10.0.4.0/24", "10.200.0.1")];
    let audit = forecast(&items, layout("10.0.0.0/16", None), proposed);
    assert_eq!(kinds(&audit), risks);
    assert_eq!(audit.status(false) == Status::Success, risks.is_empty());
    assert_eq!(Vec::from_iter(audit.proposal.unwrap().nodes_at_risk).join(" "), nodes);
}

#[test]
fn a_plain_mask_is_for_ipv6_where_there_is_no_other_family() {
    let items = [node("a", "fd00::/64"), node("b", "fd00:0:0:1::/64")];
    assert_eq!(
        kinds(&forecast(&items, layout("fd00::/63", Some(64)), layout("", Some(63)))),
        [SharesWiderBlock, TooSmall]
    );
}

#[test]
fn cluster_cidrs_are_not_held_to_the_controller_managers_limits() {
    let items = [node("a", "10.0.0.0/24"), cluster_cidr("x", json!({"ipv4": "10.0.0.0/22", "perNodeHostBits": 8}))];
    assert_eq!(kinds(&forecast(&items, Layout::default(), layout("10.0.0.0/16,10.1.0.0/16", None))), []);
}

#[test]
fn a_node_needs_no_room_in_a_family_that_its_pool_lacks() {
    let items = [
        node("a", "10.0.0.0/24"),
        node("b", "10.1.0.0/24,fd00::/120"),
        cluster_cidr("plain", json!({"ipv4": "10.0.0.0/22", "perNodeHostBits": 8})),
        cluster_cidr("dual", json!({"ipv4": "10.1.0.0/24", "ipv6": "fd00::/120", "perNodeHostBits": 8})),
    ];
    let audit = forecast(&items, Layout::default(), Layout { services: cidrs("10.96.0.0/16"), ..Layout::default() });
    assert_eq!((kinds(&audit), audit.status(true)), (vec![], Status::Success));
}

#[test]
fn room_that_two_pools_share_counts_once() {
    let pool = |name| cluster_cidr(name, json!({"ipv4": "10.0.0.0/23", "perNodeHostBits": 8}));
    let items = [node("a", "10.0.0.0/24"), node("b", "10.0.1.0/24"), pool("x"), pool("y")];
    assert_says(&forecast(&items, Layout::default(), layout("", Some(23))), "IPv4 room for only 1");
}

#[rstest]
#[case::cilium_appended(cilium(), layout("10.0.0.0/8,172.20.0.0/16", None), false)]
#[case::cilium_replaced(cilium(), layout("10.0.0.0/16", None), true)]
#[case::cilium_mask(cilium(), layout("", Some(25)), true)]
#[case::calico_moved(calico(), layout("10.200.0.0/16", None), false)]
#[case::calico_widened(calico(), layout("192.168.0.0/15", None), true)]
fn a_proposal_has_only_steps_that_the_allocator_allows(
    #[case] items: Vec<Value>,
    #[case] proposed: Layout,
    #[case] is_refused: bool,
) {
    let audit = forecast(&items, Layout::default(), proposed);
    assert_eq!(
        (kinds(&audit).contains(&NotAllowed), audit.proposal.unwrap().steps.is_empty()),
        (is_refused, is_refused)
    );
}

#[test]
fn a_service_range_in_a_plugins_pool_is_a_risk() {
    let proposed = Layout { services: cidrs("192.168.128.0/20"), ..Layout::default() };
    assert_eq!(kinds(&forecast(&calico(), Layout::default(), proposed)), [ServiceRangeInPool]);
}
