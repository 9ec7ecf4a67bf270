//! Starting, signalling and waiting for other processes.

use std::{
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

/// Starts a command in a process group of its own, as a shell starts a job.
pub fn start(command: &mut Command) -> Child {
    command.process_group(0).stderr(Stdio::null()).spawn().unwrap()
}

/// Signals a job's processes, as a terminal does, and waits for the first.
pub fn signal(mut job: Child, name: &str) {
    Command::new("bash").args(["-c", &format!("kill -{name} -- -{}", job.id())]).output().unwrap();
    job.wait().unwrap();
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(50);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        sleep(Duration::from_millis(10));
    }
}
