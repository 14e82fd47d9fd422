use tidegate::log::{Bounds, Message, Messages, Outcome, PackedHeaders};
use tidegate::{ErrorKind, Timestamp};

use crate::subject::{Subject, Tail, settled, texts, values};

pub fn messages_come_back_as_written(subject: &Subject) {
    let mut random = fastrand::Rng::with_seed(7);
    let mut part = || (random.u8(..5) > 0).then(|| vec![random.u8(..); [0, 1, 40, 900][random.usize(..4)]]);
    let (mut written, mut buffer) = (Messages::default(), Vec::new());
    for offset in 0..30_000 {
        let (key, value, header) = (part(), part(), part());
        let headers = [(&b"trace"[..], header.as_deref()), (b"", None), (b"trace", Some(b"again"))];
        let headers = PackedHeaders::pack(headers.into_iter().take(offset as usize % 4), &mut buffer);
        let timestamp = Some(Timestamp::from_millis(1 + offset as i64 * 7919 % 100_000));
        written.push(Message { offset, timestamp, key: key.as_deref(), value: value.as_deref(), headers });
    }
    let mut worker = subject.sole_worker("a");
    assert_eq!(worker.write(1, &written).unwrap(), Outcome::Done(vec![0]));
    assert_eq!(worker.commit(1, 1).unwrap(), Outcome::Done(()));

    // Reads of any size, and a new reader at any reader's position, neither skip nor repeat.
    let feed = subject.feed();
    let mut tail = Tail::open(&*feed, 1, 0);
    let mut next = 0;
    while next < written.len() {
        let read = tail.take(random.usize(1..2000).min(written.len() - next));
        assert!(read.iter().eq(written.iter().skip(next).take(read.len())));
        next += read.len();
        if random.u8(..4) == 0 {
            let position = tail.reader.position();
            drop(tail);
            tail = Tail::open(&*feed, 1, position);
        }
    }
    assert!(tail.read_to(30_001).unwrap().is_empty());
}

pub fn reading_passes_markers_and_aborted_tails(subject: &Subject) {
    let mut tail = Tail::open(&*subject.feed(), 0, 0);
    assert!(tail.read_to(0).unwrap().is_empty());

    let mut worker = subject.sole_worker("a");
    worker.begin(0, &["kept", "too"]);
    assert_eq!(worker.commit(0, 1).unwrap(), Outcome::Done(()));
    assert_eq!(values(&tail.read_to(3).unwrap()), ["kept", "too"]);

    worker.begin(0, &["aborted"]);
    subject.append(0, &texts(&["behind"]));
    assert!(tail.read_to(3).unwrap().is_empty());
    settled(|| worker.session.reset()).unwrap();
    worker.begin(0, &["aborted too"]);
    worker.session.close(false);
    assert_eq!(values(&tail.read_to(subject.await_markers(0).end).unwrap()), ["behind"]);
    assert_eq!(tail.reader.position(), 8);
    assert_eq!(subject.read_all(0), ["kept", "too", "behind"]);
}

pub fn reading_outside_the_log_is_data_loss(subject: &Subject) {
    let Subject { log, name, .. } = subject;
    subject.append(0, &texts(&["0", "1", "2", "3"]));
    log.trim(name, 0, 2).unwrap();
    log.trim(name, 0, 1).unwrap();
    assert_eq!(subject.bounds(0), Bounds { start: 2, stable_end: 4, end: 4 });
    assert_eq!(log.trim(name, 0, 5).unwrap_err().kind(), ErrorKind::DataLoss);

    let feed = subject.feed();
    for offset in [1, 5] {
        let error = Tail::open(&*feed, 0, offset).read_to(4).unwrap_err();
        assert!(error.kind() == ErrorKind::DataLoss && error.cause().contains(&format!("offset {offset}")), "{error}");
    }
    assert_eq!(values(&Tail::open(&*feed, 0, 2).read_to(4).unwrap()), ["2", "3"]);
    log.trim(name, 0, 4).unwrap();
    assert!(Tail::open(&*feed, 0, 4).read_to(4).unwrap().is_empty());
}

pub fn a_stalled_reader_holds_no_other_back(subject: &Subject) {
    let (mut worker, text) = (subject.sole_worker("a"), "x".repeat(1000));
    for partition in [0, 1] {
        worker.begin(partition, &[text.as_str(); 5000]);
        assert_eq!(worker.commit(0, 1).unwrap(), Outcome::Done(()));
    }
    let feed = subject.log.feed(subject.name, 2, 1 << 20).unwrap();
    let (mut stalled, mut other) = (Tail::open(&*feed, 0, 0), Tail::open(&*feed, 1, 0));
    stalled.take(1);
    assert!(!stalled.reader.is_caught_up());
    assert_eq!(other.read_to(5001).unwrap().len(), 5000);

    let mut some = Messages::default();
    stalled.reader.read(&mut some, usize::MAX, 3000).unwrap();
    assert!(some.len() <= 2);
    assert_eq!(stalled.read_to(5001).unwrap().len() + some.len(), 4999);
}
