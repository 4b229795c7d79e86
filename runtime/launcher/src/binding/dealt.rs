//! Open MPI's three steps on one host: deal each rank to a unit, bind it to free CPUs there, then number the ranks.
//! Weft's default is the same with one unit, whose cores the ranks share out.

use std::collections::HashMap;

use weft_topology::{CpuSet, Level};

use super::{Binding, Deal, LocalRanks, Ranking, Width, shares};

/// The unit that a rank was dealt to, and the CPUs that it took there.
struct Claim {
    unit: usize,
    cpus: CpuSet,
}

/// Returns the units to deal to. One that is too small for a rank, as in `core:PE=4`, stands for the whole host.
fn units(binding: &Binding, topology: &CpuSet) -> Vec<CpuSet> {
    let units = topology.units(binding.deal.map_or(Level::Host, Deal::level));
    let holds_a_rank = |unit: &CpuSet| unit.units(binding.cpu()).len() >= cpus_each(binding);
    if units.iter().any(holds_a_rank) { units } else { vec![topology.clone()] }
}

fn cpus_each(binding: &Binding) -> usize {
    binding.cpus_per_rank.unwrap_or(1) as usize
}

/// Returns how many ranks have CPUs of their own if each stays within a socket, and how many if not.
pub fn room(binding: &Binding, topology: &CpuSet) -> (u32, u32) {
    let room_in = |units: Vec<CpuSet>| -> u32 {
        units.iter().map(|unit| (unit.units(binding.cpu()).len() / cpus_each(binding)) as u32).sum()
    };
    let most = room_in(units(binding, topology));
    match room_in(topology.units(Level::Socket)) {
        0 => (most, most),
        within_sockets => (within_sockets.min(most), most),
    }
}

/// Returns whether CPUs ran out, and each rank's processors.
pub fn assign(binding: &Binding, topology: &CpuSet, local_ranks: &LocalRanks) -> (bool, Vec<CpuSet>) {
    let units = units(binding, topology);
    let (has_run_out, claims) = claim(binding, &units, local_ranks);
    let sets = match (&binding.width, binding.cpus_per_rank) {
        (&Width::Unit(level), each) if level < Level::Core || each.unwrap_or(1) == 1 => {
            claims.iter().map(|claim| topology.around(&claim.cpus, level)).collect()
        }
        (_, Some(_)) => claims.iter().map(|claim| claim.cpus.clone()).collect(),
        (_, None) => share_out(binding, &units, &claims, local_ranks.threads_per_rank.unwrap_or(1)),
    };
    let mut numbered: Vec<_> = order(binding, topology, &claims, local_ranks).into_iter().zip(sets).collect();
    numbered.sort_by_key(|(key, _)| *key);
    (has_run_out && binding.is_explicit(), numbered.into_iter().map(|(_, set)| set).collect())
}

/// Deals each rank to a unit and takes its CPUs there. It also returns whether CPUs ran out and were used again.
fn claim(binding: &Binding, units: &[CpuSet], local_ranks: &LocalRanks) -> (bool, Vec<Claim>) {
    let all: Vec<_> = units.iter().map(|unit| unit.units(binding.cpu())).collect();
    let each = cpus_each(binding);
    let mut free = all.clone();
    let mut has_run_out = false;
    let mut claims = Vec::new();
    for &count in &local_ranks.per_program {
        let mut next = 0;
        for _ in 0..count {
            let unit = match binding.deal {
                Some(Deal::Each(_, ranks)) => claims.len() / ranks as usize % units.len(),
                _ => {
                    let mut turns = (next..next + units.len()).map(|turn| turn % units.len());
                    turns.find(|&unit| free[unit].len() >= each).unwrap_or_else(|| {
                        has_run_out = true;
                        free = all.clone();
                        next % units.len()
                    })
                }
            };
            if free[unit].len() < each {
                has_run_out = true;
                free[unit] = all[unit].clone();
            }
            claims.push(Claim { unit, cpus: take(&mut free[unit], each) });
            next = unit + 1;
        }
    }
    (has_run_out, claims)
}

/// Takes the first CPUs that are in one socket, or else the first.
fn take(free: &mut Vec<CpuSet>, count: usize) -> CpuSet {
    let count = count.min(free.len());
    let socket = |cpu: &CpuSet| cpu.0[0].unit(Level::Socket);
    let first =
        free.windows(count).position(|cpus| socket(&cpus[0]) == socket(&cpus[count - 1])).unwrap_or(0);
    CpuSet::join(free.drain(first..first + count).as_slice())
}

/// Divides each unit among its ranks.
fn share_out(binding: &Binding, units: &[CpuSet], claims: &[Claim], threads: usize) -> Vec<CpuSet> {
    let mut sets = vec![CpuSet::default(); claims.len()];
    for (position, unit) in units.iter().enumerate() {
        let members = Vec::from_iter((0..claims.len()).filter(|&rank| claims[rank].unit == position));
        let count = members.len();
        let shares = match shares::divide(unit, count, threads) {
            Some(shares) => shares,
            // The kernel places threads better than a binding that is too narrow for them.
            None if binding.is_default() => continue,
            None => shares::divide(unit, count, 1).unwrap_or_else(|| vec![unit.clone(); count]),
        };
        for (rank, share) in members.into_iter().zip(shares) {
            sets[rank] = share;
        }
    }
    sets
}

/// Returns a key for each claim, by which they sort into the order of their ranks.
fn order(
    binding: &Binding,
    topology: &CpuSet,
    claims: &[Claim],
    local_ranks: &LocalRanks,
) -> Vec<[usize; 3]> {
    let programs =
        local_ranks.per_program.iter().enumerate().flat_map(|(at, &count)| std::iter::repeat_n(at, count));
    let mut seen = HashMap::new();
    let mut in_turn = |program, unit| {
        let earlier = seen.entry((program, unit)).or_insert(0);
        *earlier += 1;
        [program, *earlier, unit]
    };
    let key = |(claim, program): (&Claim, usize)| match binding.ranking {
        Ranking::Slot | Ranking::Node => [program, 0, 0],
        Ranking::Fill => [program, 0, claim.unit],
        Ranking::Span => in_turn(program, claim.unit),
        Ranking::Across(level) => {
            let first_of_unit =
                topology.0.iter().position(|it| it.unit(level) == claim.cpus.0[0].unit(level));
            in_turn(program, first_of_unit.unwrap_or(0))
        }
    };
    claims.iter().zip(programs).map(key).collect()
}
