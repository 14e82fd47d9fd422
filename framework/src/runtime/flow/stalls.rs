//! Names each input partition that has lag and makes no progress.
//!
//! A reader whose fetches go unanswered believes that it has caught up, so only the log can say that there is lag.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::graph::NodeId;
use crate::runtime::Deployment;

/// Looks in a row that must find a partition stalled. The first may have met a record that had only just been written.
const LOOKS: u32 = 2;
/// A question that fails sooner has probably met a change of leader. One that takes this long needs no second look.
const LONG_WAIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(in crate::runtime) struct Stalls {
    /// By input and partition: its offset at the last look, and how many looks have found it stalled there.
    seen: BTreeMap<(NodeId, u32), (u64, u32)>,
}

impl Stalls {
    /// Asks the log about each partition that has not moved since the last look, and reports ever more rarely.
    pub fn look(&mut self, deployment: &Deployment) {
        let (offsets, earlier) = (deployment.flow.board.lock().offsets.clone(), std::mem::take(&mut self.seen));
        for input in deployment.stages.iter().flat_map(|stage| &stage.inputs) {
            for (&place @ (_, partition), &offset) in offsets.range((input.node, 0)..=(input.node, u32::MAX)) {
                self.seen.insert(place, (offset, 0));
                let Some((_, looks)) = earlier.get(&place).filter(|(then, _)| *then == offset) else { continue };
                let (topic, asked_at) = (&input.topic.name, deployment.home.clock.uptime());
                let (looks, reason) = match deployment.log().bounds(topic, partition) {
                    Ok(bounds) if bounds.stable_end <= offset => continue,
                    Ok(bounds) => (looks + 1, format!("has a lag of {}", bounds.stable_end - offset)),
                    Err(error) => {
                        let least = if deployment.home.clock.uptime() - asked_at > LONG_WAIT { LOOKS } else { 1 };
                        (least.max(looks + 1), format!("its leader does not answer: {}", error.cause()))
                    }
                };
                self.seen.insert(place, (offset, looks));
                // An unanswered question about another partition may have taken long.
                let is_still_there = deployment.flow.board.lock().offsets.get(&place) == Some(&offset);
                if is_still_there && looks >= LOOKS && looks.is_power_of_two() {
                    tracing::warn!(
                        "topic `{topic}`, partition {partition} has made no progress from offset {offset}, and {reason}"
                    );
                }
            }
        }
    }
}
