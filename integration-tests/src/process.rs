//! Processes and directories that cannot outlive the tests.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// Runs a command if this process ends first. A static is never dropped, and nothing is on a kill or Ctrl-C.
struct Watchdog(Child);

impl Watchdog {
    fn new(script: &str, argument: impl AsRef<OsStr>) -> Self {
        let mut shell = Command::new("sh");
        // `read` returns when our end of the pipe closes. A group of its own keeps Ctrl-C away.
        shell.args(["-c", &format!("read -r _; {script}"), "watchdog"]).arg(argument).process_group(0);
        Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("run sh"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).expect("end a watchdog");
    }
}

/// A temporary directory.
pub struct Scratch {
    dir: TempDir,
    _watchdog: Watchdog,
}

impl Default for Scratch {
    fn default() -> Self {
        let dir = TempDir::with_prefix("tidegate-test-").expect("make a temporary directory");
        // The pause lets the processes that write there die first.
        Self { _watchdog: Watchdog::new(r#"sleep 1; rm -rf "$1""#, dir.path()), dir }
    }
}

impl Scratch {
    /// Where it is.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}

/// A child whose output goes to a file. Dropping it kills it.
pub(crate) struct Process {
    child: Child,
    log: PathBuf,
    /// Gone once the child is reaped, since its id may then be reused.
    watchdog: Option<Watchdog>,
}

impl Process {
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).expect("create a log");
        command.stdin(Stdio::null()).stdout(file.try_clone().expect("share the log")).stderr(file);
        let child = command.spawn().unwrap_or_else(|error| panic!("could not run {command:?}: {error}"));
        Self { watchdog: Some(Watchdog::new(r#"kill -9 "$1""#, child.id().to_string())), child, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("ask after a child").inspect(|_| self.watchdog = None)
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.exit_status() {
            panic!("the process ended with {status}:\n{}", self.log());
        }
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        self.assert_running();
        kill_process(Pid::from_child(&self.child), signal).expect("signal a child");
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).expect("read a log")).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.watchdog = None;
        self.child.kill().and_then(|()| self.child.wait()).expect("end a child");
    }
}
