//! Membership and transactions in a memory log. Slots move only inside `poll` and `release`.

use std::collections::BTreeSet;

use super::cluster::Cluster;
use super::partition::Fate;
use super::{Fault, MemoryLog};
use crate::log::{Assignment, Commit, Membership, Outcome, Position, Session, Write};
use crate::{Error, ErrorKind, Result};

pub(super) struct MemorySession {
    log: MemoryLog,
    membership: Membership,
    id: u64,
    /// The epoch to write under, or none from an unknown outcome until the reset.
    epoch: Option<u64>,
    /// The slots that the worker has been told of, and those of them that it has yet to release.
    owned: BTreeSet<u32>,
    revoked: Vec<u32>,
    /// Whether it has gained a slot since it last joined.
    may_commit: bool,
}

impl MemorySession {
    pub fn join(log: MemoryLog, membership: Membership) -> Self {
        let id = log.with(|cluster| {
            let id = cluster.fence(&membership.writer);
            cluster.group(&membership.group).members.entry(membership.writer.clone()).or_default().session = id;
            id
        });
        Self { log, membership, id, epoch: Some(id), owned: BTreeSet::new(), revoked: Vec::new(), may_commit: false }
    }

    fn with<T>(&mut self, step: impl FnOnce(&mut Self, &mut Cluster) -> T) -> T {
        self.log.clone().with(|cluster| step(self, cluster))
    }

    fn is_member(&self, cluster: &mut Cluster) -> Result<bool> {
        let Membership { group, writer, .. } = &self.membership;
        match cluster.group(group).members.get(writer) {
            Some(member) if member.session != self.id => {
                Err(Error::new(ErrorKind::Refused, format_args!("another process has joined as `{writer}`"))
                    .with_remedy("give each worker an identity of its own"))
            }
            member => Ok(member.is_some()),
        }
    }

    fn is_fenced(&self, cluster: &mut Cluster) -> bool {
        self.epoch != Some(cluster.writer(&self.membership.writer).epoch)
    }

    fn abort<T>(&self, cluster: &mut Cluster, timed_out: bool) -> Outcome<T> {
        cluster.decide(&self.membership.writer, Fate::Aborted);
        Outcome::Aborted { timed_out }
    }

    fn rebalance(&mut self, cluster: &mut Cluster) -> Result<Option<Assignment>> {
        let is_member = self.is_member(cluster)?;
        let Membership { group, writer, slots_topic, .. } = &self.membership;
        let slots = cluster.describe(slots_topic)?.partitions;
        let group = cluster.group(group);
        if !is_member {
            group.members.entry(writer.clone()).or_default().session = self.id;
            (self.owned, self.revoked, self.may_commit) = Default::default();
            return Ok(Some(Assignment::Lost));
        }
        if !self.revoked.is_empty() {
            return Ok(None);
        }
        let share = group.share(writer, slots);
        let free: Vec<_> = group.free(slots).collect();
        let held = &mut group.members.entry(writer.clone()).or_default().slots;
        held.extend(free.iter().take(share.saturating_sub(held.len())));
        let gained: Vec<_> = held.difference(&self.owned).copied().collect();
        if !gained.is_empty() {
            self.owned.extend(&gained);
            self.may_commit = true;
            return Ok(Some(Assignment::Gained(gained)));
        }
        self.revoked = held.iter().skip(share).copied().collect();
        Ok((!self.revoked.is_empty()).then(|| Assignment::Revoked(self.revoked.clone())))
    }
}

impl Session for MemorySession {
    fn poll(&mut self) -> Result<Option<Assignment>> {
        self.with(Self::rebalance)
    }

    fn release(&mut self) -> Result<()> {
        self.with(|this, cluster| {
            let revoked = std::mem::take(&mut this.revoked);
            this.owned.retain(|slot| !revoked.contains(slot));
            let member = cluster.group(&this.membership.group).members.get_mut(&this.membership.writer);
            if let Some(member) = member.filter(|member| member.session == this.id) {
                member.slots.retain(|slot| !revoked.contains(slot));
            }
        });
        Ok(())
    }

    fn write(&mut self, writes: &[Write<'_>]) -> Result<Outcome<Vec<u64>>> {
        self.with(|this, cluster| {
            let Some(epoch) = this.epoch.filter(|_| !this.is_fenced(cluster)) else { return Ok(Outcome::Unknown) };
            let writer = &this.membership.writer;
            cluster.decide(writer, Fate::Aborted);
            let mut firsts = vec![0; writes.len()];
            for (write, first) in writes.iter().zip(&mut firsts).filter(|(write, _)| !write.messages.is_empty()) {
                *first = cluster.append(write.topic, write.partition, write.messages, Fate::Open(epoch))?;
                cluster.writer(writer).written.insert((write.topic.to_owned(), write.partition));
            }
            Ok(match cluster.faults.pop_front_if(|fault| *fault == Fault::TimeOut) {
                Some(_) => this.abort(cluster, true),
                None => Outcome::Done(firsts),
            })
        })
    }

    fn commit(&mut self, offsets: &[Commit<'_>]) -> Result<Outcome> {
        self.with(|this, cluster| {
            if this.is_fenced(cluster) {
                return Ok(Outcome::Unknown);
            }
            if !this.is_member(cluster)? || !this.may_commit {
                return Ok(this.abort(cluster, false));
            }
            let Membership { group, writer, .. } = &this.membership;
            for commit in offsets {
                cluster.partition(commit.topic, commit.partition)?;
                let key = (group.clone(), (commit.topic.to_owned(), commit.partition));
                let position = Position { offset: commit.offset, note: commit.note.to_owned() };
                cluster.writer(writer).offsets.insert(key, position);
            }
            let fault = cluster.faults.pop_front();
            if matches!(fault, None | Some(Fault::UnknownCommitted)) {
                cluster.decide(writer, Fate::Committed);
            }
            Ok(match fault {
                None => Outcome::Done(()),
                Some(Fault::Abort) => this.abort(cluster, false),
                Some(Fault::TimeOut) => this.abort(cluster, true),
                Some(Fault::UnknownCommitted | Fault::UnknownAborted) => {
                    this.epoch = None;
                    Outcome::Unknown
                }
            })
        })
    }

    fn reset(&mut self) -> Result<()> {
        self.with(|this, cluster| {
            if !this.is_member(cluster)? {
                return Err(Error::new(ErrorKind::Unavailable, "the worker is not a member of its group just now"));
            }
            this.epoch = Some(cluster.fence(&this.membership.writer));
            Ok(())
        })
    }

    fn close(mut self: Box<Self>, leave: bool) {
        self.with(|this, cluster| {
            if !this.is_fenced(cluster) {
                cluster.decide(&this.membership.writer, Fate::Aborted);
            }
            if leave && this.is_member(cluster).unwrap_or(false) {
                cluster.group(&this.membership.group).remove(&this.membership.writer);
            }
        });
    }
}
