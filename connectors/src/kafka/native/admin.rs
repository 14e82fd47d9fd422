//! Requests about topics, offsets and groups. Each blocks until its answer or its timeout.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate::log::Position;

use super::client::{Client, Conf, Event, Properties, Queue};
use super::partitions::{PartitionList, elements, position};
use super::{Code, Explanation, Failure, Owned, Reply, c_string, check, check_borrowed, check_owned, check_with};
use super::{items, millis, sys, text};

use sys::rd_kafka_admin_op_t as Op;

const TIMEOUT: Duration = Duration::from_secs(3);
/// librdkafka aborts the process if a group's coordinator turns up after a request to it has timed out. So such a
/// request gets the longest timeout that there is, and the caller merely stops waiting for it.
const COORDINATOR_TIMEOUT: Duration = Duration::from_secs(3600);

/// A place in a partition.
#[derive(Clone, Copy)]
pub enum Mark {
    Start,
    End,
    /// The first message stamped with these milliseconds or later.
    Time(i64),
}

#[derive(Clone, Copy)]
pub enum Isolation {
    Committed,
    Uncommitted,
}

pub struct Admin {
    client: Client,
    errors: Queue,
    /// Why connecting has failed since the last answer. A timeout alone would not tell the user.
    trouble: Mutex<Option<Failure>>,
}

type Options = *mut sys::rd_kafka_AdminOptions_t;

/// The objects in an answer.
///
/// # Safety
/// `get` is the accessor for `owner`, which outlives `'a`.
unsafe fn all<'a, O, T>(owner: *const O, get: unsafe extern "C" fn(*const O, *mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    // SAFETY: by the contract.
    unsafe { items(get(owner, &mut count), count) }.unwrap_or_default()
}

fn only<T: Copy>(objects: &[T]) -> Reply<T> {
    objects.first().copied().ok_or_else(|| Failure::new(Code::Partial, "the answer is empty"))
}

impl Admin {
    pub fn new(properties: &Properties) -> Reply<Self> {
        let client = Conf::new().with_events(sys::RD_KAFKA_EVENT_ERROR).producer(properties)?;
        Ok(Self { errors: client.queue(sys::rd_kafka_queue_get_main)?, client, trouble: Mutex::new(None) })
    }

    /// `send` gets the client, the options and the queue for the answer, all live.
    fn ask(
        &self,
        op: Op,
        send: impl FnOnce(*mut sys::rd_kafka_t, Options, *mut sys::rd_kafka_queue_t) -> Reply,
    ) -> Reply<Event> {
        let (client, answers) = (self.client.ptr(), self.client.queue(sys::rd_kafka_queue_new)?);
        let (timeout, wait) = match op {
            Op::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS
            | Op::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS
            | Op::RD_KAFKA_ADMIN_OP_DELETEGROUPS => (COORDINATOR_TIMEOUT, TIMEOUT),
            _ => (TIMEOUT, TIMEOUT * 2),
        };
        // SAFETY: the client is live, and the options are ours.
        let options = unsafe {
            let options = Owned::made(sys::rd_kafka_AdminOptions_new(client, op), sys::rd_kafka_AdminOptions_destroy)?;
            let (timeout, mut why) = (millis(timeout), Explanation::new());
            check(sys::rd_kafka_AdminOptions_set_request_timeout(options.ptr, timeout, why.ptr(), Explanation::SIZE))?;
            options
        };
        send(client, options.ptr, answers.ptr())?;
        let answer = answers.poll(wait).ok_or_else(|| Failure::new(Code::OperationTimedOut, "no answer"));
        let answer = answer.and_then(|answer| answer.check().map(|()| answer));

        let mut trouble = self.trouble.lock();
        let errors = std::iter::from_fn(|| self.errors.poll(Duration::ZERO)).filter_map(|event| event.check().err());
        *trouble = errors.filter(|error| error.code != Code::AllBrokersDown).last().or(trouble.take());
        match answer {
            Err(failure) if failure.code == Code::OperationTimedOut => Err(trouble.clone().unwrap_or(failure)),
            answer => {
                *trouble = None;
                answer
            }
        }
    }

