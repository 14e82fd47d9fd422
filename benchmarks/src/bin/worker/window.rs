//! The `window` workload: a shuffle, and a count and a sum for each item in tumbling windows.

use std::time::Duration;

use tidegate::prelude::*;
use tidegate_benchmarks::workloads::{Event, ItemWindow};

const SIZE: Duration = Duration::from_secs(10);

pub fn item_windows(events: Stream<Event>) -> KeyedStream<u32, ItemWindow> {
    events
        .map(|event| Event { item: event.item, amount: event.amount, ..Event::default() })
        .key_by("by-item", Protobuf, |event| event.item)
        .window(Tumbling::of(SIZE))
        .aggregate("sales", Protobuf, CountAndSum)
        .with_key()
        .map(|(item, Windowed { window, value: Sales { count, total }, .. })| ItemWindow {
            item,
            start_ms: window.start.as_millis(),
            count,
            total,
        })
}

#[derive(Clone, prost::Message)]
struct Sales {
    #[prost(uint64, tag = "1")]
    count: u64,
    #[prost(uint64, tag = "2")]
    total: u64,
}

struct CountAndSum;

impl Aggregate<Event> for CountAndSum {
    type Total = Sales;

    fn first(&self, event: &Event) -> Result<Sales, BoxError> {
        Ok(Sales { count: 1, total: event.amount.into() })
    }

    fn merge(&self, sales: &mut Sales, other: &Sales) -> Result<(), BoxError> {
        sales.count += other.count;
        sales.total += other.total;
        Ok(())
    }
}
