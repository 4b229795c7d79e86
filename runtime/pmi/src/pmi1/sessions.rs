//! What lets a rank start alone: a barrier that it does not wait for, and the requests of [`crate::SessionRequest`].

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;

use super::Connection;
use crate::Result;
use crate::wire::Message;

const PAUSE: Duration = Duration::from_micros(200);

impl Connection {
    pub fn host_memory(&mut self, round: u32, may_create: bool) -> Result<Option<[OwnedFd; 2]>> {
        if !self.is_to_weft || !may_create && !self.has_host_memory {
            return Ok(None);
        }
        self.call(&format!("cmd=get_host_memory round={round} create={may_create}"), "host_memory")?;
        Ok(std::mem::take(&mut self.descriptors).try_into().ok())
    }

    /// Returns whether the last line was the end of the barrier, which may come before any other answer.
    pub(super) fn note_barrier_out(&mut self) -> Result<bool> {
        let answer = Message::parse(&self.answer)?;
        if !self.is_in_barrier || answer.command != "barrier_out" {
            return Ok(false);
        } else if !answer.succeeded() {
            return Err(self.refusal("cmd=barrier_in"));
        }
        self.is_in_barrier = false;
        self.has_host_memory = answer.field("host_memory").is_some();
        Ok(true)
    }

    pub(super) fn receive_barrier_out(&mut self) -> Result<()> {
        self.receive()?;
        if self.note_barrier_out()? { Ok(()) } else { Err(self.refusal("cmd=barrier_in")) }
    }

    pub(super) fn has_news(&self) -> bool {
        let mut watched = [PollFd::new(&self.socket, PollFlags::IN)];
        !self.unread.is_empty() || poll(&mut watched, Some(&Timespec::default())) == Ok(1)
    }

    /// Waits until the launcher has read what was sent. Slurm would take a request that it reads together with the
    /// barrier's for a part of that.
    pub(super) fn let_launcher_read(&self) {
        let mut unread: libc::c_int = 0;
        // SAFETY: this request writes one integer.
        let mut is_behind = || unsafe { libc::ioctl(self.socket.as_raw_fd(), libc::TIOCOUTQ, &mut unread) } == 0 && unread > 0;
        while is_behind() && !self.has_news() {
            std::thread::sleep(PAUSE);
        }
    }

    /// Finalizes a rank that is still in a barrier. Hydra ends the job if the barrier is completed after that rank has
    /// finalized, but the others may never enter it. So a shell stays behind with the socket, to finalize when they
    /// have, or else to end with the launcher.
    pub(super) fn finalize_after_barrier(&mut self) -> Result<()> {
        if leave_shell_behind(self.socket).is_ok() {
            return Ok(());
        }
        self.receive_barrier_out()?;
        self.call("cmd=finalize", "finalize_ack").map(drop)
    }
}

fn leave_shell_behind(socket: BorrowedFd) -> io::Result<()> {
    ioctl_fionbio(socket, false)?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "read -r line && echo cmd=finalize >&0 && read -r line", "weft-finalize"]);
    shell.env_clear().current_dir("/");
    shell.stdin(socket.try_clone_to_owned()?).stdout(Stdio::null()).stderr(Stdio::null());
    // A rank inherits further copies of its output pipes from Hydra, which waits until all are closed.
    let open =
        fs::read_dir("/proc/self/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let others = Vec::from_iter(open.filter(|number: &RawFd| *number > libc::STDERR_FILENO));
    // SAFETY: the new process makes only this system call, which is harmless for a number that is not open.
    unsafe {
        shell.pre_exec(move || {
            others.iter().for_each(|number| _ = libc::fcntl(*number, libc::F_SETFD, libc::FD_CLOEXEC));
            Ok(())
        })
    };
    shell.spawn().map(drop)
}
