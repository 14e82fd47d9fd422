//! A worker's membership and its transactions.
//!
//! A producer is used again only after a transaction that ended promptly and with no broken connection. Otherwise a
//! request of the old transaction may still be on its way, and could decide the next one.

mod slots;
mod trail;

use std::time::{Duration, Instant};

use tidegate::log::{Assignment, Commit, Membership, Outcome, Session, Write};
use tidegate::{Error, ErrorKind, Result};

use self::slots::Slots;
use self::trail::{Commitment, Repair, Trail};
use super::cluster::Cluster;
use super::native::{Code, Failure, Producer, Reply};

/// A commit or an abort that takes longer may have been sent twice.
const PROMPT: Duration = Duration::from_secs(2);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

enum Writer {
    Ready(Producer),
    InTransaction(Producer),
    /// The last outcome is known, and the next write makes a new producer.
    Retired,
    /// Only a reset makes a new producer.
    InDoubt,
}

pub(super) struct KafkaSession {
    cluster: Cluster,
    membership: Membership,
    slots: Slots,
    writer: Writer,
    batch_bytes: usize,
    /// The last transaction whose write succeeded, and then any later one.
    trails: Vec<Trail>,
    /// After a loss, when to try for a new producer even if nothing is to be written.
    renew_at: Option<Instant>,
}

impl KafkaSession {
    pub fn join(cluster: Cluster, membership: Membership) -> Result<Self> {
        let slots = Slots::join(cluster.settings.for_member(&membership), membership.slots_topic.clone());
        let slots = in_group(&membership, slots)?;
        let batch_bytes = cluster.settings.batch_bytes();
        let writer = Writer::Ready(cluster.take_over(&membership.writer, membership.memory, batch_bytes)?);
        Ok(Self { cluster, membership, slots, writer, batch_bytes, trails: Vec::new(), renew_at: None })
    }

    /// How long each step may take, so that the whole stays within the broker's timeout.
    fn step_timeout(&self) -> Duration {
        self.cluster.settings.transaction_timeout() / 2
    }

    fn take_writer(&mut self) -> Writer {
        std::mem::replace(&mut self.writer, Writer::InDoubt)
    }

    /// A new producer shuts out whoever else has this identity, so only a confirmed member may make one.
    fn new_producer(&mut self) -> Result<Producer> {
        let Membership { group, writer, memory, .. } = &self.membership;
        let member_id = in_group(&self.membership, self.slots.member_id())?;
        if !in_group(&self.membership, self.cluster.admin()?.members(group))?.contains(&member_id) {
            let cause = format!("`{writer}` is not a member of group `{group}` just now");
            return Err(Error::new(ErrorKind::Unavailable, cause));
        }
        let mut producer = self.cluster.take_over(writer, *memory, self.batch_bytes)?;
        while let Some(trail) = self.trails.first() {
            Repair { cluster: &self.cluster, group, producer: &mut producer }.finish(trail)?;
            self.trails.remove(0);
        }
        self.renew_at = None;
        Ok(producer)
    }

