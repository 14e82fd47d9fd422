//! How each source takes part in event time.

use std::time::Duration;

use crate::graph::{NodeId, Plan, Role};
use crate::settings::Settings;
use crate::time::Timing;

/// Ingestion time follows the clock unasked. This leaves room for a broker's clock to be behind ours.
const INGESTION_IDLE_AFTER: Duration = Duration::from_secs(1);

pub(in crate::runtime) struct SourceRules {
    pub topic: String,
    pub quiet: Quiet,
    /// The sources whose records meet this one's in a step with state, across a shuffle. It can be among them.
    pub peers: Vec<NodeId>,
}

/// What a partition's watermark does while no record comes.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::runtime) enum Quiet {
    Stands,
    /// Once the partition has been silent for `after`, it trails by `lag` the last moment known to have had no unread data.
    Idles {
        after: Duration,
        lag: Duration,
    },
    FollowsTheClock,
}

impl SourceRules {
    /// None unless `node` is a source that leads to a step with state.
    pub(super) fn of(node: NodeId, plan: &Plan, settings: &Settings) -> Option<Self> {
        let Role::Source { spec, .. } = &plan.graph.nodes[node].role else { return None };
        let configured = settings.sources.get(&plan.graph.nodes[node].name);
        let idle_after = configured.and_then(|source| source.idle_after).or(spec.idle_after);
        let out_of_order = configured.and_then(|source| source.out_of_order).unwrap_or(spec.out_of_order);
        let idles = |after: Duration| Quiet::Idles { after, lag: after.saturating_add(out_of_order) };
        let quiet = match spec.timing {
            Timing::Event => idle_after.map_or(Quiet::Stands, idles),
            Timing::Ingestion => idles(idle_after.unwrap_or(INGESTION_IDLE_AFTER)),
            Timing::Processing => Quiet::FollowsTheClock,
        };

        let ours = steps_with_state(plan, node);
        let meets = |other: &NodeId| {
            let mut theirs = steps_with_state(plan, *other).into_iter();
            theirs.any(|(step, shuffled)| ours.iter().any(|our| our.0 == step && (our.1 || shuffled)))
        };
        let sources =
            (0..plan.graph.nodes.len()).filter(|id| matches!(plan.graph.nodes[*id].role, Role::Source { .. }));
        (!ours.is_empty()).then(|| Self { topic: spec.topic.clone(), quiet, peers: sources.filter(meets).collect() })
    }
}

/// Those that a source's records can reach, each with whether they can cross a shuffle on the way.
fn steps_with_state(plan: &Plan, source: NodeId) -> Vec<(NodeId, bool)> {
    let mut reached: Vec<Option<bool>> = Vec::new();
    for (id, node) in plan.graph.nodes.iter().enumerate() {
        reached.push(match node.role {
            _ if id == source => Some(false),
            _ if node.is_timeless => None,
            Role::ShuffleIn { sender, .. } => reached[sender].and(Some(true)),
            _ => node.inputs.iter().filter_map(|input| reached[input.node]).max(),
        });
    }
    let has_state = |(id, _): &(NodeId, bool)| matches!(plan.graph.nodes[*id].role, Role::Stateful { .. });
    reached.into_iter().enumerate().filter_map(|(id, shuffled)| Some((id, shuffled?))).filter(has_state).collect()
}
