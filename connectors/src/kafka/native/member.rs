//! A member of a consumer group that fetches nothing. A rebalance waits until its caller has accepted the change.

use std::time::Duration;

use super::client::{Client, Conf, Properties, Queue};
use super::partitions::{PartitionList, elements};
use super::{Code, Failure, Owned, Reply, c_string, check, check_owned, sys, text};

pub struct Member {
    client: Client,
    events: Queue,
    topic: String,
}

pub enum GroupEvent {
    /// Answer with [`Member::assign`].
    Assign(Vec<u32>),
    /// Answer with [`Member::unassign`].
    Revoke(Vec<u32>),
    Failed(Failure),
}

/// Who the member is at one moment. A transaction's offsets are accepted only if the group agrees.
pub struct Identity(Owned<sys::rd_kafka_consumer_group_metadata_t>);

impl Identity {
    /// Not a member. The group takes its offsets unchecked.
    pub fn outsider(group: &str) -> Reply<Self> {
        let group = c_string(group)?;
        // SAFETY: the name is copied, and the metadata is ours.
        unsafe {
            let metadata = sys::rd_kafka_consumer_group_metadata_new(group.as_ptr());
            Owned::made(metadata, sys::rd_kafka_consumer_group_metadata_destroy).map(Self)
        }
    }

    /// Empty while it is not a member.
    pub fn member_id(&self) -> String {
        // SAFETY: the metadata is live, and owns the string.
        unsafe { text(sys::rd_kafka_consumer_group_metadata_member_id(self.ptr())) }
    }

    pub fn generation(&self) -> i32 {
        // SAFETY: the metadata is live.
        unsafe { sys::rd_kafka_consumer_group_metadata_generation_id(self.ptr()) }
    }

    pub(super) fn ptr(&self) -> *const sys::rd_kafka_consumer_group_metadata_t {
        self.0.ptr
    }
}

impl Member {
    pub fn subscribe(properties: &Properties, topic: &str) -> Reply<Self> {
        let client = Conf::new().with_events(sys::RD_KAFKA_EVENT_REBALANCE).consumer(properties)?;
        let events = client.queue(sys::rd_kafka_queue_get_consumer)?;
        // The partition, -1, stands for all of them.
        let topics = PartitionList::of(topic, u32::MAX, sys::RD_KAFKA_OFFSET_INVALID.into())?;
        // SAFETY: the client is live, and copies the list. So it is below, too.
        unsafe {
            check(sys::rd_kafka_poll_set_consumer(client.ptr()))?;
            check(sys::rd_kafka_subscribe(client.ptr(), topics.ptr()))?;
        }
        Ok(Self { client, events, topic: topic.to_owned() })
    }

    pub fn poll(&self, wait: Duration) -> Option<GroupEvent> {
        loop {
            let event = self.events.poll(wait)?;
            let Err(failure) = event.check() else { continue };
            let partitions = || {
                // SAFETY: the event owns the list.
                let list = unsafe { elements(sys::rd_kafka_event_topic_partition_list(event.ptr())) };
                let mut partitions: Vec<_> = list.iter().map(|element| element.partition as u32).collect();
                partitions.sort_unstable();
                partitions
            };
            return Some(match failure.code {
                Code::AssignPartitions => GroupEvent::Assign(partitions()),
                Code::RevokePartitions => GroupEvent::Revoke(partitions()),
                _ => GroupEvent::Failed(failure),
            });
        }
    }

    fn list(&self, partitions: &[u32]) -> Reply<PartitionList> {
        let mut list = PartitionList::new();
        // With an offset given, librdkafka does not look up the committed one.
        partitions.iter().try_for_each(|at| list.add(&self.topic, *at, sys::RD_KAFKA_OFFSET_END.into(), ""))?;
        Ok(list)
    }

    pub fn assign(&self, partitions: &[u32]) -> Reply {
        let list = self.list(partitions)?;
        // SAFETY: as in `subscribe`.
        unsafe {
            check_owned(sys::rd_kafka_incremental_assign(self.client.ptr(), list.ptr()))?;
            check(sys::rd_kafka_pause_partitions(self.client.ptr(), list.ptr()))
        }
    }

    pub fn unassign(&self, partitions: &[u32]) -> Reply {
        let list = self.list(partitions)?;
        // SAFETY: as in `subscribe`.
        unsafe { check_owned(sys::rd_kafka_incremental_unassign(self.client.ptr(), list.ptr())) }
    }

    pub fn identity(&self) -> Reply<Identity> {
        // SAFETY: the client is live, and the metadata is ours.
        unsafe {
            let metadata = sys::rd_kafka_consumer_group_metadata(self.client.ptr());
            Owned::made(metadata, sys::rd_kafka_consumer_group_metadata_destroy).map(Identity)
        }
    }

    pub fn assignment_is_lost(&self) -> bool {
        // SAFETY: as in `subscribe`.
        unsafe { sys::rd_kafka_assignment_lost(self.client.ptr()) != 0 }
    }

    pub fn check_alive(&self) -> Reply {
        self.client.check_alive()
    }

    /// Starts to leave the group, which a static member does not do by closing.
    pub fn unsubscribe(&self) -> Reply {
        // SAFETY: as in `subscribe`.
        check(unsafe { sys::rd_kafka_unsubscribe(self.client.ptr()) })
    }

    /// Starts to close. Go on polling until [`is_closed`](Self::is_closed).
    pub fn close(&self) -> Reply {
        // SAFETY: as in `subscribe`.
        unsafe { check_owned(sys::rd_kafka_consumer_close_queue(self.client.ptr(), self.events.ptr())) }
    }

    pub fn is_closed(&self) -> bool {
        // SAFETY: as in `subscribe`.
        unsafe { sys::rd_kafka_consumer_closed(self.client.ptr()) != 0 }
    }
}
