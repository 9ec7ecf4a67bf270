//! Runs other programs so that they end when tilegen does, however it ends.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Command, Output, Stdio},
};

/// Like [`Command::output`]. The command joins the process group of a watchdog, which ends the whole group once its
/// pipe from this process closes. So it works after SIGKILL too, and takes no signal handler from a build script.
pub fn output(command: &mut Command) -> io::Result<Output> {
    let mut watchdog =
        Command::new("/bin/sh").args(["-c", "read _; kill 0"]).stdin(Stdio::piped()).process_group(0).spawn()?;
    let output = command.process_group(watchdog.id().cast_signed()).output();
    watchdog.kill()?;
    watchdog.wait()?;
    output
}
