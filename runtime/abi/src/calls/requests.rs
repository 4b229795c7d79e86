//! Waiting for, testing, starting and freeing requests.

use weft_core::request::{Progress, RequestId};
use weft_core::{Completion, Result, error};

use crate::constants::*;
use crate::edge::code_of;
use crate::process::engine;
use crate::views::{Requests, Statuses};

/// A result that the caller gets even if the call fails, so that it can tell which request did.
pub type Regardless<T> = (T, Result<()>);

const NOT_YET: Regardless<bool> = (false, Ok(()));

/// What a call does with the requests that it finds complete.
#[derive(Clone, Copy)]
enum Then {
    Finish,
    Leave,
}

#[inline(always)]
fn progress_of(request: Option<RequestId>) -> Progress {
    let Some(request) = request else { return Progress::Inactive };
    engine().progress_of(request)
}

#[inline(always)]
pub fn settle(request: RequestId) {
    engine().wait_for_request(request);
}

#[inline(always)]
fn completion(requests: Requests, position: usize, request: Option<RequestId>, then: Then) -> Completion {
    match (request, then) {
        (None, _) => Completion::EMPTY,
        (Some(request), Then::Leave) => engine().peek(request),
        (Some(request), Then::Finish) => {
            let (completion, is_gone) = engine().finish(request);
            if is_gone {
                requests.clear(position);
            }
            completion
        }
    }
}

#[inline(always)]
fn report(completion: Completion, was_active: bool, statuses: Statuses, place: usize) -> Result<()> {
    statuses.update(place, |status| {
        status.set(completion.status);
        if !was_active {
            status.error = MPI_SUCCESS;
        }
    });
    completion.result()
}

/// Waits for the request at `position`, and fills in the status at `place`.
#[inline(always)]
fn conclude(requests: Requests, position: usize, then: Then, statuses: Statuses, place: usize) -> Result<()> {
    let request = requests.get(position)?;
    let progress = progress_of(request);
    if let (Some(request), Progress::Pending) = (request, progress) {
        settle(request);
    }
    report(completion(requests, position, request, then), progress != Progress::Inactive, statuses, place)
}

/// MPI sets the statuses' error fields only if some request failed, but MPICH's programs read them regardless.
#[inline(always)]
fn conclude_each(
    requests: Requests,
    positions: impl Iterator<Item = usize>,
    then: Then,
    statuses: Statuses,
) -> Result<()> {
    let mut failure = None;
    for (place, position) in positions.enumerate() {
        let result = conclude(requests, position, then, statuses, place);
        statuses
            .update(place, |status| status.error = result.as_ref().map_or_else(code_of, |()| MPI_SUCCESS));
        if let Err(error) = result {
            failure.get_or_insert((place, error));
        }
    }
    failure.map_or(Ok(()), |(place, first)| {
        Err(error!(InStatus, "the request of status {place} failed: {first}").on(first.object()))
    })
}

#[inline(always)]
fn validate(requests: Requests) -> Result<()> {
    for position in 0..requests.len() {
        requests.get(position)?;
    }
    Ok(())
}

fn progresses(requests: Requests) -> impl Iterator<Item = Progress> {
    (0..requests.len()).map(move |position| progress_of(requests.get(position).ok().flatten()))
}

/// The positions of up to `most` complete requests; `None` while the active ones are all pending.
fn complete(requests: Requests, most: usize) -> Option<Vec<usize>> {
    let found = progresses(requests).enumerate().filter(|(_, progress)| *progress == Progress::Complete);
    let found: Vec<_> = found.map(|(position, _)| position).take(most).collect();
    (!found.is_empty() || progresses(requests).all(|progress| progress == Progress::Inactive))
        .then_some(found)
}

/// Waits until [`complete`] finds something.
fn await_complete(requests: Requests, most: usize) -> Vec<usize> {
    engine().wait_for(|waker| {
        let found = complete(requests, most);
        if found.is_none() {
            engine().subscribe_all(
                (0..requests.len()).filter_map(|position| requests.get(position).ok()?),
                waker,
            );
        }
        found
    })
}

pub fn wait(request: Requests, status: Statuses) -> Result<()> {
    conclude(request, 0, Then::Finish, status, 0)
}

pub fn waitall(requests: Requests, statuses: Statuses) -> Result<()> {
    validate(requests)?;
    conclude_each(requests, 0..requests.len(), Then::Finish, statuses)
}

fn none_pending(requests: Requests) -> Result<bool> {
    validate(requests)?;
    Ok(engine()
        .look(|| progresses(requests).all(|progress| progress != Progress::Pending).then_some(()))
        .is_some())
}