    /// A topic's id and its partition count.
    pub fn topic(&self, name: &str) -> Reply<(String, u32)> {
        let name = c_string(name)?;
        // SAFETY: requests copy their arguments, and the answer owns what its accessors return. So it is below, too.
        unsafe {
            let names = sys::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
            let names = Owned::made(names, sys::rd_kafka_TopicCollection_destroy)?;
            let answer = self.ask(Op::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, |client, options, queue| {
                sys::rd_kafka_DescribeTopics(client, names.ptr, options, queue);
                Ok(())
            })?;
            let topic = only(all(answer.ptr(), sys::rd_kafka_DescribeTopics_result_topics))?;
            check_borrowed(sys::rd_kafka_TopicDescription_error(topic))?;
            let id = text(sys::rd_kafka_Uuid_base64str(sys::rd_kafka_TopicDescription_topic_id(topic)));
            Ok((id, all(topic, sys::rd_kafka_TopicDescription_partitions).len() as u32))
        }
    }

    /// A topic's settings, inherited ones included.
    pub fn topic_settings(&self, name: &str) -> Reply<BTreeMap<String, String>> {
        let name = c_string(name)?;
        // SAFETY: as in `topic`.
        unsafe {
            let topic =
                sys::rd_kafka_ConfigResource_new(sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, name.as_ptr());
            let mut topic = Owned::made(topic, sys::rd_kafka_ConfigResource_destroy)?;
            let answer = self.ask(Op::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, |client, options, queue| {
                sys::rd_kafka_DescribeConfigs(client, &mut topic.ptr, 1, options, queue);
                Ok(())
            })?;
            let topic = only(all(answer.ptr(), sys::rd_kafka_DescribeConfigs_result_resources))?;
            check_with(sys::rd_kafka_ConfigResource_error(topic), sys::rd_kafka_ConfigResource_error_string(topic))?;
            let pair =
                |&entry| (text(sys::rd_kafka_ConfigEntry_name(entry)), text(sys::rd_kafka_ConfigEntry_value(entry)));
            Ok(all(topic, sys::rd_kafka_ConfigResource_configs).iter().map(pair).collect())
        }
    }

    /// With no `replication`, the cluster's default applies.
    pub fn create<'a>(
        &self,
        name: &str,
        partitions: u32,
        replication: Option<u16>,
        settings: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Reply {
        let (name, replication, mut why) = (c_string(name)?, replication.map_or(-1, i32::from), Explanation::new());
        // SAFETY: as in `topic`.
        unsafe {
            let topic =
                sys::rd_kafka_NewTopic_new(name.as_ptr(), partitions as i32, replication, why.ptr(), Explanation::SIZE);
            let topic = Owned::new(topic, sys::rd_kafka_NewTopic_destroy);
            let mut topic = topic.ok_or_else(|| Failure::new(Code::InvalidArgument, why.text()))?;
            for (name, value) in settings {
                let (name, value) = (c_string(name)?, c_string(value)?);
                check(sys::rd_kafka_NewTopic_set_config(topic.ptr, name.as_ptr(), value.as_ptr()))?;
            }
            let answer = self.ask(Op::RD_KAFKA_ADMIN_OP_CREATETOPICS, |client, options, queue| {
                sys::rd_kafka_CreateTopics(client, &mut topic.ptr, 1, options, queue);
                Ok(())
            })?;
            let topic = only(all(answer.ptr(), sys::rd_kafka_CreateTopics_result_topics))?;
            check_with(sys::rd_kafka_topic_result_error(topic), sys::rd_kafka_topic_result_error_string(topic))
        }
    }

    pub fn delete_topic(&self, name: &str) -> Reply {
        let name = c_string(name)?;
        // SAFETY: as in `topic`.
        unsafe {
            let mut topic =
                Owned::made(sys::rd_kafka_DeleteTopic_new(name.as_ptr()), sys::rd_kafka_DeleteTopic_destroy)?;
            let answer = self.ask(Op::RD_KAFKA_ADMIN_OP_DELETETOPICS, |client, options, queue| {
                sys::rd_kafka_DeleteTopics(client, &mut topic.ptr, 1, options, queue);
                Ok(())
            })?;
            let topic = only(all(answer.ptr(), sys::rd_kafka_DeleteTopics_result_topics))?;
            check_with(sys::rd_kafka_topic_result_error(topic), sys::rd_kafka_topic_result_error_string(topic))
        }
    }

    pub fn delete_group(&self, name: &str) -> Reply {
        let name = c_string(name)?;
        // SAFETY: as in `topic`.
        unsafe {
            let mut group =
                Owned::made(sys::rd_kafka_DeleteGroup_new(name.as_ptr()), sys::rd_kafka_DeleteGroup_destroy)?;
            let answer = self.ask(Op::RD_KAFKA_ADMIN_OP_DELETEGROUPS, |client, options, queue| {
                sys::rd_kafka_DeleteGroups(client, &mut group.ptr, 1, options, queue);
                Ok(())
            })?;
            let group = only(all(answer.ptr(), sys::rd_kafka_DeleteGroups_result_groups))?;
            check_borrowed(sys::rd_kafka_group_result_error(group))
        }
    }

