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
    assert!(asked.topics.iter().all(|topic| log.describe(topic).unwrap().is_none()) && !asked.dir.unwrap().exists());
    assert!((0..3).all(|partition| log.committed("test", "in", partition).unwrap().is_none()));
    assert!(log.describe("test-2-slots")?.is_some());
    assert!(rig.test.job().reset(|removal| removal.topics.is_empty())?);
    assert_eq!(rig.take()?, [1, 2, 3]);
    Ok(())
}
