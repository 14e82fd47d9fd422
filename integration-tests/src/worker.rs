use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use rustix::process::Signal;

use crate::process::{Process, Scratch};
use crate::{Broker, eventually};

/// One container of a job: a program, its settings and its disk. It can be started again and again.
///
/// Its log is printed if the test fails.
pub struct Worker {
    command: Command,
    process: Option<Process>,
    earlier_logs: String,
    dir: Scratch,
}

/// How a worker ended.
#[derive(Debug)]
pub struct Exit {
    /// Its exit status.
    pub status: ExitStatus,
    /// What it wrote since it was last started.
    pub log: String,
}

impl Worker {
    /// A worker of `job` that is not started yet, with a disk of its own and a short session timeout.
    pub fn new(program: impl AsRef<OsStr>, broker: &Broker, job: &str) -> Self {
        let (command, dir) = (Command::new(program), Scratch::default());
        let mut worker = Self { command, process: None, earlier_logs: String::new(), dir };
        worker.set("job.name", job).set("kafka.brokers", broker.address()).set("worker.session_timeout", "3s");
        worker.set("state.dir", worker.state_dir());
        worker
    }

    /// Gives a setting, such as `worker.id`, to later starts.
    pub fn set(&mut self, key: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.command.env(variable(key), value);
        self
    }

    /// Takes a setting back.
    pub fn unset(&mut self, key: &str) -> &mut Self {
        self.command.env_remove(variable(key));
        self
    }

    /// The command, for arguments and other variables.
    pub fn command(&mut self) -> &mut Command {
        &mut self.command
    }

    /// Its local disk.
    pub fn state_dir(&self) -> PathBuf {
        self.dir.path().join("state")
    }

    /// Starts it, after killing it if it is running.
    pub fn start(&mut self) -> &mut Self {
        self.forget_process();
        self.process = Some(Process::spawn(&mut self.command, self.dir.path().join("worker.log")));
        self
    }

    /// Ends it with SIGKILL. It must be running.
    #[track_caller]
    pub fn kill(&mut self) -> &mut Self {
        self.assert_running();
        self.forget_process();
        self
    }

    /// Loses its disk.
    pub fn wipe(&mut self) -> &mut Self {
        if self.state_dir().exists() {
            std::fs::remove_dir_all(self.state_dir()).expect("remove the state directory");
        }
        self
    }

    /// Sends SIGTERM, and checks that it exits with success.
    #[track_caller]
    pub fn terminate(&mut self) -> &mut Self {
        let status = self.ask_to_stop().wait().status;
        assert!(status.success(), "SIGTERM ended the worker with {status}");
        self
    }

    /// Sends SIGTERM.
    #[track_caller]
    pub fn ask_to_stop(&mut self) -> &mut Self {
        self.process().signal(Signal::TERM);
        self
    }

    /// Stops it with SIGSTOP.
    #[track_caller]
    pub fn freeze(&mut self) {
        self.process().signal(Signal::STOP);
    }

    /// Lets it go on with SIGCONT.
    #[track_caller]
    pub fn thaw(&mut self) {
        self.process().signal(Signal::CONT);
    }

    /// Waits until it ends by itself.
    #[track_caller]
    pub fn wait(&mut self) -> Exit {
        eventually("the worker exits", || self.has_exited());
        Exit { status: self.process().exit_status().expect("it has exited"), log: self.log() }
    }

    /// Waits until it has written `text`.
    #[track_caller]
    pub fn await_log(&mut self, text: &str) {
        eventually(&format!("the worker writes {text:?}"), || {
            let found = self.log().contains(text);
            if !found {
                self.assert_running();
            }
            found
        });
    }

    /// The id of its process.
    #[track_caller]
    pub fn pid(&mut self) -> u32 {
        self.process().id()
    }

    /// Panics if it has ended.
    #[track_caller]
    pub fn assert_running(&mut self) {
        self.process().assert_running();
    }

    /// What it has written since it was last started.
    pub fn log(&self) -> String {
        self.process.as_ref().map(Process::log).unwrap_or_default()
    }

    /// What it has written in all its runs.
    pub fn whole_log(&self) -> String {
        self.earlier_logs.clone() + &self.log()
    }

    /// Whether its process has ended.
    #[track_caller]
    pub fn has_exited(&mut self) -> bool {
        self.process().exit_status().is_some()
    }

    #[track_caller]
    fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the worker has been started")
    }

    fn forget_process(&mut self) {
        if let Some(process) = self.process.take() {
            self.earlier_logs += &(process.log() + "-- ended --\n");
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("-- the worker in {} --\n{}", self.dir.path().display(), self.whole_log());
        }
    }
}

fn variable(key: &str) -> String {
    format!("TIDEGATE_{}", key.replace('.', "__").to_uppercase())
}
