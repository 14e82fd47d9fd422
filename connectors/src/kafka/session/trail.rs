//! Finishes a transaction that the broker has left half done.
//!
//! Kafka 4.4 drops a transaction's markers for partitions that have no leader just then, as after a crash, yet calls
//! the transaction complete (KAFKA-20734). Those partitions and offsets stay undecided until the same writer's next
//! marker, which decides them whichever way that next transaction goes. So a session keeps the trail of its last
//! transactions, and a new producer first supplies any marker that is missing.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use tidegate::log::{Commit, Log, Messages, Position, Retention, Write};
use tidegate::{Error, ErrorKind, Result};

use crate::kafka::cluster::{Cluster, PATIENCE};
use crate::kafka::native::{Code, Identity, Isolation, Mark, Producer, Receipt, Reply};
use crate::kafka::padding::padding;

type Place = (String, u32);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Commitment {
    #[default]
    NotAsked,
    Asked,
    Confirmed,
}

/// What one transaction touched.
#[derive(Default)]
pub(super) struct Trail {
    /// The offsets that its messages got, once the write has succeeded.
    written: BTreeMap<Place, Vec<Range<u64>>>,
    /// One of its offsets. A group's offsets share one marker.
    offset: Option<(Place, Position)>,
    pub commitment: Commitment,
}

/// What a repair works with.
pub(super) struct Repair<'a> {
    pub cluster: &'a Cluster,
    pub group: &'a str,
    /// Newly made, so the coordinator has ended the writer's earlier transactions.
    pub producer: &'a mut Producer,
}

impl Trail {
    pub fn of(writes: &[Write<'_>]) -> Self {
        let places = writes.iter().filter(|write| !write.messages.is_empty());
        let written = places.map(|write| ((write.topic.to_owned(), write.partition), Vec::new())).collect();
        Self { written, ..Self::default() }
    }

    pub fn note_receipts(&mut self, receipts: Vec<Receipt>) {
        for Receipt { topic, partition, offsets } in receipts {
            self.written.entry((topic, partition)).or_default().push(offsets);
        }
    }

    pub fn note_offset(&mut self, commit: &Commit<'_>) {
        let position = Position { offset: commit.offset, note: commit.note.to_owned() };
        self.offset = Some(((commit.topic.to_owned(), commit.partition), position));
    }

    fn first_offset(&self, place: &Place) -> Option<u64> {
        self.written[place].iter().map(|range| range.start).min()
    }
}

/// A trail's partitions by what their stable end says.
#[derive(Default)]
struct Survey<'t> {
    decided: Vec<&'t Place>,
    hanging: Vec<&'t Place>,
    /// Behind another open transaction, or written at unknown offsets.
    unclear: Vec<&'t Place>,
    offsets_hang: bool,
}

