use tidegate::testing::{TestJob, TestTopic};

use super::*;

const WINDOW_MS: i64 = 30_000;

struct Join {
    test: TestJob,
    impressions: TestTopic<Impression>,
    clicks: TestTopic<Click>,
    samples: TestTopic<Sample>,
    late: TestTopic<Impression>,
}

impl Join {
    fn new() -> Result<Self> {
        let test = TestJob::new()?;
        let (impressions, clicks) = (test.topic("impressions", Protobuf), test.topic("clicks", Protobuf));
        let (samples, late) = (test.topic("samples", Protobuf), test.topic("late", Protobuf));
        let out_of_order = Duration::from_secs(2);
        let labelled = label(
            test.job().keyed_source("read-impressions", impressions.source().out_of_order(out_of_order)),
            test.job().keyed_source("read-clicks", clicks.source().out_of_order(out_of_order)),
            Duration::from_secs(30),
        );
        labelled.samples.sink("write-samples", samples.sink());
        labelled.late_impressions.sink("write-late", late.sink());
        labelled.late_clicks.discard();
        Ok(Self { test, impressions, clicks, samples, late })
    }

    fn show(&mut self, request: &str, time_ms: i64) -> Result<()> {
        let impression = Impression { request: request.into(), time_ms, ..Impression::default() };
        self.test.send_keyed(&self.impressions, &request.to_owned(), Timestamp::from_millis(time_ms), impression)
    }

    fn click(&mut self, request: &str, time_ms: i64) -> Result<()> {
        let click = Click { request: request.into(), time_ms };
        self.test.send_keyed(&self.clicks, &request.to_owned(), Timestamp::from_millis(time_ms), click)
    }

    /// The click delay of each sample that is due by this time.
    fn labels_at(&mut self, time_ms: i64) -> Result<Vec<Option<i64>>> {
        self.test.advance_watermark(Timestamp::from_millis(time_ms))?;
        let samples = self.test.take_output(&self.samples)?;
        Ok(samples.iter().map(|sample| sample.clicked.then_some(sample.click_delay_ms)).collect())
    }
}

#[test]
fn a_repeated_impression_gives_one_sample_when_its_window_closes() -> Result<()> {
    let mut join = Join::new()?;
    join.show("a", 1_000)?;
    join.test.checkpoint()?;
    join.click("a", 1_700)?;
    join.test.lose_disk_and_recover()?;
    join.show("a", 1_000)?;
    join.click("a", 1_500)?;

    assert_eq!(join.labels_at(1_000 + WINDOW_MS - 1)?, []);
    assert_eq!(join.labels_at(1_000 + WINDOW_MS)?, [Some(500)]);
    assert_eq!(join.labels_at(900_000)?, []);
    Ok(())
}

#[test]
fn only_clicks_inside_the_window_count_whichever_is_read_first() -> Result<()> {
    let cases = [(0, Some(0)), (WINDOW_MS, Some(WINDOW_MS)), (WINDOW_MS + 1, None), (-1, None)];
    for ((delay, expected), click_first) in cases.into_iter().flat_map(|case| [(case, true), (case, false)]) {
        let mut join = Join::new()?;
        if click_first {
            join.click("a", 5_000 + delay)?;
        }
        join.show("a", 5_000)?;
        if !click_first {
            join.click("a", 5_000 + delay)?;
        }
        assert_eq!(join.labels_at(900_000)?, [expected], "a click after {delay} ms");
    }
    Ok(())
}

#[test]
fn a_click_without_an_impression_gives_no_sample() -> Result<()> {
    let mut join = Join::new()?;
    join.click("a", 1_000)?;
    assert_eq!(join.labels_at(900_000)?, []);
    Ok(())
}

#[test]
fn a_repeat_after_the_sample_is_set_aside() -> Result<()> {
    let mut join = Join::new()?;
    join.show("a", 1_000)?;
    assert_eq!(join.labels_at(60_000)?, [None]);
    join.show("a", 1_000)?;
    assert_eq!(join.labels_at(900_000)?, []);
    assert_eq!(join.test.take_output(&join.late)?.len(), 1);
    Ok(())
}
