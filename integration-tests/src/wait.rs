use std::time::{Duration, Instant};

/// How long a test waits for what must happen. It is generous because it is spent only on failure.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Asks until `condition` holds, and panics after [`PATIENCE`] with `what` was awaited.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