impl Repair<'_> {
    pub fn finish(&mut self, trail: &Trail) -> Result<()> {
        let survey = self.survey(trail)?;
        let is_broken = survey.offsets_hang || !survey.hanging.is_empty();
        if !is_broken && (trail.commitment != Commitment::NotAsked || survey.unclear.is_empty()) {
            return Ok(());
        }
        if !self.was_committed(trail, &survey)? {
            // A needless abort marker does no harm.
            return self.abort([survey.hanging, survey.unclear].concat(), survey.offsets_hang);
        }
        self.commit(trail, survey)
    }

    fn survey<'t>(&self, trail: &'t Trail) -> Result<Survey<'t>> {
        let mut survey = Survey::default();
        for place @ (topic, partition) in trail.written.keys() {
            let bounds = match self.cluster.bounds(topic, *partition) {
                Err(error) if error.kind() == ErrorKind::Topic => continue,
                bounds => bounds?,
            };
            let first = trail.first_offset(place);
            if bounds.stable_end == bounds.end || first.is_some_and(|first| first < bounds.stable_end) {
                survey.decided.push(place);
            } else if first == Some(bounds.stable_end) {
                survey.hanging.push(place);
            } else {
                survey.unclear.push(place);
            }
        }
        survey.offsets_hang = self.offsets_hang(trail)?;
        Ok(survey)
    }

    /// A slot's new owner makes its offset unstable too, but only for moments.
    fn offsets_hang(&self, trail: &Trail) -> Result<bool> {
        let Some(((topic, partition), _)) = &trail.offset else { return Ok(false) };
        for _ in 0..40 {
            match self.cluster.admin()?.stable_position(self.group, topic, *partition) {
                Err(failure) if failure.code == Code::UnstableOffsetCommit => {}
                Err(failure) => return Err(failure.while_trying("read the group's offsets")),
                Ok(_) => return Ok(false),
            }
            std::thread::sleep(Duration::from_millis(7));
        }
        Ok(true)
    }

    /// Where the answer to a commit was lost, any part that got its marker tells. If none did, either way is atomic.
    fn was_committed(&self, trail: &Trail, survey: &Survey<'_>) -> Result<bool> {
        if trail.commitment != Commitment::Asked {
            return Ok(trail.commitment == Commitment::Confirmed);
        }
        for place @ (topic, partition) in &survey.decided {
            let start = self.cluster.edge(topic, *partition, Mark::Start, Isolation::Committed)?;
            if let Some(first) = trail.first_offset(place).filter(|first| *first >= start) {
                return self.is_visible(place, first);
            }
        }
        match &trail.offset {
            Some(((topic, partition), ours)) if !survey.offsets_hang => {
                Ok(self.cluster.committed(self.group, topic, *partition)?.as_ref() == Some(ours))
            }
            _ => Ok(true),
        }
    }

    fn is_visible(&self, (topic, partition): &Place, offset: u64) -> Result<bool> {
        let mut is_visible = false;
        self.cluster.scan(topic, *partition, offset..offset + 1, Isolation::Committed, |_| is_visible = true)?;
        Ok(is_visible)
    }

    /// Whether messages that seemed undecided are committed even after an abort. A leader that was frozen and has yet to
    /// hear of its successor shows them as undecided, and writing them again would then double them.
    fn has_survived(&self, trail: &Trail, place @ (topic, partition): &Place) -> Result<bool> {
        let (first, deadline) = (trail.first_offset(place).unwrap_or(0), Instant::now() + PATIENCE * 6);
        loop {
            let verdict =
                self.cluster.edge(topic, *partition, Mark::End, Isolation::Committed).and_then(|stable_end| {
                    let undecided =
                        || Error::new(ErrorKind::Unavailable, format_args!("topic `{topic}` stays undecided"));
                    if first < stable_end { self.is_visible(place, first) } else { Err(undecided()) }
                });
            match verdict {
                Err(error) if error.kind() == ErrorKind::Unavailable && Instant::now() < deadline => {}
                verdict => return verdict,
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn abort(&mut self, places: Vec<&Place>, offsets: bool) -> Result<()> {
        if places.is_empty() && !offsets {
            return Ok(());
        }
        let anchor = offsets.then(|| self.anchor()).transpose()?;
        let writes: Vec<_> = places.into_iter().map(|place| (place, padding())).collect();
        let aborted = self.transact(&writes, anchor.as_deref(), Producer::abort);
        aborted.map_err(|failure| failure.while_trying("end an abandoned transaction"))
    }

    /// A commit marker needs a committed message. The job's own topics can take padding. In a user's topic, the
    /// undecided messages are aborted and written again instead.
    fn commit(&mut self, trail: &Trail, survey: Survey<'_>) -> Result<()> {
        tracing::warn!("the broker has lost a committed transaction's markers (KAFKA-20734); supplying them");
        let anchor = survey.offsets_hang.then(|| self.anchor()).transpose()?;
        let (mut writes, mut rewritten) = (Vec::new(), Vec::new());
        for place @ (topic, partition) in survey.hanging.iter().chain(&survey.unclear).copied() {
            if self.cluster.is_own(topic) {
                writes.push((place, padding()));
            } else if survey.hanging.contains(&place) {
                writes.push((place, self.read_back(trail, place)?));
                rewritten.push((place, padding()));
            } else {
                let cause = format!("another open transaction holds up topic `{topic}`, partition {partition}");
                return Err(Error::new(ErrorKind::Unavailable, cause));
            }
        }
        // From here on a failure would abort a part of what was committed, so it must not be tried again.
        let failed = |why: &str| {
            let cause = format!("the broker lost part of a committed transaction, and the repair failed: {why}");
            Error::new(ErrorKind::DataLoss, cause)
                .with_remedy("run a broker without KAFKA-20734, and start afresh under another job name")
        };
        self.transact(&rewritten, None, Producer::abort).map_err(|failure| failed(&failure.text))?;
        for (place, _) in rewritten {
            if self.has_survived(trail, place).map_err(|error| failed(error.cause()))? {
                writes.retain(|(other, _)| *other != place);
            }
        }
        self.transact(&writes, anchor.as_deref(), Producer::commit).map_err(|failure| failed(&failure.text))
    }

    fn read_back(&self, trail: &Trail, place: &Place) -> Result<Messages> {
        let ranges = &trail.written[place];
        let span = trail.first_offset(place).unwrap_or(0)..ranges.iter().map(|range| range.end).max().unwrap_or(0);
        let mut messages = Messages::default();
        self.cluster.scan(&place.0, place.1, span, Isolation::Uncommitted, |message| {
            if ranges.iter().any(|range| range.contains(&message.offset)) {
                messages.push(message);
            }
        })?;
        Ok(messages)
    }

    /// A topic whose offset means nothing, so that committing it gives the group a marker and changes nothing else.
    fn anchor(&self) -> Result<String> {
        let topic = format!("{}-repair", self.group);
        self.cluster.ensure(&topic, 1, Retention::UntilTrimmed).map(|_| topic)
    }

    fn transact(
        &mut self,
        messages: &[(&Place, Messages)],
        anchor: Option<&str>,
        end: fn(&mut Producer, Duration) -> Reply,
    ) -> Reply {
        let writes: Vec<_> = (messages.iter())
            .map(|((topic, partition), messages)| Write { topic, partition: *partition, messages, packed: false })
            .collect();
        self.producer.begin()?;
        self.producer.write(&writes, PATIENCE)?;
        if let Some(topic) = anchor {
            let offset = Commit { topic, partition: 0, offset: 0, note: "" };
            self.producer.send_offsets(&[offset], Identity::outsider(self.group)?, PATIENCE)?;
        }
        end(self.producer, PATIENCE)
    }
}
