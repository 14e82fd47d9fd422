//! Shows the job's progress.

use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use tidegate_samples::join::Sample;

use crate::Result;
use crate::topics::{Next, Reader};

const EVERY: Duration = Duration::from_secs(2);

pub fn run(client: &ClientConfig) -> Result<()> {
    let reader = Reader::new(client, "samples")?;
    let (mut samples, mut clicked, mut example) = (0_u64, 0_u64, None);
    loop {
        let since = Instant::now();
        while since.elapsed() < EVERY {
            if let Next::Record { record: sample @ Sample { .. }, .. } = reader.next()? {
                samples += 1;
                clicked += u64::from(sample.clicked);
                example = Some(sample).filter(|sample| sample.clicked).or(example);
            }
        }
        let latest = match example.take() {
            Some(Sample { impression: Some(shown), click_delay_ms, .. }) => {
                format!("  e.g. {} clicked item {} after {click_delay_ms} ms", shown.user, shown.item)
            }
            _ => String::new(),
        };
        println!("{samples:>8} samples committed, {clicked:>6} clicked{latest}");
    }
}
