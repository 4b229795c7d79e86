//! The one wait that every transport, the launcher and other threads can end.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};

/// What will end the wait for a transport.
pub enum Wake<'a> {
    /// The transport has work already.
    Now,
    /// This descriptor becomes readable when it has work.
    OnReadable(BorrowedFd<'a>),
    /// Nothing will signal its work, so look again soon.
    Soon,
    /// Only a call from this process can give it work.
    Never,
}

/// The longest sleep. Senders look for a sleeper without a fence, so in theory one can miss it, and this bounds the
/// cost.
const LONGEST: Duration = Duration::from_millis(100);

/// One wait on several descriptors. It borrows nothing, so that other threads can use the transports while this one
/// sleeps.
pub struct Sleep {
    watched: Vec<libc::pollfd>,
    has_lifeline: bool,
    limit: Duration,
}

impl Sleep {
    /// How long a sleep lasts when some work cannot be signalled.
    pub const SOON: Duration = Duration::from_micros(200);

    /// Prepares a sleep that also ends when `lifeline`, the launcher's descriptor, hangs up.
    pub fn new(lifeline: Option<BorrowedFd>) -> Sleep {
        let mut sleep = Sleep { watched: Vec::new(), has_lifeline: lifeline.is_some(), limit: LONGEST };
        // A hang-up is reported without being asked for, and the launcher's replies must not end the wait.
        sleep.watched.extend(lifeline.map(|fd| libc::pollfd { fd: fd.as_raw_fd(), events: 0, revents: 0 }));
        sleep
    }

    /// Adds one more cause that ends the sleep.
    pub fn until(&mut self, wake: Wake) {
        match wake {
            Wake::Now => self.limit = Duration::ZERO,
            Wake::Soon => self.limit_to(Sleep::SOON),
            Wake::OnReadable(fd) => {
                self.watched.push(libc::pollfd { fd: fd.as_raw_fd(), events: libc::POLLIN, revents: 0 });
            }
            Wake::Never => {}
        }
    }

    /// Ends the sleep after `time` at the latest.
    pub fn limit_to(&mut self, time: Duration) {
        self.limit = self.limit.min(time);
    }

    /// Sleeps, and returns whether the launcher is still there.
    pub fn wait(mut self) -> bool {
        let limit = libc::timespec { tv_sec: 0, tv_nsec: self.limit.subsec_nanos().into() };
        // SAFETY: the array and the limit are live. A descriptor closed meanwhile only ends the wait early.
        unsafe { libc::ppoll(self.watched.as_mut_ptr(), self.watched.len() as _, &limit, std::ptr::null()) };
        !self.has_lifeline || self.watched[0].revents & libc::POLLHUP == 0
    }
}

/// An event by which one thread ends another's sleep. Its descriptor is readable from a ring until
/// [`Alarm::silence`].
pub struct Alarm(OwnedFd);

impl Alarm {
    pub fn new() -> std::io::Result<Alarm> {
        Ok(Alarm(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn wake(&self) -> Wake<'_> {
        Wake::OnReadable(self.0.as_fd())
    }

    pub fn ring(&self) {
        // It can only fail by having been rung too often.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub fn silence(&self) {
        // It fails only if it is silent already.
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
