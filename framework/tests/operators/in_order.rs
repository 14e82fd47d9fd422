//! `in_event_time_order`.

use tidegate::prelude::*;
use tidegate::testing::TestJob;

use crate::basics::at;
use crate::joins::trial::{Event, LATE, Trial};

/// Passes records on, and emits `None` 3 ms after the last of a burst.
struct Bursts;

impl Process for Bursts {
    type Key = u8;
    type In = Event;
    type Out = Option<Event>;
    type State = ();

    fn state(&self) {}

    fn on_record(&self, event: Event, (): &mut (), ctx: &mut Context<'_, u8, Self::Out>) -> Result<(), BoxError> {
        ctx.emit(Some(event));
        Ok(ctx.set_timer("pause", at(event.time + 3))?)
    }

    fn on_timer(&self, _: &str, (): &mut (), ctx: &mut Context<'_, u8, Self::Out>) -> Result<(), BoxError> {
        ctx.emit(None);
        Ok(())
    }
}

#[test]
fn records_and_timers_come_in_the_order_of_the_model() -> Result<()> {
    for seed in 0..48 {
        let mut trial = Trial::new(seed)?;
        let bursts = trial.input("in").in_event_time_order(Json).late_to(LATE[0]).process("bursts", Bursts);
        bursts.side_output(LATE[0]).map(Some).sink("write-late", trial.late_sink());
        let output = trial.output("out", bursts);
        trial.run()?;

        let (events, mut expected) = (&trial.on_time[0], Vec::new());
        for (index, event) in events.iter().enumerate() {
            expected.push((event.key, event.time, Some(*event)));
            if !events[index + 1..].iter().any(|next| next.key == event.key && next.time <= event.time + 3) {
                expected.push((event.key, event.time + 3, None));
            }
        }
        trial.expect_in_order(&output, expected);
    }
    Ok(())
}

#[test]
fn records_of_one_origin_tie_the_same_way_on_every_path() -> Result<()> {
    let order = |tasks: u32| -> Result<Vec<u32>> {
        let mut test = TestJob::new()?;
        let (input, output) = (test.topic::<u32>("in", Json), test.topic("out", Json));
        let spread = test.job().source("read", input.source()).flat_map(|count| (0..count).chain([0]));
        let gathered = spread.rebalance("spread", Json).partitions(tasks).key_by("gather", Json, |_| 0_u8);
        gathered.in_event_time_order(Json).stream("sort").sink("write", output.sink());
        test.send(&input, at(5), 20)?;
        test.advance_watermark(at(5))?;
        test.take_output(&output)
    };
    assert_eq!((order(1)?.len(), order(1)?), (21, order(4)?));
    Ok(())
}

#[test]
fn a_record_that_fails_after_waiting_names_its_origin_and_holds_up_no_other() -> Result<()> {
    for way_out in ["skip", "dead letters"] {
        let mut test = TestJob::new()?;
        let input = test.topic_with_partitions("in", 1, Text);
        let (output, dead) = (test.topic("out", Json), test.topic("dead", Bytes));
        let build = |test: &TestJob| {
            let sorted =
                test.job().keyed_source::<u8, _>("read", input.source()).in_event_time_order(Text).stream("sort");
            sorted.try_map(|text| text.parse::<u8>()).sink("write", output.sink());
        };
        build(&test);
        ["1", "two", "3"].into_iter().try_for_each(|text| test.send_keyed(&input, &0_u8, at(5), text.to_owned()))?;
        let error = test.advance_watermark(at(5)).unwrap_err();
        assert!(error.remedy().unwrap().contains("in:0:1"), "{error}");

        test.redeploy(if way_out == "skip" { &[("records.skip", "in:0:1")] } else { &[] })?;
        build(&test);
        test.job().dead_letters(dead.sink());
        test.send_keyed(&input, &0_u8, at(6), "4".to_owned())?;
        assert_eq!(test.take_output(&output)?, [1, 3]);
        assert_eq!(test.take_output(&dead)?, Vec::from_iter((way_out != "skip").then(|| b"two".to_vec())));
    }
    Ok(())
}

#[test]
fn late_records_go_to_the_jobs_own_topic_by_default() -> Result<()> {
    let mut test = TestJob::new()?;
    let input = test.topic("in", Text);
    test.job().keyed_source::<u8, _>("read", input.source()).in_event_time_order(Text).stream("sort").discard();
    test.advance_watermark(at(5))?;
    test.send_keyed(&input, &0_u8, at(5), "late".to_owned())?;
    test.send_keyed(&input, &0_u8, at(6), "on time".to_owned())?;
    assert_eq!(test.take_output(&test.topic_with_partitions("test-late", 1, Text))?, ["late"]);
    Ok(())
}
