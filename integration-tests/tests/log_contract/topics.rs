use tidegate::log::{Bounds, Message, Messages, Outcome, Retention};
use tidegate::{ErrorKind, Timestamp};

use crate::subject::{SLOTS, Subject, settled};

pub fn topics_are_created_once_and_told_apart(Subject { log, name, .. }: &Subject) {
    let topic = format!("{name}-control");
    assert_eq!(log.describe(&topic).unwrap(), None);
    let first = settled(|| log.ensure(&topic, 2, Retention::LatestPerKey)).unwrap();
    assert_eq!((first.partitions, first.max_message_bytes), (2, 1 << 20));
    assert_eq!(log.ensure(&topic, 5, Retention::LatestPerKey).unwrap(), first);
    assert_eq!(log.describe(&topic).unwrap().as_ref(), Some(&first));
    assert_ne!(log.describe(name).unwrap().unwrap().id, first.id);
    assert_eq!(settled(|| log.bounds(&topic, 1)).unwrap(), Bounds { start: 0, stable_end: 0, end: 0 });

    assert_eq!(log.ensure(&topic, 2, Retention::UntilTrimmed).unwrap_err().kind(), ErrorKind::Topic);
    assert_eq!(log.ensure(name, 2, Retention::LatestPerKey).unwrap_err().kind(), ErrorKind::Topic);
}

pub fn what_is_missing_is_named(subject: &Subject) {
    let Subject { log, name, .. } = subject;
    let no_partition = log.bounds(name, SLOTS).unwrap_err();
    let id = log.describe(name).unwrap().unwrap().id;
    subject.delete(name);
    assert_eq!(log.describe(name).unwrap(), None);
    for error in [no_partition, log.bounds(name, 0).unwrap_err(), log.append(name, 0, Message::default()).unwrap_err()]
    {
        assert!(error.kind() == ErrorKind::Topic && error.cause().contains(name), "{error}");
    }
    assert_ne!(settled(|| log.ensure(name, 1, Retention::UntilTrimmed)).unwrap().id, id);
}

pub fn offsets_are_found_by_time(Subject { log, name, .. }: &Subject) {
    for (offset, millis) in [(0, 1000), (1, 3000), (2, 2000)] {
        let message = Message { timestamp: Some(Timestamp::from_millis(millis)), ..Message::default() };
        assert_eq!(log.append(name, 0, message).unwrap(), offset);
    }
    for (millis, offset) in [(i64::MIN, 0), (-1, 0), (1000, 0), (1001, 1), (3000, 1), (3001, 3), (i64::MAX, 3)] {
        assert_eq!(log.offset_at(name, 0, Timestamp::from_millis(millis)).unwrap(), offset, "at {millis}");
    }
}

pub fn the_size_limit_is_the_stated_one(subject: &Subject) {
    let limit = subject.log.describe(subject.name).unwrap().unwrap().max_message_bytes;
    let of_size = |size| {
        let mut messages = Messages::default();
        (0..3).for_each(|_| messages.push(Message { value: Some(&vec![b'x'; size]), ..Message::default() }));
        messages
    };
    let mut worker = subject.sole_worker("a");
    assert_eq!(worker.write(0, &of_size(limit)).unwrap(), Outcome::Done(vec![0]));
    assert_eq!(worker.commit(0, 1).unwrap(), Outcome::Done(()));
    assert!(subject.read_all(0).iter().map(String::len).eq([limit; 3]));

    let error = worker.write(0, &of_size(2 * limit)).unwrap_err();
    assert!(error.kind() == ErrorKind::Refused && error.cause().contains(subject.name), "{error}");
}
