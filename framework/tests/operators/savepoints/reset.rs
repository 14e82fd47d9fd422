use tidegate::log::Log;

use super::*;

#[test]
fn a_reset_asks_first_and_leaves_a_job_that_has_never_run() -> Result<()> {
    let mut rig = Rig::new()?;
    rig.output = rig.test.topic("test-late", Json);
    rig.build(shuffled_total);
    rig.test.log().create("test-2-slots", 1);
    assert_eq!(rig.count("aa")?, [1, 2]);
    assert_refused(rig.test.job().reset(|_| panic!("there is nothing to ask")), &["still has workers"]);

    let job = rig.deploy("test", total)?;
    ["by-key", "total"].into_iter().for_each(|step| job.drop_state(step));
    assert!(!job.reset(|_| false)?);
    assert_eq!(rig.count("a")?, [1]);

    let mut asked = None;
    assert!(rig.deploy("test", total)?.reset(|removal| asked.replace(removal.clone()).is_none())?);
    let (asked, log) = (asked.unwrap(), rig.test.log());
    let own = ["journal-by-key", "journal-read", "shuffle-by-key", "slots", "control"];
    assert_eq!(asked.topics, own.map(|topic| format!("test-{topic}")));
    assert!(asked.topics.iter().all(|topic| log.describe(topic).unwrap().is_none()));
    assert!(asked.dirs.len() == 1 && !asked.dirs[0].exists());
    assert!((0..3).all(|partition| log.committed("test", "in", partition).unwrap().is_none()));
    assert!(log.describe("test-2-slots")?.is_some());
    assert!(rig.test.job().reset(|removal| removal.topics.is_empty())?);
    assert_eq!(rig.take()?, [1, 2, 3]);
    Ok(())
}

fn count_files(path: &std::path::Path) -> usize {
    std::fs::read_dir(path).map_or(1, |entries| entries.map(|entry| count_files(&entry.unwrap().path())).sum())
}

#[test]
fn a_job_with_remote_snapshots_is_saved_and_then_removed_with_them() -> Result<()> {
    let mut rig = Rig::new()?;
    let (store, dir) = (rig.path("store"), rig.path("saved"));
    rig.test.redeploy(&[("checkpoints.snapshots", store.to_str().unwrap()), ("checkpoints.snapshot_after", "1")])?;
    rig.build(total);
    (1..=5).try_for_each(|round| rig.count("ab").map(|output| assert_eq!(output, [round; 2])))?;
    assert!((0..3).any(|partition| rig.test.log().bounds("test-journal-read", partition).unwrap().start > 0));
    rig.test.savepoint(&dir, tidegate::Then::Stop)?;

    std::fs::write(store.join("test/notes.txt"), "the user's own").unwrap();
    assert!(count_files(&store) > 1 && rig.deploy("test", total)?.reset(|removal| removal.snapshots.is_some())?);
    assert_eq!(count_files(&store), 1);
    rig.test.job().start_from(&dir)?;
    assert_eq!(rig.count("ab")?, [6, 6]);
    Ok(())
}
