use tidegate::log::{Bounds, Commit, Outcome, Position, Write};

use crate::subject::{Subject, settled, texts};

pub fn output_and_offsets_commit_together(subject: &Subject) {
    let topic = subject.name;
    let mut worker = subject.sole_worker("a");
    let (two, one) = (texts(&["a", "b"]), texts(&["c"]));
    let write = |partition, messages| Write { topic, partition, messages, packed: false };
    let writes = [write(0, &two), write(1, &one), write(0, &one)];
    assert_eq!(worker.session.write(&writes).unwrap(), Outcome::Done(vec![0, 0, 2]));
    assert_eq!(subject.bounds(0), Bounds { start: 0, stable_end: 0, end: 3 });
    assert_eq!(subject.committed(0), None);

    let commit = |partition, offset, note| Commit { topic, partition, offset, note };
    assert_eq!(worker.session.commit(&[commit(0, 0, "v1 first"), commit(3, 99, "")]).unwrap(), Outcome::Done(()));
    assert_eq!(subject.committed(0), Some(Position { offset: 0, note: "v1 first".into() }));
    assert_eq!(subject.committed(3), Some(Position { offset: 99, note: String::new() }));
    assert_eq!(
        (subject.read_all(0), subject.read_all(1)),
        (vec!["a".into(), "b".into(), "c".into()], vec!["c".into()])
    );

    assert_eq!(worker.session.write(&[]).unwrap(), Outcome::Done(vec![]));
    assert_eq!(worker.commit(3, 100).unwrap(), Outcome::Done(()));
    assert_eq!(subject.committed(3).unwrap().offset, 100);
    assert_eq!(worker.write(0, &one).unwrap(), Outcome::Done(vec![4]));
}

pub fn a_fenced_writer_commits_nothing(subject: &Subject) {
    let Subject { log, name, .. } = subject;
    let mut worker = subject.sole_worker("a");
    subject.append(0, &texts(&["stable"]));
    worker.begin(0, &["y", "x", "y", "z"]);
    assert_eq!(settled(|| log.unstable_keys(name, 0, 4)).unwrap(), [b"x", b"y"]);

    settled(|| log.fence(&subject.writer("a"))).unwrap();
    let end = subject.await_markers(0).end;
    assert!(log.unstable_keys(name, 0, end).unwrap().is_empty());
    assert_eq!(worker.commit(0, 1).unwrap(), Outcome::Unknown);
    assert_eq!(worker.write(0, &texts(&["in doubt"])).unwrap(), Outcome::Unknown);

    settled(|| worker.session.reset()).unwrap();
    assert_eq!(subject.committed(0), None);
    worker.begin(0, &["again"]);
    assert_eq!(worker.commit(0, 2).unwrap(), Outcome::Done(()));
    assert_eq!(subject.read_all(0), ["stable", "again"]);
}

pub fn a_restart_ends_the_open_transaction_and_keeps_the_slots(subject: &Subject) {
    let mut crashed = subject.sole_worker("a");
    crashed.begin(0, &["lost"]);
    drop(crashed);

    let mut restarted = subject.sole_worker("a");
    restarted.begin(0, &["kept"]);
    assert_eq!(restarted.commit(0, 1).unwrap(), Outcome::Done(()));
    assert_eq!(subject.read_all(0), ["kept"]);
}
