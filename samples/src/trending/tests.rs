use tidegate::testing::TestJob;

use super::*;

fn second(second: i64) -> Timestamp {
    Timestamp::from_millis(second * 1_000)
}

fn chart(until: i64, items: &[(&str, u64)]) -> Chart {
    let items = items.iter().map(|&(item, views)| Ranked { views, item: item.into() }).collect();
    Chart { until: second(until), items }
}

#[test]
fn charts_follow_the_views_of_the_last_period_across_a_crash() -> Result<()> {
    let mut test = TestJob::new()?;
    let (views, output) = (test.topic("views", Json), test.topic("charts", Json));
    let read = test.job().source("read-views", views.source());
    charts(read, Duration::from_secs(120), Duration::from_secs(60), 2).sink("write-charts", output.sink());

    for (at, item) in [(1, "kite"), (2, "kite"), (3, "kite"), (4, "oar"), (5, "oar"), (6, "net")] {
        test.send(&views, second(at), View { item: item.into() })?;
    }
    test.advance_watermark(second(59))?;
    assert_eq!(test.take_output(&output)?, []);
    test.advance_watermark(second(60))?;
    assert_eq!(test.take_output(&output)?, [chart(60, &[("kite", 3), ("oar", 2)])]);

    for at in 61..=64 {
        test.send(&views, second(at), View { item: "net".into() })?;
    }
    test.crash_and_recover()?;
    test.advance_watermark(second(120))?;
    assert_eq!(test.take_output(&output)?, [chart(120, &[("net", 5), ("kite", 3)])]);
    test.advance_watermark(second(600))?;
    assert_eq!(test.take_output(&output)?, [chart(180, &[("net", 4)])]);
    Ok(())
}
