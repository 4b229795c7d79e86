//! Groups of processes.

use std::rc::Rc;

use weft_core::{Comparison, Group, Rank, Result};

use crate::process::engine;

pub fn group_size(group: Rc<Group>) -> Result<usize> {
    Ok(group.size() as usize)
}

pub fn group_rank(group: Rc<Group>) -> Result<Rank> {
    Ok(group.rank_of(engine().rank).into())
}

pub fn group_translate_ranks(from: Rc<Group>, ranks: Vec<Rank>, to: Rc<Group>) -> Result<Vec<Rank>> {
    let translate = |rank| match rank {
        Rank::Of(rank) => Ok(to.rank_of(from.peer(from.check_rank(rank.into())?)).into()),
        null => Ok(null),
    };
    ranks.into_iter().map(translate).collect()
}

pub fn group_compare(one: Rc<Group>, other: Rc<Group>) -> Result<Comparison> {
    Ok(one.compare(&other))
}

pub fn group_union(one: Rc<Group>, other: Rc<Group>) -> Result<Rc<Group>> {
    Ok(one.union(&other))
}

pub fn group_intersection(one: Rc<Group>, other: Rc<Group>) -> Result<Rc<Group>> {
    Ok(one.intersection(&other))
}

pub fn group_difference(one: Rc<Group>, other: Rc<Group>) -> Result<Rc<Group>> {
    Ok(one.difference(&other))
}

pub fn group_incl(group: Rc<Group>, ranks: Vec<i32>) -> Result<Rc<Group>> {
    group.select(ranks.into_iter().map(i64::from))
}

pub fn group_excl(group: Rc<Group>, ranks: Vec<i32>) -> Result<Rc<Group>> {
    group_difference(group.clone(), group_incl(group, ranks)?)
}

pub fn group_range_incl(group: Rc<Group>, ranges: Vec<[i32; 3]>) -> Result<Rc<Group>> {
    group.select_ranges(&ranges)
}

pub fn group_range_excl(group: Rc<Group>, ranges: Vec<[i32; 3]>) -> Result<Rc<Group>> {
    group_difference(group.clone(), group.select_ranges(&ranges)?)
}

pub fn group_free(_: &Rc<Group>) -> Result<()> {
    Ok(())
}
