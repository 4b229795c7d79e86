//! Posts sends to an emulated device for the threads of a restarted rank.
//!
//! Such a device's doorbell is a `write`, which the kernel takes only from a thread that shares the opener's very
//! record of credentials. CRIU gives each thread a record of its own, but a thread started since shares its parent's.

use std::ffi::c_int;
use std::io;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

use weft_job::background;

type Task = Box<dyn FnOnce() + Send>;

/// The thread that posts the sends. It ends when this is dropped.
pub struct PostThread(Option<(Sender<Task>, JoinHandle<()>)>);

impl PostThread {
    /// Starts the thread. Call it on the thread that opened the device.
    pub fn start() -> io::Result<PostThread> {
        let (tasks, due) = channel::<Task>();
        let thread = background::spawn("weft-verbs-post", move || due.into_iter().for_each(|task| task()))?;
        Ok(PostThread(Some((tasks, thread))))
    }

    /// Has the thread make `call`, and waits for its status.
    #[cold]
    pub fn call(&self, call: impl FnOnce() -> c_int + Send + 'static) -> c_int {
        let (answer, status) = channel();
        if let Some((tasks, _)) = &self.0 {
            let _ = tasks.send(Box::new(move || _ = answer.send(call())));
        }
        status.recv().unwrap_or(libc::EPIPE)
    }
}

impl Drop for PostThread {
    fn drop(&mut self) {
        if let Some((tasks, thread)) = self.0.take() {
            drop(tasks);
            let _ = thread.join();
        }
    }
}
