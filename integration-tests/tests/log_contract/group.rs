use tidegate::ErrorKind;
use tidegate::log::{Assignment, Outcome};
use tidegate_integration_tests::eventually;

use crate::subject::{SLOTS, Subject, Worker, settled, texts};

fn rebalance_until(workers: &mut [&mut Worker], done: impl Fn(&[&mut Worker]) -> bool) {
    eventually("the group settles", || {
        for worker in workers.iter_mut() {
            while let Some(change) = worker.poll() {
                assert_ne!(change, Assignment::Lost);
                worker.session.release().unwrap();
            }
        }
        done(workers)
    });
}

pub fn slots_move_only_once_released(subject: &Subject) {
    let (mut a, mut b) = (subject.sole_worker("a"), subject.join("b"));
    let Assignment::Revoked(revoked) = a.next_change() else { panic!("expected a revocation") };
    assert_eq!(revoked.len(), 2);
    a.begin(revoked[0], &["last words"]);
    assert_eq!(a.commit(revoked[0], 7).unwrap(), Outcome::Done(()));
    assert_eq!((a.poll(), b.poll()), (None, None));

    a.session.release().unwrap();
    rebalance_until(&mut [&mut a, &mut b], |workers| workers[1].slots.len() == 2);
    assert!(b.slots.iter().eq(&revoked));
    assert_eq!(subject.committed(revoked[0]).unwrap().offset, 7);

    b.session.close(true);
    assert_eq!(a.next_change(), Assignment::Gained(revoked));
    a.begin(0, &["still in its tenure"]);
    assert_eq!(a.commit(0, 8).unwrap(), Outcome::Done(()));
}

pub fn a_member_with_no_slots_cannot_commit(subject: &Subject) {
    let mut worker = subject.join("a");
    worker.begin(0, &["too soon"]);
    assert_eq!(worker.commit(0, 1).unwrap(), Outcome::Aborted { timed_out: false });
    assert_eq!(subject.committed(0), None);

    worker.next_change();
    worker.begin(0, &["now"]);
    assert_eq!(worker.commit(0, 1).unwrap(), Outcome::Done(()));
    assert_eq!(subject.read_all(0), ["now"]);
}

pub fn a_taken_identity_stops_its_first_owner(subject: &Subject) {
    let mut first = subject.sole_worker("a");
    let mut second = subject.sole_worker("a");
    assert_eq!(first.write(0, &texts(&["usurped"])).unwrap(), Outcome::Unknown);
    let error = settled(|| first.session.reset()).unwrap_err();
    assert!(error.kind() == ErrorKind::Refused && error.cause().contains("another process"), "{error}");
    assert_eq!(first.session.poll().unwrap_err().kind(), ErrorKind::Refused);
    first.session.close(true);

    second.begin(0, &["undisturbed"]);
    assert_eq!(second.commit(0, 1).unwrap(), Outcome::Done(()));
    assert_eq!(subject.read_all(0), ["undisturbed"]);
}

pub fn a_silent_member_loses_its_slots(subject: &Subject) {
    let (mut a, mut b) = (subject.sole_worker("a"), subject.join("b"));
    rebalance_until(&mut [&mut a, &mut b], |workers| workers[1].slots.len() == 2);
    b.session.close(false);
    assert_eq!(a.poll(), None);

    subject.let_session_time_out("b");
    rebalance_until(&mut [&mut a], |workers| workers[0].slots.len() == SLOTS as usize);
}

pub fn a_group_and_a_topic_are_removed(subject: &Subject) {
    let Subject { log, name, .. } = subject;
    assert_eq!(settled(|| log.members(name)).unwrap(), 0);
    settled(|| log.remove_group(name)).unwrap();
    let mut worker = subject.sole_worker("a");
    worker.begin(0, &["one"]);
    assert_eq!(worker.commit(0, 1).unwrap(), Outcome::Done(()));
    assert!(subject.committed(0).is_some());
    assert_eq!(log.members(name).unwrap(), 1);
    assert_eq!(log.remove_group(name).unwrap_err().kind(), ErrorKind::Refused);

    worker.session.close(true);
    eventually("the member has left", || log.members(name).unwrap() == 0);
    log.remove_group(name).unwrap();
    assert_eq!(subject.committed(0), None);
    for _ in 0..2 {
        log.remove_topic(name).unwrap();
        eventually("the topic is gone", || log.describe(name).unwrap().is_none());
    }
}
