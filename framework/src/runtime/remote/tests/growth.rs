use std::time::Duration;

use super::{Site, size_of};
use crate::Result;
use crate::settings::Settings;
use crate::testing::inline_worker::InlineWorker;

const KEYS: u32 = 1_000;
const STEP: Duration = Duration::from_secs(10);

/// The peak size of the journal, the disk and the object store in each quarter of an hour, with ten updates a second.
fn peaks(adjust: fn(&mut Settings)) -> Result<Vec<[u64; 3]>> {
    let site = Site::new(&[("checkpoints.snapshot_after", "500kB"), ("checkpoints.sweep_after", "2MB")]);
    let (mut worker, mut peaks) = (InlineWorker::start(site.deploy("a", None, adjust))?, vec![[0; 3]; 4]);
    for step in 0..360 {
        let first = step * 100 % KEYS;
        site.feed(&mut worker, first..first + 100)?;
        site.wait(STEP);
        let sizes = [site.journal().1, size_of(&site.disk("a")), size_of(&site.store())];
        peaks[step as usize / 90].iter_mut().zip(sizes).for_each(|(peak, size)| *peak = size.max(*peak));
    }
    drop(worker);
    site.lose("a");
    site.assert_exact(&mut InlineWorker::start(site.deploy("b", None, adjust))?);
    Ok(peaks)
}

#[test]
fn journal_disk_and_object_store_level_off() -> Result<()> {
    for (name, peaks) in [("sweeps", peaks(|it| it.checkpoints.snapshots = None)?), ("snapshots", peaks(|_| {})?)] {
        println!("with {name}, the peak [journal, disk, store] by quarter: {peaks:?}");
        // The hour writes 36 times the state's size. Compactions run in the background, so the peaks vary.
        assert!(peaks.as_flattened().iter().all(|peak| *peak < 12 * 1_000 * u64::from(KEYS)), "{peaks:?}");
        assert!((0..3).all(|place| peaks[3][place] <= peaks[0][place].max(peaks[1][place]) * 3 / 2), "{peaks:?}");
    }
    Ok(())
}
