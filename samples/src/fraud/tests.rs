use tidegate::testing::TestJob;

use super::*;

#[test]
fn probing_raises_one_alert_by_the_rules_of_the_moment() -> Result<()> {
    let mut test = TestJob::new()?;
    let (payments, rules, alerts) =
        (test.topic("payments", Json), test.topic("rules", Json), test.topic("alerts", Json));
    let table = test.job().global_table("read-rules", rules.source(), Json);
    detect(test.job().keyed_source("read", payments.source()), table, Duration::from_secs(60))
        .sink("write", alerts.sink());

    let euros = |cents| Payment { currency: "EUR".into(), cents };
    let rule = |large_cents| Record::new(Rule { small_cents: 100, large_cents }).with_key(&"EUR".to_owned());
    let mut now = Timestamp::from_millis(0);
    let mut pay = |test: &mut TestJob, seconds_apart, amounts: &[u64]| {
        test.checkpoint()?;
        for cents in amounts {
            now = now + Duration::from_secs(seconds_apart);
            test.send_keyed(&payments, &"card-1".to_owned(), now, euros(*cents))?;
            test.crash_and_recover()?;
        }
        test.advance_watermark(now)?;
        test.take_output(&alerts)
    };

    rules.write(rule(50_000))?;
    let alert = Alert { probes: vec![euros(1), euros(2), euros(3)], strike: euros(90_000) };
    assert_eq!(pay(&mut test, 1, &[1, 2, 3, 90_000])?, [alert]);
    assert_eq!(pay(&mut test, 30, &[1, 2, 90_000])?, [], "too slow");
    assert_eq!(pay(&mut test, 1, &[1, 2, 20_000])?, [], "not large enough");

    rules.write(rule(10_000))?;
    assert_eq!(pay(&mut test, 1, &[1, 2, 20_000])?.len(), 1);
    Ok(())
}
