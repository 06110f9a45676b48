//! What a ClusterCIDR's status should say.

use jiff::Timestamp;

use crate::allocator::{InvalidPool, Usage};
use crate::api::ClusterCidr;
use crate::crd::{ClusterCidrStatus, Condition};

/// Beyond this, JSON clients lose digits.
const LARGEST_COUNT: u128 = 1 << 53;

pub(super) fn status_of(pool: &ClusterCidr, state: Result<&Usage, &InvalidPool>, now: Timestamp) -> ClusterCidrStatus {
    let unused = Usage::default();
    let usage = state.unwrap_or(&unused);
    let invalid = state.err().map(|problem| ("Invalid", format!("The pool is skipped: {problem}.")));
    let full = usage
        .exhausted
        .map(|range| ("Full", format!("Every block of {range} touches a node's block or a Service range.")));
    let terminating = pool.is_terminating().then(|| {
        let message = match (&usage.first_dependent, usage.dependents) {
            (None, _) => "No node depends on the pool; it goes with its last finalizer.".to_owned(),
            (Some(node), 1) => format!("The pool stays until the node {node} is gone."),
            (Some(node), count) => format!("The pool stays until {count} nodes are gone, such as {node}."),
        };
        ("Terminating", message)
    });
    let obstacle = terminating.clone().or(invalid).or(full.clone());

    let condition = |kind: &str, holds: bool, cause: Option<(&str, String)>, usual_reason: &str| {
        let status = if holds { "True" } else { "False" };
        let (reason, message) = cause.unwrap_or((usual_reason, String::new()));
        let unchanged = pool.status.conditions.iter().find(|old| old.r#type == kind && old.status == status);
        Condition {
            r#type: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message,
            last_transition_time: unchanged.map_or_else(|| format!("{now:.0}"), |old| old.last_transition_time.clone()),
        }
    };
    ClusterCidrStatus {
        capacity: usage.capacity.min(LARGEST_COUNT) as i64,
        used: usage.used.min(LARGEST_COUNT) as i64,
        nodes: usage.dependents as i64,
        conditions: vec![
            condition("Ready", obstacle.is_none(), obstacle, "Ready"),
            condition("Full", full.is_some(), full, "NotFull"),
            condition("Terminating", terminating.is_some(), terminating, "NotDeleted"),
        ],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_changes_with_the_pool_and_not_with_the_time() {
        let mut pool = ClusterCidr::default();
        let mut usage = Usage { capacity: u128::MAX, ..Usage::default() };
        pool.status = status_of(&pool, Ok(&usage), Timestamp::UNIX_EPOCH);
        assert_eq!(pool.status.capacity, 1 << 53);
        let later = "2026-01-01T00:00:00.5Z".parse().unwrap();
        assert_eq!(status_of(&pool, Ok(&usage), later), pool.status);

        usage.exhausted = "10.0.0.0/24".parse().ok();
        let conditions = status_of(&pool, Ok(&usage), later).conditions;
        let summary =
            conditions.iter().map(|c| format!("{}={} {} {}", c.r#type, c.status, c.reason, c.last_transition_time));
        assert_eq!(
            Vec::from_iter(summary),
            [
                "Ready=False Full 2026-01-01T00:00:00Z",
                "Full=True Full 2026-01-01T00:00:00Z",
                "Terminating=False NotDeleted 1970-01-01T00:00:00Z",
            ]
        );
    }
}
