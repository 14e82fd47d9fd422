//! Lists of partitions with offsets, as requests take them and answers give them.

use tidegate::log::Position;

use super::{Code, Failure, Owned, Reply, c_string, check, items, sys};

type Element = sys::rd_kafka_topic_partition_t;

pub(super) struct PartitionList(Owned<sys::rd_kafka_topic_partition_list_t>);

impl PartitionList {
    pub fn new() -> Self {
        // SAFETY: the constructor aborts rather than return null.
        let ptr = unsafe { sys::rd_kafka_topic_partition_list_new(1) };
        Self(Owned { ptr, destroy: sys::rd_kafka_topic_partition_list_destroy })
    }

    pub fn of(topic: &str, partition: u32, offset: i64) -> Reply<Self> {
        let mut list = Self::new();
        list.add(topic, partition, offset, "")?;
        Ok(list)
    }

    pub fn add(&mut self, topic: &str, partition: u32, offset: i64, note: &str) -> Reply {
        let topic = c_string(topic)?;
        // SAFETY: the element is live until the list next changes. The list frees the note with librdkafka's allocator.
        unsafe {
            let element = &mut *sys::rd_kafka_topic_partition_list_add(self.ptr(), topic.as_ptr(), partition as i32);
            element.offset = offset;
            if !note.is_empty() {
                element.metadata = sys::rd_kafka_mem_malloc(std::ptr::null_mut(), note.len());
                element.metadata.copy_from_nonoverlapping(note.as_ptr().cast(), note.len());
                element.metadata_size = note.len();
            }
        }
        Ok(())
    }

    pub fn ptr(&self) -> *mut sys::rd_kafka_topic_partition_list_t {
        self.0.ptr
    }
}

/// # Safety
/// `list` is null, or outlives `'a`.
pub(super) unsafe fn elements<'a>(list: *const sys::rd_kafka_topic_partition_list_t) -> &'a [Element] {
    // SAFETY: by the contract.
    unsafe { list.as_ref().and_then(|list| items(list.elems, list.cnt as usize)) }.unwrap_or_default()
}

/// The answer about one partition. It can hold an error even though the request as a whole worked.
///
/// # Safety
/// `element` is librdkafka's.
pub(super) unsafe fn position(element: Option<&Element>) -> Reply<Option<Position>> {
    let element = element.ok_or_else(|| Failure::new(Code::Partial, "the answer leaves the partition out"))?;
    check(element.err)?;
    // SAFETY: the element owns its note.
    let note = unsafe { items(element.metadata.cast::<u8>(), element.metadata_size) }.unwrap_or_default();
    let note = String::from_utf8_lossy(note).into_owned();
    Ok(u64::try_from(element.offset).ok().map(|offset| Position { offset, note }))
}
