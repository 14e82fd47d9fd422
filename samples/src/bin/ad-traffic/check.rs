//! Works out the samples from the whole input at once, and compares the job's with them.

use std::collections::HashMap;
use std::time::Instant;

use rdkafka::ClientConfig;
use tidegate_samples::join::{Click, Impression, Sample};

use crate::Result;
use crate::topics::{PATIENCE, Reader};

/// The sources' `out_of_order` in config/sample-join.toml.
const OUT_OF_ORDER_MS: i64 = 2000;

pub fn run(client: &ClientConfig, window_ms: i64) -> Result<()> {
    let impressions: Vec<Vec<Impression>> = Reader::new(client, "impressions")?.read_all()?;
    let clicks: Vec<Vec<Click>> = Reader::new(client, "clicks")?.read_all()?;
    let expected = samples_due(&impressions, &clicks, window_ms);
    if expected.is_empty() {
        return Err("no impression's window has closed yet; send traffic for longer".into());
    }

    let started = Instant::now();
    let mut written = Vec::new();
    while written.len() < expected.len() && started.elapsed() < PATIENCE {
        written = Reader::new(client, "samples")?.read_all::<Sample>()?.concat();
    }

    let (mut unseen, mut repeated, mut wrong) = (expected.clone(), 0, 0);
    for sample in &written {
        let request = sample.impression.as_ref().map_or("", |impression| &impression.request);
        let is_first = unseen.remove(request).is_some();
        wrong += usize::from(expected.get(request) != Some(sample));
        repeated += usize::from(expected.contains_key(request) && !is_first);
    }
    let [impressions, clicks] = [impressions.iter().flatten().count(), clicks.iter().flatten().count()];
    let (due, missing) = (expected.len(), unseen.len());
    println!("input:  {impressions} impressions and {clicks} clicks, which close the windows of {due} requests");
    println!("output: {} samples; {missing} missing, {repeated} repeated, {wrong} wrong", written.len());
    if missing + repeated + wrong > 0 {
        return Err("NOT EXACT: the committed samples differ from what the input gives".into());
    }
    println!("EXACT: each of those requests has one sample, with the right label");
    Ok(())
}

/// By request. A window is closed once both topics' partitions of that number have moved past its end.
fn samples_due(impressions: &[Vec<Impression>], clicks: &[Vec<Click>], window_ms: i64) -> HashMap<String, Sample> {
    let mut samples = HashMap::new();
    for (impressions, clicks) in impressions.iter().zip(clicks) {
        let latest_impression = impressions.iter().map(|impression| impression.time_ms).max();
        let Some(latest) = latest_impression.min(clicks.iter().map(|click| click.time_ms).max()) else { continue };
        let mut click_times = HashMap::<&str, Vec<i64>>::new();
        for click in clicks {
            click_times.entry(&click.request).or_default().push(click.time_ms);
        }
        for impression in impressions.iter().filter(|shown| shown.time_ms + window_ms < latest - OUT_OF_ORDER_MS) {
            let times = click_times.get(impression.request.as_str()).into_iter().flatten();
            let delay =
                times.map(|time| time - impression.time_ms).filter(|delay| (0..=window_ms).contains(delay)).min();
            let sample = Sample {
                impression: Some(impression.clone()),
                clicked: delay.is_some(),
                click_delay_ms: delay.unwrap_or(0),
            };
            samples.insert(impression.request.clone(), sample);
        }
    }
    samples
}
