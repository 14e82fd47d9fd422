//! A worker's place in its group.
//!
//! Kafka fences members, not partitions, so it would take a commit from a worker that has lost a slot and joined again.
//! Here a *tenure* runs from gaining a first slot until any break in membership, and only a worker in its tenure
//! gets the identity that a commit needs.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use tidegate::log::Assignment;

use crate::kafka::native::{Code, GroupEvent, Identity, Member, Properties, Reply};

pub(super) struct Slots {
    member: Member,
    properties: Properties,
    topic: String,
    /// The member id in the last completed rebalance.
    joined_as: Option<String>,
    /// What the client has been assigned. Outside a tenure the worker is not told of it.
    held: BTreeSet<u32>,
    /// The member id under which the tenure began.
    tenure: Option<String>,
    /// The group's rebalance waits until these are released.
    revoked: Option<Vec<u32>>,
    news: VecDeque<Assignment>,
}

impl Slots {
    pub fn join(properties: Properties, topic: String) -> Reply<Self> {
        let member = Member::subscribe(&properties, &topic)?;
        let (joined_as, held, tenure, revoked, news) = Default::default();
        Ok(Self { member, properties, topic, joined_as, held, tenure, revoked, news })
    }

    /// Runs a step, and fails if another process has taken the worker's identity.
    ///
    /// After an outage librdkafka forgets its member id but may still send a heartbeat, which the broker answers as it
    /// would an impostor's. So only a fence on the id that the group last confirmed counts. After any other, the worker
    /// joins again, as the client was about to.
    fn guarded<T: Default>(&mut self, step: impl FnOnce(&mut Self) -> Reply<T>) -> Reply<T> {
        let result = self.member.check_alive().and_then(|()| step(self));
        let Err(fatal) = self.member.check_alive() else { return result };
        if fatal.code != Code::FencedInstanceId || self.joined_as == Some(self.member.identity()?.member_id()) {
            return Err(fatal);
        }
        *self = Self::join(self.properties.clone(), self.topic.clone())?;
        self.news.push_back(Assignment::Lost);
        Ok(T::default())
    }

    pub fn poll(&mut self) -> Reply<Option<Assignment>> {
        self.guarded(|this| {
            while this.news.is_empty() && this.serve(Duration::ZERO)? {}
            Ok(())
        })?;
        Ok(self.news.pop_front())
    }

    /// Returns whether there was an event.
    fn serve(&mut self, wait: Duration) -> Reply<bool> {
        match self.member.poll(wait) {
            None => return Ok(false),
            Some(GroupEvent::Assign(slots)) => self.gain(slots)?,
            Some(GroupEvent::Revoke(slots)) => {
                let in_tenure = self.identity_in_tenure()?.is_some();
                self.revoked = Some(slots.clone());
                if in_tenure && !slots.is_empty() {
                    self.news.push_back(Assignment::Revoked(slots));
                } else {
                    self.unassign_revoked()?;
                }
            }
            Some(GroupEvent::Failed(failure)) if failure.is_transient() => {
                tracing::debug!(target: "librdkafka", "{}", failure.text);
            }
            Some(GroupEvent::Failed(failure)) => return Err(failure),
        }
        Ok(true)
    }

    /// Every completed rebalance ends here, with no slots if none are new.
    fn gain(&mut self, slots: Vec<u32>) -> Reply {
        // Read first: until the assignment is accepted, the client cannot join again under another id.
        let member_id = self.member.identity()?.member_id();
        if self.tenure.as_ref().is_some_and(|began_as| *began_as != member_id) {
            self.end_tenure()?;
        }
        self.joined_as = Some(member_id.clone()).filter(|id| !id.is_empty());
        self.member.assign(&slots)?;
        self.held.extend(&slots);
        let gained = if self.tenure.is_some() { slots } else { self.held.iter().copied().collect() };
        if !gained.is_empty() && !member_id.is_empty() {
            self.tenure = Some(member_id);
            self.news.push_back(Assignment::Gained(gained));
        }
        Ok(())
    }

    pub fn release(&mut self) -> Reply {
        self.guarded(Self::unassign_revoked)
    }

    fn unassign_revoked(&mut self) -> Reply {
        let Some(slots) = self.revoked.take() else { return Ok(()) };
        self.held.retain(|slot| !slots.contains(slot));
        self.member.unassign(&slots)
    }

    fn end_tenure(&mut self) -> Reply {
        self.tenure = None;
        self.news.clear();
        self.news.push_back(Assignment::Lost);
        self.unassign_revoked()
    }

    /// The identity to commit under, unless the tenure has ended or the worker has yet to hear of it.
    pub fn identity_to_commit(&mut self) -> Reply<Option<Identity>> {
        Ok(self.guarded(Self::identity_in_tenure)?.filter(|_| !self.news.contains(&Assignment::Lost)))
    }

    fn identity_in_tenure(&mut self) -> Reply<Option<Identity>> {
        let Some(began_as) = &self.tenure else { return Ok(None) };
        let identity = self.member.identity()?;
        // The broker does not check a commit whose generation is -1.
        if identity.member_id() == *began_as && identity.generation() > 0 && !self.member.assignment_is_lost() {
            return Ok(Some(identity));
        }
        self.end_tenure().map(|()| None)
    }

    /// The id under which the client believes that it is a member.
    pub fn member_id(&mut self) -> Reply<String> {
        self.guarded(|this| Ok(this.member.identity()?.member_id()))
    }

    /// Whether a rebalance has completed since the client last forgot its id.
    pub fn has_joined(&mut self) -> Reply<bool> {
        Ok(Some(self.member_id()?) == self.joined_as)
    }

    pub fn leave(mut self, deadline: Instant) -> Reply {
        const STEP: Duration = Duration::from_millis(5);
        self.member.check_alive()?;
        self.tenure = None;
        self.unassign_revoked()?;
        self.member.unsubscribe()?;
        // The client forgets its id as it asks to leave. Closing any sooner would keep a static member in the group.
        while Instant::now() < deadline && !self.member.identity()?.member_id().is_empty() {
            self.serve(STEP)?;
            self.tenure = None;
        }
        self.member.close()?;
        while Instant::now() < deadline && !self.member.is_closed() {
            self.serve(STEP)?;
        }
        Ok(())
    }
}
