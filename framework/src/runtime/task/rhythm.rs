//! When a task asks for a barrier: at once while it keeps up, and ever more rarely while it has a backlog, so that a hot
//! key is journaled once for many updates.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::runtime::{Deployment, TaskId};

/// A task that runs dry after reading less than this since its last barrier is keeping up, even if more is coming.
const TRICKLE_BYTES: usize = 512 << 10;
/// A pause in the input that is this long is not worth waiting out.
const LULL: Duration = Duration::from_millis(50);

/// A stage with no state gains nothing from a longer wait, and its bursts would swell the state behind its shuffle.
const STATELESS_STRETCH: Duration = Duration::from_millis(400);

/// Until when, in milliseconds of uptime, one of the worker's sources is known to have a backlog.
#[derive(Default)]
pub(crate) struct SourceBacklog(AtomicU64);

#[derive(Default)]
pub(super) struct Rhythm {
    max_interval: Duration,
    is_behind_a_shuffle: bool,
    /// When the oldest unsealed work was done.
    unsealed_since: Option<Duration>,
    last_work: Duration,
    read_bytes: usize,
    /// When the task last stopped keeping up.
    behind_since: Option<Duration>,
}

impl Rhythm {
    pub fn new(deployment: &Deployment, task: TaskId) -> Self {
        let (stage, settings) = (&deployment.stages[task.stage], &deployment.settings.checkpoints);
        let most = if stage.states.is_empty() { STATELESS_STRETCH.max(settings.interval) } else { Duration::MAX };
        let is_behind_a_shuffle = stage.inputs.iter().any(|input| input.is_shuffle);
        Self { max_interval: settings.max_interval.min(most), is_behind_a_shuffle, ..Self::default() }
    }

    /// Notes how a slice of work has ended. A backlog reaches a task behind a shuffle in bursts, one for each commit, so
    /// such a task is not keeping up while a source is not.
    pub fn after_slice(&mut self, now: Duration, is_busy: bool, caught_up: bool, sources: &SourceBacklog) {
        let millis = |time: Duration| time.as_millis() as u64;
        match (is_busy, self.is_behind_a_shuffle) {
            (true, false) if self.backlog_age(now) > LULL * 4 => sources.0.store(millis(now + LULL), Relaxed),
            (true, _) => {}
            (false, true) if millis(now) < sources.0.load(Relaxed) => self.held_up(now),
            (false, _) => self.ran_dry(now, caught_up),
        }
    }

    /// Notes work that the next checkpoint must hold.
    pub fn worked(&mut self, now: Duration, read_bytes: usize) {
        self.unsealed_since.get_or_insert(now);
        self.behind_since.get_or_insert(now);
        self.last_work = now;
        self.read_bytes += read_bytes;
    }

    /// Notes that the task has input, or soon will, but must wait for a commit.
    pub fn held_up(&mut self, now: Duration) {
        self.last_work = now;
    }

    /// Notes that no input is at hand.
    fn ran_dry(&mut self, now: Duration, caught_up: bool) {
        let trickles = self.read_bytes < TRICKLE_BYTES && self.backlog_age(now) < LULL * 4;
        if caught_up || trickles || now >= self.last_work + LULL {
            self.behind_since = None;
        }
    }

    pub fn has_unsealed_work(&self) -> bool {
        self.unsealed_since.is_some()
    }

    /// For how long the task has had a backlog.
    pub fn backlog_age(&self, now: Duration) -> Duration {
        self.behind_since.map_or(Duration::ZERO, |since| now.saturating_sub(since))
    }

    pub fn idle_for(&self, now: Duration) -> Duration {
        now.saturating_sub(self.last_work)
    }

    /// When a barrier is due, if no more input comes.
    pub fn barrier_due(&self) -> Option<Duration> {
        let unsealed = self.unsealed_since?;
        let Some(behind) = self.behind_since else { return Some(unsealed) };
        let stretch = unsealed.saturating_sub(behind).max(LULL / 5).min(self.max_interval);
        Some((unsealed + stretch).min(self.last_work + LULL))
    }

    pub fn sealed(&mut self) {
        (self.unsealed_since, self.read_bytes) = (None, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn barriers_stretch_under_a_backlog_and_come_at_once_after_it() {
        let (mut rhythm, mut barriers) = (Rhythm { max_interval: MS * 2_000, ..Rhythm::default() }, Vec::new());
        for now in (0..10_000).map(|tick| MS * tick) {
            rhythm.worked(now, 100_000);
            if rhythm.barrier_due().unwrap() <= now {
                barriers.push(now);
                rhythm.sealed();
            }
        }
        let gaps: Vec<_> = barriers.array_windows().map(|[one, next]| *next - *one).collect();
        assert!(gaps.is_sorted() && gaps[0] < MS * 20 && gaps.last() == Some(&(MS * 2_001)), "{gaps:?}");
        rhythm.ran_dry(MS * 10_000, true);
        assert!(rhythm.barrier_due().unwrap() <= MS * 10_000);
    }
}
