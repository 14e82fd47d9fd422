//! The watermark of one source partition.
//!
//! A watermark of `w` says that no record stamped `w` or earlier is expected any more. It depends only on the
//! partition's own records, so it is the same on every replay.

use std::time::Duration;

use super::{Timestamp, millis};

#[derive(Clone, Debug)]
pub(crate) struct PartitionWatermark {
    current: Timestamp,
    /// The latest timestamp that is believed.
    latest: i64,
    /// The last record's timestamp, if it jumped past the margin and waits for the next record to confirm it.
    suspect: Option<i64>,
    out_of_order: i64,
    margin: i64,
}

impl PartitionWatermark {
    pub fn new(out_of_order: Duration, margin: Duration) -> Self {
        Self {
            current: Timestamp::MIN,
            latest: i64::MIN,
            suspect: None,
            out_of_order: millis(out_of_order),
            margin: millis(margin),
        }
    }

    #[inline]
    pub fn current(&self) -> Timestamp {
        self.current
    }

    #[inline]
    pub fn observe(&mut self, timestamp: Timestamp) {
        let time = timestamp.as_millis();
        let suspect = self.suspect.take();
        if time > self.latest.saturating_add(self.margin) {
            if let Some(suspect) = suspect {
                self.believe(suspect.min(time));
            }
            if time > self.latest.saturating_add(self.margin) {
                self.suspect = Some(time);
                return;
            }
        }
        if time > self.latest {
            self.believe(time);
        }
    }

    fn believe(&mut self, time: i64) {
        self.latest = time;
        self.raise(Timestamp::from_millis(time.saturating_sub(self.out_of_order)).previous());
    }

    /// Moves the watermark without a record. It never moves back.
    pub fn raise(&mut self, to: Timestamp) {
        self.current = self.current.max(to);
    }

    pub fn save(&self) -> Vec<i64> {
        [self.current.as_millis(), self.latest].into_iter().chain(self.suspect).collect()
    }

    pub fn load(&mut self, saved: &[i64]) {
        if let [current, latest, suspect @ ..] = saved {
            (self.current, self.latest) = (Timestamp::from_millis(*current), *latest);
            self.suspect = suspect.first().copied();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The watermark after each record, saved and loaded in between.
    fn after(times: &[i64]) -> Vec<i64> {
        let fresh = || PartitionWatermark::new(Duration::from_millis(9), Duration::from_millis(1_000));
        let mut saved = fresh().save();
        let step = |time: &i64| {
            let mut watermark = fresh();
            watermark.load(&saved);
            watermark.observe(Timestamp::from_millis(*time));
            saved = watermark.save();
            watermark.current().as_millis()
        };
        times.iter().map(step).collect()
    }

    #[test]
    fn trails_the_latest_record_and_never_goes_back() {
        assert_eq!(after(&[100, 110, 50, 200]), [i64::MIN, 100, 100, 190]);
    }

    #[test]
    fn one_wrong_date_moves_nothing() {
        assert_eq!(after(&[100, 110, i64::MAX, 120, 9_000, 130]), [i64::MIN, 100, 100, 110, 110, 120]);
        assert_eq!(after(&[900_000, 100, 110]), [i64::MIN, 90, 100]);
    }

    #[test]
    fn a_confirmed_jump_is_believed() {
        assert_eq!(after(&[100, 110, 5_000, 5_010]), [i64::MIN, 100, 100, 5_000]);
        assert_eq!(after(&[0, 5_000, 10_000, 15_000]), [i64::MIN, -10, 4_990, 9_990]);
    }
}
