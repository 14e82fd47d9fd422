//! Makes the blocking calls that the board needs. They run on no task's thread, and none that fails stops the job.

use std::sync::Arc;

use super::Quiet;
use super::notes::Notes;
use super::silence::Silence;
use crate::Result;
use crate::runtime::Deployment;
use crate::runtime::drain::Listener;

pub(crate) struct Lookout {
    deployment: Arc<Deployment>,
    notes: Notes,
    drains: Listener,
    silence: Silence,
    failures: u64,
}

impl Lookout {
    pub fn new(deployment: Arc<Deployment>) -> Self {
        Self {
            deployment,
            notes: Notes::default(),
            drains: Listener::default(),
            silence: Silence::default(),
            failures: 0,
        }
    }

    /// Looks once at whatever is worth looking at. In a quiet job that is nothing.
    pub fn round(&mut self) {
        let deployment = &*self.deployment;
        let outcomes = [
            self.notes.exchange(deployment),
            self.drains.round(deployment),
            find_true_ends(deployment),
            measure_backlogs(deployment),
            self.silence.report(deployment),
        ];
        match outcomes.into_iter().find_map(Result::err) {
            None => self.failures = 0,
            Some(error) => {
                self.failures += 1;
                // A few are routine: an offset cannot be read while a transaction is changing it.
                if self.failures >= 16 && self.failures.is_power_of_two() {
                    tracing::warn!("drains, idle partitions and full shuffles are waiting: {error}");
                }
            }
        }
    }
}

/// A reader stops at an open transaction and knows nothing of what it has not fetched, so only the log can say that a
/// partition is idle.
fn find_true_ends(deployment: &Deployment) -> Result<()> {
    let (flow, clock) = (&deployment.flow, &deployment.home.clock);
    let awaited = flow.board.lock().awaited(clock.now(), clock.uptime());
    let mut outcome = Ok(());
    for (source, rules) in &flow.sources {
        let Quiet::Idles { after, .. } = rules.quiet else { continue };
        let silent: Vec<_> = (flow.board.lock().partitions_of(*source))
            .filter(|(_, standing)| standing.watermark < awaited)
            .filter(|(_, standing)| standing.behind_since.is_none() && standing.silent_since + after <= clock.now())
            .map(|(partition, _)| partition)
            .collect();
        for partition in silent {
            let asked_at = clock.now();
            outcome = outcome.and(deployment.log().bounds(&rules.topic, partition).map(|bounds| {
                if let Some(standing) = flow.board.lock().standings.get_mut(&(*source, partition)) {
                    standing.true_end = Some((asked_at, bounds.end));
                }
            }));
        }
    }
    outcome
}

fn measure_backlogs(deployment: &Deployment) -> Result<()> {
    let (log, board) = (deployment.log(), &deployment.flow.board);
    let asked: Vec<_> =
        board.lock().backlogs.iter().map(|(node, it)| (*node, it.topic.clone(), it.questions())).collect();
    let mut outcome = Ok(());
    for (node, topic, questions) in asked {
        for question in questions {
            let unread = log.bounds(&topic.name, question.partition).and_then(|bounds| {
                let read = log.committed(deployment.job(), &topic.name, question.partition)?;
                Ok(read.map_or(0, |read| read.offset).max(bounds.start)..bounds.end)
            });
            outcome = outcome.and(unread.map(|unread| {
                board.lock().backlogs.entry(node).and_modify(|backlog| backlog.answer(question, unread));
            }));
        }
    }
    outcome
}
