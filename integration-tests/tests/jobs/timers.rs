//! Timers are state.

use std::ops::Range;

use tidegate_integration_tests::Message;

use crate::fixture::Fixture;

#[test]
fn timers_lost_on_restore() {
    let job = Fixture::new("timers-lost", 2);
    let order = |keys: Range<u32>, text: &str, seconds: i64| {
        let timestamp = Some(1_700_000_000_000 + seconds * 1000);
        job.broker.produce(&job.input, keys.map(|key| Message { timestamp, ..Message::new(key.to_string(), text) }));
    };
    let answers = |keys: Range<u32>, text: &'static str| keys.map(move |key| (key.to_string(), text.to_owned()));

    order(0..1000, "set", 0);
    order(0..300, "cancel", 1);
    order(1000..1100, "wall", 1);
    let [mut first, mut second] = [job.worker(), job.worker()];
    job.await_no_lag(first.set("test.alarms", "true").start());
    first.kill();

    // Other keys move time on.
    order(2000..2020, "ask", 60);
    job.await_output(second.set("test.alarms", "true").start(), 700 + 100 + 20);
    order(0..1100, "ask", 61);

    let mut expected: Vec<_> = answers(300..1000, "rang set").chain(answers(1000..1100, "rang wall")).collect();
    expected.extend(answers(2000..2020, "holds nothing").chain(answers(0..1100, "holds nothing")));
    job.await_no_lag(&mut second);
    let mut output = job.await_output(&mut second, expected.len());
    expected.sort();
    output.sort();
    assert_eq!(output, expected);
}
