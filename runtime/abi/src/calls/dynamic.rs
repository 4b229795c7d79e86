//! Dynamic processes: ports, spawning and published names.

use std::ffi::c_int;
use std::rc::Rc;
use std::time::Duration;

use weft_core::Meeting;
use weft_core::comm::Comm;
use weft_core::{Class, Info, Rank, Result, ensure, error};
use weft_job::{Fault, Program};
use weft_settings::CONNECT_TIMEOUT;

use super::Hints;
use crate::argument::Array;
use crate::constants::*;
use crate::decode::{AtRoot, Words};
use crate::handles::Object;
use crate::loader;
use crate::process::{engine, job, process};
use crate::views::View;

fn leader(comm: &Comm, root: Rank) -> Result<u32> {
    comm.require_intra()?;
    let Rank::Of(root) = root else { return Err(error!(Root, "root must be a rank of the communicator")) };
    Ok(root)
}

fn hint(hints: &Hints, key: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&hints.as_ref()?.get(key.as_bytes())?).trim().into())
}

pub fn open_port() -> Result<Vec<u8>> {
    engine().open_port().map(Vec::from)
}

pub fn close_port(name: &[u8]) -> Result<()> {
    engine().close_port(name)
}

pub fn comm_accept(name: AtRoot<Vec<u8>>, root: Rank, comm: Rc<Comm>) -> Result<Rc<Comm>> {
    comm.meet(leader(&comm, root)?, Class::Port, || engine().accept(&name()?, || Ok(())))
}

/// Returns how long a connect waits to be accepted, or `None` for no limit.
fn connect_timeout(hints: &Hints) -> Result<Option<Duration>> {
    let limit = match hint(hints, "timeout") {
        Some(text) => {
            let _untrapped = weft_settings::float::Untrapped::new();
            text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok()).ok_or_else(|| {
                error!(InfoValue, "the info key timeout is {text:?}; it must be a number of seconds")
            })?
        }
        None => {
            let seconds = CONNECT_TIMEOUT.number().map_err(|invalid| error!(Other, "{invalid}"))?;
            Duration::from_secs(seconds.unwrap_or_default() as u64)
        }
    };
    Ok(Some(limit).filter(|limit| !limit.is_zero()))
}

pub fn comm_connect(
    name: AtRoot<Vec<u8>>,
    hints: AtRoot<Hints>,
    root: Rank,
    comm: Rc<Comm>,
) -> Result<Rc<Comm>> {
    comm.meet(leader(&comm, root)?, Class::Port, || engine().connect(&name()?, connect_timeout(&hints()?)?))
}

pub fn comm_join(socket: c_int) -> Result<Rc<Comm>> {
    let alone = Comm::find(MPI_COMM_SELF).expect("it is predefined");
    alone.meet(0, Class::Other, || engine().meet_over(socket))
}

pub fn comm_disconnect(comm: &Rc<Comm>) -> Result<()> {
    super::communicators::comm_free(comm)?;
    comm.disconnect();
    Ok(())
}

pub fn comm_get_parent() -> Result<Option<Rc<Comm>>> {
    Ok(process().parents.borrow().clone())
}

/// If `comm` leads to the parents, forgets it and all its handles but one: a single call frees it, however often it was
/// asked for.
pub fn forget_if_parents(comm: &Rc<Comm>) {
    if process().parents.borrow_mut().take_if(|parents| Rc::ptr_eq(parents, comm)).is_some() {
        while !comm.has_one_handle() {
            comm.take_back();
        }
    }
}

/// One command that the root is asked to spawn.
struct Command {
    command: Vec<u8>,
    arguments: Words,
    most: c_int,
    hints: Hints,
}

/// Returns the counts from 1 to `most` that a list such as `1:8:2,16` allows, in no order.
fn soft_counts(list: &str, most: u32) -> Option<Vec<u32>> {
    let mut counts = Vec::new();
    for triplet in list.split(',') {
        let numbers: Option<Vec<i32>> = triplet.split(':').map(|word| word.trim().parse().ok()).collect();
        let [first, last, step] = match numbers?[..] {
            [only] => [only, only, 1],
            [first, last] => [first, last, 1],
            [first, last, step] if step != 0 => [first, last, step],
            _ => return None,
        }
        .map(i64::from);
        let range = if step > 0 { first..=last } else { last..=first };
        let is_allowed =
            |count: &u32| range.contains(&i64::from(*count)) && (i64::from(*count) - first) % step == 0;
        counts.extend((1..=most).filter(is_allowed));
    }
    Some(counts)
}

impl Command {
    /// Returns how many processes to start. A soft count is the largest that fits `room`, or else the smallest.
    fn count(&self, room: u32) -> Result<u32> {
        /// The size of the largest job.
        const MOST: c_int = 1 << 20;
        let most = self.most;
        ensure!((1..=MOST).contains(&most), Arg, "maxprocs is {most}; it must be from 1 to {MOST}");
        let Some(list) = hint(&self.hints, "soft") else { return Ok(most as u32) };
        let counts = soft_counts(&list, most as u32)
            .ok_or_else(|| error!(InfoValue, "the info key soft is {list:?}; write it as in 1:8:2,16"))?;
        let count = counts.iter().filter(|count| **count <= room).max().or(counts.iter().min());
        count.copied().ok_or_else(|| error!(Spawn, "the info key soft allows no count from 1 to {most}"))
    }

