//! What this crate's tests share.

use std::rc::Rc;

use proptest::test_runner::{Config, RngSeed};

use crate::Span;
use crate::datatype::Datatype;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0x5eed), failure_persistence: None, ..Config::default() }
}

/// Returns `count` of `datatype` at `origin` in the memory of `owner`, which the caller keeps.
pub fn view(owner: &Span, origin: usize, count: usize, datatype: &Rc<Datatype>) -> Span {
    let start = owner.region(owner.len()).unwrap().start();
    // SAFETY: the caller keeps the owner, and has made it long enough.
    unsafe { Span::of_user(start.wrapping_add(origin), count, datatype) }.unwrap()
}
