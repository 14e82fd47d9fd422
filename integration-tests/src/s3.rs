use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;

use crate::broker::free_port;
use crate::process::{Process, Scratch};
use crate::{Worker, eventually};

/// How many ports in a row `scripts/s3` takes.
const PORTS: u16 = 8;

/// An S3 server on free loopback ports, run by `scripts/s3`.
pub struct S3 {
    port: u16,
    _process: Process,
    _dir: Scratch,
}

impl S3 {
    /// Starts one, and waits until it has its bucket.
    pub fn start() -> Self {
        let are_free =
            |first: &u16| (*first..first + PORTS).all(|it| TcpListener::bind((Ipv4Addr::LOCALHOST, it)).is_ok());
        let port = std::iter::repeat_with(free_port).take(100).find(are_free).expect("free ports");
        let (dir, mut command) =
            (Scratch::default(), Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/s3")));
        command.args(["--port", &port.to_string(), "--dir"]).arg(dir.path());
        let mut process = Process::spawn(&mut command, dir.path().join("s3.log"));
        eventually("the S3 server is ready", || {
            process.assert_running();
            process.log().contains("the S3 server is ready")
        });
        Self { port, _process: process, _dir: dir }
    }

    /// Has a worker keep its snapshots here.
    pub fn serve(&self, worker: &mut Worker) {
        worker
            .set("checkpoints.snapshots", "s3://snapshots/nested/prefix")
            .set("s3.endpoint", format!("http://127.0.0.1:{}", self.port))
            .set("s3.access_key_id", "tidegate")
            .set("s3.secret_access_key", "tidegate-secret");
    }
}
