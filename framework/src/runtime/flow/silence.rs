//! Names, rarely, the partition that holds event time back.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Quiet, SourceRules, Standing};
use crate::graph::NodeId;
use crate::runtime::Deployment;
use crate::{Result, Timestamp};

/// How long a partition is silent before it is looked into, and how long between looks.
const SILENT_FOR: Duration = Duration::from_secs(10);
/// The gap between reports of one source doubles from the first of these to the second.
const GAPS: (Duration, Duration) = (Duration::from_mins(1), Duration::from_hours(1));

#[derive(Default)]
pub(super) struct Silence {
    /// For each source, the wall clock at its next look, and the gap after its last report.
    next: BTreeMap<NodeId, (Timestamp, Duration)>,
}

impl Silence {
    pub fn report(&mut self, deployment: &Deployment) -> Result<()> {
        let now = deployment.home.clock.now();
        for (source, rules) in deployment.flow.sources.iter().filter(|(_, it)| it.quiet != Quiet::FollowsTheClock) {
            let (next, gap) = self.next.entry(*source).or_insert((Timestamp::MIN, Duration::ZERO));
            let Some((partition, standing)) = slowest(deployment, *source).filter(|(_, standing)| {
                *next <= now && standing.behind_since.is_none() && standing.silent_since + SILENT_FOR <= now
            }) else {
                continue;
            };
            *next = now + SILENT_FOR;
            if explain(deployment, *source, rules, partition, &standing)? {
                *gap = (*gap * 2).clamp(GAPS.0, GAPS.1);
                *next = now + *gap;
            }
        }
        Ok(())
    }
}

fn slowest(deployment: &Deployment, source: NodeId) -> Option<(u32, Standing)> {
    let board = deployment.flow.board.lock();
    let slowest = board.partitions_of(source).min_by_key(|(_, standing)| (standing.watermark, standing.silent_since));
    slowest.map(|(partition, standing)| (partition, *standing))
}

/// Returns whether there was anything to say.
fn explain(
    deployment: &Deployment,
    source: NodeId,
    rules: &SourceRules,
    partition: u32,
    at: &Standing,
) -> Result<bool> {
    let (topic, step) = (&rules.topic, &deployment.plan.graph.nodes[source].name);
    let bounds = deployment.log().bounds(topic, partition)?;
    let holds = match at.watermark {
        Timestamp::MIN => "keeps event time from starting".to_owned(),
        watermark => format!("holds event time at {watermark}"),
    };
    if bounds.stable_end < bounds.end {
        tracing::warn!(
            "topic `{topic}`, partition {partition} is blocked by an open transaction at offset {}, and {holds}; \
             if its producer is gone, abort it with `kafka-transactions.sh`",
            bounds.stable_end
        );
        return Ok(true);
    }
    let (timer, is_alone) = {
        let board = deployment.flow.board.lock();
        (board.earliest_timer(), board.timers.len() == deployment.task_count())
    };
    let silence =
        humantime::format_duration(Duration::from_secs(deployment.home.clock.now().since(at.silent_since).as_secs()));
    let report = format!(
        "topic `{topic}`, partition {partition} has been silent for {silence}, and {holds}; \
         set `sources.{step}.idle_after` to let time go on without it"
    );
    match rules.quiet {
        Quiet::Stands if at.watermark < timer && timer <= deployment.home.clock.now() => tracing::warn!("{report}"),
        // A timer may be waiting on another worker.
        Quiet::Stands if !is_alone => tracing::info!("{report}"),
        _ => return Ok(false),
    }
    Ok(true)
}
