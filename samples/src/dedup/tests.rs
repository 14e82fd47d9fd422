use tidegate::testing::TestJob;

use super::*;

#[test]
fn a_key_is_remembered_across_a_crash_and_then_forgotten() -> Result<()> {
    let mut test = TestJob::new()?;
    let (events, unique) = (test.topic("events", Text), test.topic("unique", Text));
    drop_repeats(test.job().keyed_source("read", events.source()), Duration::from_secs(60))
        .sink("write", unique.sink());
    let (id, at) = (b"order-1".to_vec(), Timestamp::from_millis);

    test.send_keyed(&events, &id, at(1_000), "first".into())?;
    test.checkpoint()?;
    test.lose_disk_and_recover()?;
    test.send_keyed(&events, &id, at(60_000), "repeat".into())?;
    assert_eq!(test.take_output(&unique)?, ["first"]);

    test.advance_watermark(at(61_000))?;
    test.send_keyed(&events, &id, at(62_000), "anew".into())?;
    assert_eq!(test.take_output(&unique)?, ["anew"]);
    Ok(())
}
