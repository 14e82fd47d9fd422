use std::fs;
use std::time::Duration;

use super::{Site, grow};
use crate::runtime::Standby;
use crate::testing::inline_worker::{InlineWorker, pause_on};
use crate::{Error, ErrorKind, Result};

/// With the store gone and the journal trimmed, only the replica has the state.
fn lose_all_but_the_replica(site: &Site, owner: InlineWorker) {
    drop(owner);
    site.lose("a");
    fs::remove_dir_all(site.store().join("job")).unwrap();
    assert!(site.journal().0 > 0);
}

#[test]
fn a_standby_takes_over_from_its_replica() -> Result<()> {
    let site = Site::new(&[]);
    let (mut owner, deployment) = (site.start("a"), site.deploy("b", None, |_| {}));
    let mut standby = Standby::new(deployment.clone());
    // It falls behind the journal's start once, and the last checkpoint is news to it.
    for round in 0..12 {
        if !(3..8).contains(&round) {
            standby.round(Duration::MAX, &mut pause_on(&site.clock))?;
        }
        grow(&site, &mut owner, round..round + 1)?;
    }
    lose_all_but_the_replica(&site, owner);
    let mut worker = InlineWorker::start(deployment)?;
    site.assert_exact(&mut worker);
    // It leaves its own tasks alone.
    standby.round(Duration::MAX, &mut |_| Err(Error::new(ErrorKind::Internal, "it has read a journal")))?;
    site.assert_exact(&mut worker);
    Ok(())
}

#[test]
fn a_worker_warms_up_before_it_joins() -> Result<()> {
    let site = Site::new(&[("worker.warm_up", "1m")]);
    let (mut owner, deployment) = (site.start("a"), site.deploy("b", None, |_| {}));
    grow(&site, &mut owner, 0..5)?;
    Standby::new(deployment.clone()).warm_up(&mut pause_on(&site.clock))?;
    lose_all_but_the_replica(&site, owner);
    site.assert_exact(&mut InlineWorker::start(deployment)?);
    Ok(())
}

#[test]
fn a_replay_that_is_cut_short_goes_on_in_the_restore() -> Result<()> {
    let site = Site::new(&[("checkpoints.snapshot_after", "1GB")]);
    site.feed(&mut site.start("a"), 0..3_000)?;
    site.lose("a");
    let (deployment, deadline) = (site.deploy("b", None, |_| {}), site.clock.uptime() + Duration::from_secs(1));
    let mut pauses = 0;
    Standby::new(deployment.clone()).round(deadline, &mut |_| {
        pauses += 1;
        site.wait(Duration::from_secs(1));
        Ok(())
    })?;
    assert_eq!(pauses, 1);
    site.assert_exact(&mut InlineWorker::start(deployment)?);
    Ok(())
}
