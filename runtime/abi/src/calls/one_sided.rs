//! One-sided communication, and its notification counters.

use std::rc::Rc;

use weft_core::op::{Builtin, Op};
use weft_core::request::RequestId;
use weft_core::window::{Target, Window};
use weft_core::{Rank, Result, Span};

use crate::decode::Operand;
use crate::window_thread;

#[inline(always)]
pub fn put(origin: Span, target: Target, window: Rc<Window>) -> Result<()> {
    window.put(&origin, &target)
}

#[inline(always)]
pub fn get(origin: Span, target: Target, window: Rc<Window>) -> Result<()> {
    window.get(&origin, &target)
}

#[inline(always)]
pub fn accumulate(origin: Span, target: Target, op: Rc<Op>, window: Rc<Window>) -> Result<()> {
    window.accumulate(&origin, None, &target, &op)
}

#[inline(always)]
pub fn get_accumulate(
    origin: Operand,
    result: Span,
    target: Target,
    op: Rc<Op>,
    window: Rc<Window>,
) -> Result<()> {
    let origin = if op.builtin() == Some(Builtin::NoOp) { Span::EMPTY } else { origin.span()? };
    window.accumulate(&origin, Some(&result), &target, &op)
}

#[inline(always)]
pub fn fetch_and_op(
    origin: Operand,
    result: Operand,
    target: Target,
    op: Rc<Op>,
    window: Rc<Window>,
) -> Result<()> {
    if target.rank == Rank::Null {
        Ok(())
    } else {
        get_accumulate(origin, result.span()?, target, op, window)
    }
}

#[inline(always)]
pub fn compare_and_swap(
    new: Operand,
    expected: Operand,
    result: Operand,
    target: Target,
    window: Rc<Window>,
) -> Result<()> {
    if target.rank == Rank::Null {
        return Ok(());
    }
    window.compare_and_swap([&new.span()?, &expected.span()?], &result.span()?, &target)
}

pub fn rput(origin: Span, target: Target, window: Rc<Window>) -> Result<RequestId> {
    window.with_request(target.rank, || window.put(&origin, &target))
}

pub fn rget(origin: Span, target: Target, window: Rc<Window>) -> Result<RequestId> {
    window.with_request(target.rank, || window.get(&origin, &target))
}

pub fn raccumulate(origin: Span, target: Target, op: Rc<Op>, window: Rc<Window>) -> Result<RequestId> {
    window.with_request(target.rank, || accumulate(origin, target, op, window.clone()))
}

pub fn rget_accumulate(
    origin: Operand,
    result: Span,
    target: Target,
    op: Rc<Op>,
    window: Rc<Window>,
) -> Result<RequestId> {
    window.with_request(target.rank, || get_accumulate(origin, result, target, op, window.clone()))
}

pub fn win_create_notify(window: Rc<Window>, count: usize) -> Result<()> {
    let needed = window.needs_progress_thread();
    window.create_counters(count)?;
    window_thread::follow(needed, Some(&window));
    Ok(())
}

pub fn win_free_notify(window: Rc<Window>) -> Result<()> {
    let needed = window.needs_progress_thread();
    window.free_counters()?;
    window_thread::follow(needed, Some(&window));
    Ok(())
}

pub fn win_get_notify(window: Rc<Window>, index: i32) -> Result<isize> {
    window.counter(index).map(|value| value as isize)
}

pub fn win_set_notify(window: Rc<Window>, index: i32, value: isize) -> Result<()> {
    window.set_counter(index, value as i64)
}

pub fn win_get_notify_request(window: Rc<Window>, index: i32, expected: isize) -> Result<RequestId> {
    window.counter_request(index, expected as i64)
}

pub fn put_notify(origin: Span, target: Target, index: i32, window: Rc<Window>) -> Result<()> {
    window.notified(target.rank, index, || window.put(&origin, &target))
}

pub fn get_notify(origin: Span, target: Target, index: i32, window: Rc<Window>) -> Result<()> {
    window.notified(target.rank, index, || window.get(&origin, &target))
}
