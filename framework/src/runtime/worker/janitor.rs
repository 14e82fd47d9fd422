//! Slow calls that no commit may wait for: trimming the job's own topics, watching that topics stay the same, and
//! looking for stalled partitions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Cancel;
use crate::runtime::flow::Stalls;
use crate::runtime::{Deployment, Topic};
use crate::{ErrorKind, Result};

const ROUND: Duration = Duration::from_secs(5);

/// For each partition of a topic, the offset up to which it may be trimmed, and that up to which it has been.
type Offsets = HashMap<u32, (u64, u64)>;

#[derive(Clone, Default)]
pub(super) struct Trims(Arc<Mutex<HashMap<String, Offsets>>>);

impl Trims {
    pub fn allow(&self, topic: &Topic, partition: u32, offset: u64) {
        self.0.lock().entry(topic.name.clone()).or_default().entry(partition).or_default().0 = offset;
    }

    fn carry_out(&self, deployment: &Deployment) {
        let all = self.0.lock().clone();
        for (topic, partitions) in all {
            for (partition, (offset, _)) in partitions.into_iter().filter(|(_, (allowed, done))| allowed > done) {
                match deployment.log().trim(&topic, partition, offset) {
                    Ok(()) => self.0.lock().entry(topic.clone()).or_default().entry(partition).or_default().1 = offset,
                    Err(error) => return tracing::warn!(topic, partition, "trimming will be tried again: {error}"),
                }
            }
        }
    }
}

/// Runs until it is cancelled, or a topic has changed under the job.
pub(super) fn run(deployment: &Deployment, trims: &Trims, cancel: &Cancel) -> Result<()> {
    let mut stalls = Stalls::default();
    while cancel.pause(ROUND).is_ok() {
        // The check comes first, since an offset means nothing in a re-created topic.
        match deployment.topics().try_for_each(|topic| topic.check_unchanged(deployment.log())) {
            Ok(()) => trims.carry_out(deployment),
            Err(error) if error.kind() == ErrorKind::Unavailable => tracing::warn!("waiting: {error}"),
            Err(error) => return Err(error),
        }
        stalls.look(deployment);
    }
    Ok(())
}