pub fn test(request: Requests, status: Statuses) -> Result<Regardless<bool>> {
    Ok(if none_pending(request)? { (true, wait(request, status)) } else { NOT_YET })
}

pub fn request_get_status(request: Option<RequestId>, status: Statuses) -> Result<Regardless<bool>> {
    let Some(progress) = engine().look(|| Some(progress_of(request)).filter(|it| *it != Progress::Pending))
    else {
        return Ok(NOT_YET);
    };
    let completion = request.map_or(Completion::EMPTY, |request| engine().peek(request));
    Ok((true, report(completion, progress == Progress::Complete, status, 0)))
}

fn look_at_all(requests: Requests, statuses: Statuses, then: Then) -> Result<Regardless<bool>> {
    if !none_pending(requests)? {
        return Ok(NOT_YET);
    }
    Ok((true, conclude_each(requests, 0..requests.len(), then, statuses)))
}

pub fn testall(requests: Requests, statuses: Statuses) -> Result<Regardless<bool>> {
    look_at_all(requests, statuses, Then::Finish)
}

pub fn request_get_status_all(requests: Requests, statuses: Statuses) -> Result<Regardless<bool>> {
    look_at_all(requests, statuses, Then::Leave)
}

fn conclude_any(
    requests: Requests,
    found: &[usize],
    status: Statuses,
    then: Then,
) -> Regardless<Option<usize>> {
    match found.first() {
        Some(&position) => (Some(position), conclude(requests, position, then, status, 0)),
        None => (None, report(Completion::EMPTY, false, status, 0)),
    }
}

pub fn waitany(requests: Requests, status: Statuses) -> Result<Regardless<Option<usize>>> {
    validate(requests)?;
    Ok(conclude_any(requests, &await_complete(requests, 1), status, Then::Finish))
}

fn look_at_any(
    requests: Requests,
    status: Statuses,
    then: Then,
) -> Result<Regardless<(Option<usize>, bool)>> {
    validate(requests)?;
    let Some(found) = engine().look(|| complete(requests, 1)) else { return Ok(((None, false), Ok(()))) };
    let (position, result) = conclude_any(requests, &found, status, then);
    Ok(((position, true), result))
}

pub fn testany(requests: Requests, status: Statuses) -> Result<Regardless<(Option<usize>, bool)>> {
    look_at_any(requests, status, Then::Finish)
}

pub fn request_get_status_any(
    requests: Requests,
    status: Statuses,
) -> Result<Regardless<(Option<usize>, bool)>> {
    look_at_any(requests, status, Then::Leave)
}

type Several = Regardless<(Option<usize>, Vec<usize>)>;

fn conclude_some(requests: Requests, found: Option<Vec<usize>>, statuses: Statuses, then: Then) -> Several {
    let Some(found) = found else { return ((Some(0), Vec::new()), Ok(())) };
    let result = conclude_each(requests, found.iter().copied(), then, statuses);
    (((!found.is_empty()).then_some(found.len()), found), result)
}

pub fn waitsome(requests: Requests, statuses: Statuses) -> Result<Several> {
    validate(requests)?;
    // Otherwise requests that complete at once could keep the others from ever being seen.
    engine().progress();
    Ok(conclude_some(requests, Some(await_complete(requests, usize::MAX)), statuses, Then::Finish))
}

fn look_at_some(requests: Requests, statuses: Statuses, then: Then) -> Result<Several> {
    validate(requests)?;
    engine().progress();
    Ok(conclude_some(requests, engine().look(|| complete(requests, usize::MAX)), statuses, then))
}

pub fn testsome(requests: Requests, statuses: Statuses) -> Result<Several> {
    look_at_some(requests, statuses, Then::Finish)
}

pub fn request_get_status_some(requests: Requests, statuses: Statuses) -> Result<Several> {
    look_at_some(requests, statuses, Then::Leave)
}

pub fn start(requests: Requests) -> Result<()> {
    (0..requests.len())
        .try_for_each(|position| engine().start(crate::decode::request(requests.handle(position)?)?))
}

pub fn cancel(request: RequestId) -> Result<()> {
    engine().cancel(request)
}

pub fn request_free(request: &RequestId) -> Result<()> {
    engine().free_request(*request)
}

pub fn grequest_start(
    query: Box<dyn Fn() -> Completion>,
    free: Box<dyn Fn() -> Result<()>>,
    cancel: Box<dyn Fn(bool) -> Result<()>>,
) -> Result<RequestId> {
    Ok(engine().start_generalized(query, free, cancel))
}

pub fn grequest_complete(request: RequestId) -> Result<()> {
    engine().complete_generalized(request)
}