    /// A worker that has lost its slots writes nothing until it has restored them, and that would wait for ever on a
    /// transaction that the broker left half done.
    fn renew_after_loss(&mut self) -> Result<()> {
        let is_due = self.renew_at.is_some_and(|at| at <= Instant::now());
        let is_idle = matches!(self.writer, Writer::Ready(_) | Writer::Retired);
        if !(is_due && is_idle && in_group(&self.membership, self.slots.has_joined())?) {
            return Ok(());
        }
        self.writer = Writer::Retired;
        match self.new_producer() {
            Ok(producer) => self.writer = Writer::Ready(producer),
            Err(error) if error.kind() == ErrorKind::Unavailable => self.renew_at = Some(Instant::now() + PROMPT),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn trail(&mut self) -> &mut Trail {
        self.trails.last_mut().expect("a transaction has begun")
    }

    fn try_write(&mut self, writes: &[Write<'_>]) -> Result<Outcome<Vec<u64>>> {
        let reusable = match self.take_writer() {
            Writer::Ready(mut producer) => (!producer.take_lost_connection()).then_some(producer),
            Writer::Retired | Writer::InTransaction(_) => None,
            Writer::InDoubt => return Ok(Outcome::Unknown),
        };
        let mut producer = reusable.map_or_else(|| self.new_producer(), Ok)?;
        self.trails.push(Trail::of(writes));
        match producer.begin().and_then(|()| producer.write(writes, self.step_timeout())) {
            Ok(written) => {
                self.trails.drain(..self.trails.len() - 1);
                self.trail().note_receipts(written.receipts);
                self.writer = Writer::InTransaction(producer);
                Ok(Outcome::Done(written.firsts))
            }
            Err(failure) if self.shrink_batches_for(&failure)? => {
                self.writer = Writer::Retired;
                self.try_write(writes)
            }
            Err(failure) => self.give_up(producer, failure, "write to Kafka"),
        }
    }

    /// Commits or aborts. If that fails, the writer stays in doubt.
    fn end(&mut self, mut producer: Producer, how: fn(&mut Producer, Duration) -> Reply, timeout: Duration) -> Reply {
        let started = Instant::now();
        how(&mut producer, timeout)?;
        let is_suspect = producer.take_lost_connection() || started.elapsed() > PROMPT;
        self.writer = if is_suspect { Writer::Retired } else { Writer::Ready(producer) };
        Ok(())
    }

    fn abort(&mut self, producer: Producer) -> Outcome {
        match self.end(producer, Producer::abort, PROMPT) {
            Ok(()) => Outcome::Aborted { timed_out: false },
            Err(_) => Outcome::Unknown,
        }
    }

    /// Gives up a transaction that has failed before its commit.
    fn give_up<T>(&mut self, mut producer: Producer, failure: Failure, doing: &str) -> Result<Outcome<T>> {
        tracing::debug!(code = ?failure.code, "could not {doing}: {}", failure.text);
        // When a partition may not join the transaction, its messages report only that they were purged.
        let cause = failure.is_transient().then(|| producer.transaction_failure()).flatten();
        let failure = cause.filter(|cause| !cause.is_transient()).unwrap_or(failure);
        if !failure.is_transient() {
            // The job is about to stop, and readers should not wait for the transaction to time out.
            let _ = producer.abort(PROMPT);
            return Err(failure.while_trying(doing));
        }
        if matches!(failure.code, Code::MessageTimedOut | Code::OperationTimedOut | Code::RequestTimedOut) {
            self.writer = Writer::Retired;
            return Ok(Outcome::Aborted { timed_out: true });
        }
        Ok(Outcome::Unknown)
    }

    /// A topic's limit applies to a whole batch, so messages that fit can be refused together. Returns whether smaller
    /// batches may help.
    fn shrink_batches_for(&mut self, failure: &Failure) -> Result<bool> {
        let (Code::MessageSizeTooLarge, Some(topic)) = (failure.code, &failure.topic) else { return Ok(false) };
        let limit = self.cluster.describe_topic(topic)?.map(|info| info.max_message_bytes.max(1));
        let smaller = limit.filter(|limit| *limit < self.batch_bytes);
        self.batch_bytes = smaller.unwrap_or(self.batch_bytes);
        Ok(smaller.is_some())
    }
}

fn in_group<T>(membership: &Membership, reply: Reply<T>) -> Result<T> {
    let Membership { group, writer, .. } = membership;
    reply.map_err(|mut failure| {
        if failure.code == Code::FencedInstanceId {
            failure.text = format!("another process has joined as `{writer}`");
        }
        failure.while_trying(format_args!("take part in group `{group}`"))
    })
}

fn or_unknown<T>(outcome: Result<Outcome<T>>) -> Result<Outcome<T>> {
    outcome.or_else(|error| if error.kind() == ErrorKind::Unavailable { Ok(Outcome::Unknown) } else { Err(error) })
}

impl Session for KafkaSession {
    fn poll(&mut self) -> Result<Option<Assignment>> {
        let change = in_group(&self.membership, self.slots.poll())?;
        match change {
            Some(Assignment::Lost) if !self.trails.is_empty() => self.renew_at = Some(Instant::now()),
            Some(_) => {}
            None => self.renew_after_loss()?,
        }
        Ok(change)
    }

    fn release(&mut self) -> Result<()> {
        in_group(&self.membership, self.slots.release())
    }

    fn write(&mut self, writes: &[Write<'_>]) -> Result<Outcome<Vec<u64>>> {
        or_unknown(self.try_write(writes))
    }

    fn commit(&mut self, offsets: &[Commit<'_>]) -> Result<Outcome> {
        let Writer::InTransaction(mut producer) = self.take_writer() else { return Ok(Outcome::Unknown) };
        if offsets.is_empty() {
            return Err(Error::new(ErrorKind::Internal, "a transaction with no offsets would not be fenced"));
        }
        let Some(identity) = in_group(&self.membership, self.slots.identity_to_commit())? else {
            return Ok(self.abort(producer));
        };
        self.trail().note_offset(&offsets[0]);
        if let Err(failure) = producer.send_offsets(offsets, identity, self.step_timeout()) {
            return match failure.code {
                // The group has changed. If that concerns this worker, its next heartbeat says so.
                Code::IllegalGeneration
                | Code::UnknownMemberId
                | Code::RebalanceInProgress
                | Code::FencedInstanceId => Ok(self.abort(producer)),
                _ => self.give_up(producer, failure, "commit offsets"),
            };
        }
        self.trail().commitment = Commitment::Asked;
        Ok(match self.end(producer, Producer::commit, self.step_timeout()) {
            Ok(()) => {
                self.trail().commitment = Commitment::Confirmed;
                Outcome::Done(())
            }
            Err(failure) => {
                tracing::debug!(code = ?failure.code, "a commit's outcome is unknown: {}", failure.text);
                Outcome::Unknown
            }
        })
    }

    fn reset(&mut self) -> Result<()> {
        self.writer = Writer::InDoubt;
        self.writer = Writer::Ready(self.new_producer()?);
        Ok(())
    }

    fn close(mut self: Box<Self>, leave: bool) {
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        if let Writer::InTransaction(producer) = self.take_writer() {
            self.abort(producer);
        }
        if leave && let Err(failure) = self.slots.leave(deadline) {
            tracing::debug!("could not leave the group: {}", failure.text);
        }
    }
}
