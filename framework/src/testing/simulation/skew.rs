//! A source that runs ahead waits for a slow one on another worker, but not for a dead one.

use std::time::Duration;

use super::Simulation;
use crate::log::Log;
use crate::{Partitioner, Record, Result, Timestamp};

const RECORDS: u64 = 3_000;

/// How much of the first partition has been committed after ten seconds more.
fn read_later(simulation: &mut Simulation) -> Result<u64> {
    let end = simulation.clock.uptime() + Duration::from_secs(10);
    while simulation.clock.uptime() < end {
        for worker in simulation.workers.iter_mut().flatten() {
            worker.coordinate(Duration::from_millis(50))?;
            worker.process()?;
        }
    }
    Ok(simulation.log.committed("sim", "events", 0)?.map_or(0, |position| position.offset))
}

#[test]
fn backfill_skew_across_workers() -> Result<()> {
    let user = (0..).find(|user: &u64| Partitioner::Murmur2.partition(&key_of(user), 2) == 0).unwrap();
    let mut finished = Vec::new();
    for dies in 0..2 {
        let fits = |it: &Simulation| (it.topics.events.partitions(), it.second_stage) == (2, 2);
        let mut simulation = (0..).map(|seed| Simulation::new(seed).unwrap()).find(fits).unwrap();
        simulation.config = simulation.config.with("shuffles.max_lead", "1kB");
        simulation.workers = [Some(simulation.start(0)?), Some(simulation.start(1)?), None];
        simulation.log.hold("events", 1, true);
        read_later(&mut simulation)?;

        // A worker listens only once it has had a backlog for a moment.
        simulation.log.hold("events", 0, true);
        for second in 0..RECORDS {
            let time = Timestamp::from_millis(second as i64 * 1_000);
            simulation.topics.events.write(Record::new((0, 1)).with_key(&user).with_timestamp(time))?;
        }
        read_later(&mut simulation)?;
        simulation.log.hold("events", 0, false);
        assert!((1..RECORDS / 2).contains(&read_later(&mut simulation)?));

        // Its slot stays with it, so only the lapse of its note can let the other go on.
        simulation.workers[dies] = None;
        finished.push(read_later(&mut simulation)? == RECORDS);
    }
    assert!(finished[0] != finished[1], "one worker reads the partition that is ahead");
    Ok(())
}

fn key_of(user: &u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    crate::Key::encode(user, &mut bytes);
    bytes
}