    /// `None` means that no message is as late as the mark.
    pub fn offset(&self, topic: &str, partition: u32, mark: Mark, isolation: Isolation) -> Reply<Option<u64>> {
        let mark = match mark {
            Mark::Start => sys::RD_KAFKA_OFFSET_BEGINNING.into(),
            Mark::End => sys::RD_KAFKA_OFFSET_END.into(),
            Mark::Time(millis) => millis.max(0),
        };
        let isolation = match isolation {
            Isolation::Committed => sys::rd_kafka_IsolationLevel_t::RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED,
            Isolation::Uncommitted => sys::rd_kafka_IsolationLevel_t::RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED,
        };
        let list = PartitionList::of(topic, partition, mark)?;
        // SAFETY: as in `topic`.
        unsafe {
            let answer = self.ask(Op::RD_KAFKA_ADMIN_OP_LISTOFFSETS, |client, options, queue| {
                check_owned(sys::rd_kafka_AdminOptions_set_isolation_level(options, isolation))?;
                sys::rd_kafka_ListOffsets(client, list.ptr(), options, queue);
                Ok(())
            })?;
            let found = only(all(answer.ptr(), sys::rd_kafka_ListOffsets_result_infos))?;
            Ok(position(sys::rd_kafka_ListOffsetsResultInfo_topic_partition(found).as_ref())?.map(|at| at.offset))
        }
    }

    pub fn delete_before(&self, topic: &str, partition: u32, offset: u64) -> Reply {
        let list = PartitionList::of(topic, partition, offset.try_into().unwrap_or(i64::MAX))?;
        // SAFETY: as in `topic`.
        unsafe {
            let mut records =
                Owned::made(sys::rd_kafka_DeleteRecords_new(list.ptr()), sys::rd_kafka_DeleteRecords_destroy)?;
            let answer = self.ask(Op::RD_KAFKA_ADMIN_OP_DELETERECORDS, |client, options, queue| {
                sys::rd_kafka_DeleteRecords(client, &mut records.ptr, 1, options, queue);
                Ok(())
            })?;
            position(elements(sys::rd_kafka_DeleteRecords_result_offsets(answer.ptr())).first()).map(drop)
        }
    }

    /// Fails while an open transaction holds an offset for the partition.
    pub fn stable_position(&self, group: &str, topic: &str, partition: u32) -> Reply<Option<Position>> {
        let (group, list) =
            (c_string(group)?, PartitionList::of(topic, partition, sys::RD_KAFKA_OFFSET_INVALID.into())?);
        // SAFETY: as in `topic`.
        unsafe {
            let request = sys::rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), list.ptr());
            let mut request = Owned::made(request, sys::rd_kafka_ListConsumerGroupOffsets_destroy)?;
            let answer = self.ask(Op::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, |client, options, queue| {
                check_owned(sys::rd_kafka_AdminOptions_set_require_stable_offsets(options, 1))?;
                sys::rd_kafka_ListConsumerGroupOffsets(client, &mut request.ptr, 1, options, queue);
                Ok(())
            })?;
            let group = only(all(answer.ptr(), sys::rd_kafka_ListConsumerGroupOffsets_result_groups))?;
            check_borrowed(sys::rd_kafka_group_result_error(group))?;
            position(elements(sys::rd_kafka_group_result_partitions(group)).first())
        }
    }

    /// The ids of a group's members, as its coordinator has them now.
    pub fn members(&self, group: &str) -> Reply<Vec<String>> {
        let group = c_string(group)?;
        // SAFETY: as in `topic`.
        unsafe {
            let answer = self.ask(Op::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, |client, options, queue| {
                sys::rd_kafka_DescribeConsumerGroups(client, &mut group.as_ptr(), 1, options, queue);
                Ok(())
            })?;
            let group = only(all(answer.ptr(), sys::rd_kafka_DescribeConsumerGroups_result_groups))?;
            check_borrowed(sys::rd_kafka_ConsumerGroupDescription_error(group))?;
            let members = (0..sys::rd_kafka_ConsumerGroupDescription_member_count(group))
                .map(|index| sys::rd_kafka_ConsumerGroupDescription_member(group, index));
            Ok(members.map(|member| text(sys::rd_kafka_MemberDescription_consumer_id(member))).collect())
        }
    }
}
