use super::job::{EXPORT, MANIFEST, NAME, OUTPUT, Run, SAVEPOINT, record};
use super::{Stored, golden_dir};
use crate::{Result, Savepoint};

/// Those of every version, and this build's own.
fn all() -> Result<Vec<Stored>> {
    Ok([Stored::golden(), vec![record()?]].concat())
}

#[test]
#[ignore = "it adds the files of a new version"]
fn write_new_files() -> Result<()> {
    let dir = (1..).map(|version| golden_dir().join(format!("v{version}"))).find(|dir| !dir.exists()).unwrap();
    record().map(|stored| stored.write(&dir))
}

#[test]
fn journals_pointers_shuffles_and_manifests_open() -> Result<()> {
    for stored in all()? {
        assert_eq!(Run::on(&stored.without(NAME), NAME)?.finish()?, OUTPUT);
    }
    Ok(())
}

#[test]
fn local_and_remote_snapshots_open() -> Result<()> {
    for mut stored in all()? {
        // Only a snapshot gets a task past this.
        let journals = stored.topics.iter_mut().filter(|(name, _)| name.contains("journal"));
        journals.flat_map(|(_, topic)| &mut topic.partitions).for_each(|partition| partition.messages[0].value = None);
        assert_eq!(Run::on(&stored, NAME)?.finish()?, OUTPUT);
        let diskless = stored.without(NAME);
        assert_eq!(Run::on(&diskless, NAME)?.with_remote_snapshots()?.finish()?, OUTPUT);
        assert!(Run::on(&diskless, NAME)?.finish().is_err());
    }
    Ok(())
}

#[test]
fn savepoints_open() -> Result<()> {
    for stored in all()? {
        let mut run = Run::on(&stored, "heir")?;
        run.test.job().start_from(run.dir.join(SAVEPOINT))?;
        assert_eq!(run.finish()?, OUTPUT);
    }
    Ok(())
}

#[test]
fn exports_and_manifest_files_open() -> Result<()> {
    for stored in all()? {
        let run = Run::on(&stored, "heir")?;
        run.test.job().check_against(run.dir.join(MANIFEST))?;
        run.test.job().seed(run.dir.join(EXPORT))?;
        let (mut seeded, mut saved) = (Vec::new(), Vec::new());
        run.test.job().export_state(&mut seeded)?;
        Savepoint::open(run.dir.join(SAVEPOINT))?.export(&mut saved)?;
        // A seed gives each task the greatest of the counters.
        let [seeded, saved] = [seeded, saved].map(|lines| {
            let lines = String::from_utf8(lines).unwrap();
            lines.lines().filter(|line| !line.contains("\"numbers\"")).map(String::from).collect::<Vec<_>>()
        });
        assert_eq!(seeded, saved);
        assert!(saved.iter().any(|line| line.contains(r#""state":"last","key":"d","value":7,"version":2,"expires":"#)));
    }
    Ok(())
}
