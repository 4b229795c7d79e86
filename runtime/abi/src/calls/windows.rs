//! Windows: their creation, properties and synchronisation.

use std::ffi::c_int;
use std::rc::Rc;

use weft_core::comm::Comm;
use weft_core::errhandler::{Errhandler, Owner};
use weft_core::window::{Memory, Part, Window};
use weft_core::{Group, Info, Rank, Result, Span};

pub use super::errors::comm_create_errhandler as win_create_errhandler;
use super::errors::{invoke, suited};
use super::{Hints, with_length};
use crate::constants::*;
use crate::decode::{Assertions, Location};
use crate::handles::Object;
use crate::window_thread;

fn create(memory: Memory, unit: isize, hints: Hints, comm: Rc<Comm>) -> Result<(usize, Rc<Window>)> {
    let fatal = Errhandler::find(MPI_ERRORS_ARE_FATAL).expect("it is predefined");
    let window = Window::new(&comm, memory, unit, hints.as_deref(), fatal)?;
    window_thread::follow(false, Some(&window));
    Ok((window.own_part().address, window))
}

pub fn win_create(
    (address, memory): (usize, Span),
    unit: isize,
    hints: Hints,
    comm: Rc<Comm>,
) -> Result<Rc<Window>> {
    Ok(create(Memory::Given(address, memory), unit, hints, comm)?.1)
}

pub fn win_allocate(size: usize, unit: isize, hints: Hints, comm: Rc<Comm>) -> Result<(usize, Rc<Window>)> {
    create(Memory::Allocated(size), unit, hints, comm)
}

pub fn win_allocate_shared(
    size: usize,
    unit: isize,
    hints: Hints,
    comm: Rc<Comm>,
) -> Result<(usize, Rc<Window>)> {
    create(Memory::Shared(size), unit, hints, comm)
}

pub fn win_create_dynamic(hints: Hints, comm: Rc<Comm>) -> Result<Rc<Window>> {
    Ok(create(Memory::Dynamic, 1, hints, comm)?.1)
}

pub fn win_attach(window: Rc<Window>, (address, memory): (usize, Span)) -> Result<()> {
    let needed = window.needs_progress_thread();
    let attached = window.attach(address, memory);
    window_thread::follow(needed, Some(&window));
    attached
}

pub fn win_detach(window: Rc<Window>, base: Location) -> Result<()> {
    window.detach(base.address() as usize)
}

pub fn win_shared_query(window: Rc<Window>, rank: Rank) -> Result<(usize, isize, usize)> {
    window.shared_part(rank).map(|Part { address, size, unit }| (size, unit, address))
}

pub fn win_free(window: &Rc<Window>) -> Result<()> {
    let needed = window.free()?;
    window_thread::follow(needed, None);
    Ok(())
}

pub fn win_get_group(window: Rc<Window>) -> Result<Rc<Group>> {
    Ok(window.group())
}

pub fn win_set_name(window: Rc<Window>, name: &[u8]) -> Result<()> {
    window.name.replace(name.into());
    Ok(())
}

pub fn win_get_name(window: Option<Rc<Window>>) -> Result<(Vec<u8>, usize)> {
    Ok(with_length(window.map_or("MPI_WIN_NULL".into(), |it| it.name.borrow().clone()), MPI_MAX_OBJECT_NAME))
}

pub fn win_set_info(window: Rc<Window>, hints: Hints) -> Result<()> {
    window.set_hints(hints.as_deref());
    Ok(())
}

pub fn win_get_info(window: Rc<Window>) -> Result<Rc<Info>> {
    Ok(window.hints_in_use())
}

pub fn win_set_errhandler(window: Rc<Window>, errhandler: Rc<Errhandler>) -> Result<()> {
    window.errhandler.replace(suited(errhandler, Owner::Window)?);
    Ok(())
}

pub fn win_get_errhandler(window: Rc<Window>) -> Result<Rc<Errhandler>> {
    Ok(window.errhandler.borrow().clone())
}

pub fn win_call_errhandler(window: Rc<Window>, code: c_int) -> Result<()> {
    invoke(win_get_errhandler(window.clone())?, &window.handle, code)
}

pub fn win_fence(assertions: Assertions, window: Rc<Window>) -> Result<()> {
    window.fence(assertions.no_succeed)
}

pub fn win_post(origins: Rc<Group>, _: Assertions, window: Rc<Window>) -> Result<()> {
    window.post(&origins)
}

pub fn win_start(targets: Rc<Group>, _: Assertions, window: Rc<Window>) -> Result<()> {
    window.start(&targets)
}

pub fn win_complete(window: Rc<Window>) -> Result<()> {
    window.complete()
}

pub fn win_wait(window: Rc<Window>) -> Result<()> {
    window.wait()
}

pub fn win_test(window: Rc<Window>) -> Result<bool> {
    window.test()
}

pub fn win_lock(is_exclusive: bool, rank: Rank, assertions: Assertions, window: Rc<Window>) -> Result<()> {
    window.lock(rank, is_exclusive, assertions.no_check)
}

pub fn win_unlock(rank: Rank, window: Rc<Window>) -> Result<()> {
    window.unlock(rank)
}

pub fn win_lock_all(assertions: Assertions, window: Rc<Window>) -> Result<()> {
    window.lock_all(assertions.no_check)
}

pub fn win_unlock_all(window: Rc<Window>) -> Result<()> {
    window.unlock_all()
}

#[inline(always)]
pub fn win_flush(rank: Rank, window: Rc<Window>) -> Result<()> {
    window.flush(rank)
}

pub fn win_flush_all(window: Rc<Window>) -> Result<()> {
    window.flush_all()
}

pub fn win_sync(window: Rc<Window>) -> Result<()> {
    window.sync();
    Ok(())
}