    fn program(&self, count: u32, position: u32) -> Result<Program> {
        let app_number = hint(&self.hints, "appnum").map_or(Ok(position), |text| {
            let number = text.parse().ok().filter(|number| *number <= c_int::MAX as u32);
            number
                .ok_or_else(|| error!(InfoValue, "the info key appnum is {text:?}; it must be zero or more"))
        })?;
        let pair = |hints: &Info, position| {
            hints.key(position).and_then(|key| Some([key.clone(), hints.get(&key)?]))
        };
        let hints = self.hints.iter().flat_map(|hints| (0..).map_while(|position| pair(hints, position)));
        let command = [self.command.clone()].into_iter().chain(self.arguments.clone()).collect();
        Ok(Program { command, count, app_number, hints: hints.collect() })
    }
}

/// Starts the processes and accepts their connection. It adds to `tallies`, for each command, how many processes were
/// asked for and how many are started.
fn launch(commands: &[Command], tallies: &mut Vec<u64>) -> Result<Meeting> {
    let failed = |cause: &dyn std::fmt::Display| error!(Spawn, "the processes were not started: {cause}");
    let mut room = process().spawned_jobs.borrow_mut().room(job());
    let mut programs = Vec::new();
    for (command, position) in commands.iter().zip(0..) {
        let count = command.count(room)?;
        room = room.saturating_sub(count);
        tallies.extend([command.most as u64, count.into()]);
        programs.push(command.program(count, position)?);
    }
    let mpiexec = loader::own_mpiexec().map_err(|fault| failed(&fault))?;
    let port = engine().open_port()?;
    let outlook = process().spawned_jobs.borrow_mut().spawn(job(), &mpiexec, programs, &port);
    let meeting = outlook.map_err(|fault| failed(&fault)).and_then(|outlook| {
        let meeting =
            engine().accept(port.as_bytes(), || outlook.failure().map_or(Ok(()), |why| Err(failed(&why))));
        if meeting.is_ok() {
            outlook.note_joined();
        }
        meeting
    });
    engine().close_port(port.as_bytes()).and(meeting)
}

fn spawn(
    comm: &Comm,
    root: Rank,
    codes: View<c_int>,
    commands: impl FnOnce() -> Result<Vec<Command>>,
) -> Result<Rc<Comm>> {
    let root = leader(comm, root)?;
    let mut tallies = Vec::new();
    let children = comm.meet(root, Class::Spawn, || launch(&commands()?, &mut tallies));
    let tallies = comm.share(root, tallies);
    let runs =
        tallies.as_chunks().0.iter().flat_map(|&[asked, started]| (0..asked).map(move |nth| nth < started));
    for (position, runs) in runs.enumerate() {
        codes.update(position, |code| {
            *code = if runs && children.is_ok() { MPI_SUCCESS } else { MPI_ERR_SPAWN }
        });
    }
    children
}

pub fn comm_spawn(
    command: AtRoot<Vec<u8>>,
    arguments: AtRoot<Words>,
    most: c_int,
    hints: AtRoot<Hints>,
    root: Rank,
    comm: Rc<Comm>,
    codes: View<c_int>,
) -> Result<Rc<Comm>> {
    spawn(&comm, root, codes, || {
        Ok(vec![Command { command: command()?, arguments: arguments()?, most, hints: hints()? }])
    })
}

pub fn comm_spawn_multiple(
    count: c_int,
    commands: Array<Vec<u8>>,
    arguments: Option<Array<Words>>,
    most: Array<c_int>,
    hints: Array<Hints>,
    root: Rank,
    comm: Rc<Comm>,
    codes: View<c_int>,
) -> Result<Rc<Comm>> {
    spawn(&comm, root, codes, || {
        ensure!(count > 0, Arg, "count is {count}; it must be one or more");
        let count = count as usize;
        let arguments = arguments.map_or(Ok(vec![Words::new(); count]), |lists| lists.read(count))?;
        let rows =
            commands.read(count)?.into_iter().zip(arguments).zip(most.read(count)?).zip(hints.read(count)?);
        Ok(rows
            .map(|(((command, arguments), most), hints)| Command { command, arguments, most, hints })
            .collect())
    })
}

fn of_service(class: Class, service: &[u8], problem: &str) -> weft_core::Error {
    weft_core::Error::new(class, format_args!("the name {:?} {problem}", String::from_utf8_lossy(service)))
}

fn unavailable(fault: Fault) -> weft_core::Error {
    error!(Service, "the name service failed: {fault}")
}

pub fn publish_name(service: &[u8], port: &[u8]) -> Result<()> {
    let was_free = job().names().publish(service, port).map_err(unavailable)?;
    was_free.then_some(()).ok_or_else(|| of_service(Class::Service, service, "is taken; unpublish it first"))
}

pub fn unpublish_name(service: &[u8], port: &[u8]) -> Result<()> {
    let is_published =
        job().names().look_up(service).map_err(unavailable)?.is_some_and(|found| found == port);
    let is_gone = is_published && job().names().unpublish(service).map_err(unavailable)?;
    is_gone.then_some(()).ok_or_else(|| of_service(Class::Service, service, "is not published for this port"))
}

pub fn lookup_name(service: &[u8]) -> Result<Vec<u8>> {
    let problem = "is not published; separate jobs share names only through WEFT_NAME_FOLDER";
    job()
        .names()
        .look_up(service)
        .map_err(unavailable)?
        .ok_or_else(|| of_service(Class::Name, service, problem))
}
