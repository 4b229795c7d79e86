//! Divides processors among ranks along the hardware's borders, for the default binding.
//!
//! A share lies within one NUMA node or consists of whole nodes, so that the memory that a rank touches first stays
//! near it. The same holds for sockets, L3 caches and cores, unless a rank would then have too few CPUs for its threads.

use weft_topology::{CpuSet, Level};

/// What each rank must get: so many cores, or so many hardware threads.
#[derive(Clone, Copy)]
struct Need {
    cpu: Level,
    count: usize,
}

/// Returns a share for each rank, with neighbours side by side. Returns `None` if the NUMA borders leave some rank
/// fewer processors than it has threads.
pub fn divide(cpus: &CpuSet, ranks: usize, threads: usize) -> Option<Vec<CpuSet>> {
    let levels = [&cpus.outer_levels()[..], &[Level::Core, Level::Thread]].concat();
    let mut needs = [Level::Core, Level::Thread].into_iter().map(|cpu| Need { cpu, count: threads.max(1) });
    needs.find_map(|need| need.divide(cpus, ranks, &levels))
}

impl Need {
    fn size(self, cpus: &CpuSet) -> usize {
        cpus.units(self.cpu).len()
    }

    /// Divides `cpus` at the borders of the first of `levels`, and further at those of the rest.
    fn divide(self, cpus: &CpuSet, ranks: usize, levels: &[Level]) -> Option<Vec<CpuSet>> {
        if self.size(cpus) < ranks.saturating_mul(self.count) {
            return None;
        }
        if ranks <= 1 {
            return Some(vec![cpus.clone(); ranks]);
        }
        let (&level, inner) = levels.split_first()?;
        let units = cpus.units(level);
        let sizes = Vec::from_iter(units.iter().map(|unit| self.size(unit)));
        let within =
            units.iter().zip(apportion(&sizes, ranks)).map(|(unit, ranks)| self.divide(unit, ranks, inner));
        let within = within.collect::<Option<Vec<_>>>().map(|shares| shares.concat());
        let whole = self.group(&units, &sizes, ranks);
        // The rank with the smallest share sets the job's pace.
        let merit = |shares: &Vec<CpuSet>| {
            let sizes = shares.iter().map(|share| self.size(share));
            (sizes.clone().min(), sizes.sum::<usize>())
        };
        let best = within.into_iter().chain(whole).max_by_key(merit);
        // With one unit there is no border to give up.
        if best.is_some() || level == Level::Numa || units.len() == 1 {
            return best;
        }
        self.divide(cpus, ranks, inner)
    }

    /// Gives each rank a run of whole units, as evenly as their sizes allow.
    fn group(self, units: &[CpuSet], sizes: &[usize], ranks: usize) -> Option<Vec<CpuSet>> {
        let mut shares = Vec::new();
        let mut start = 0;
        for left in (1..=ranks).rev() {
            let fair = sizes[start..].iter().sum::<usize>() / left;
            let last_end = units.len().checked_sub(left - 1)?;
            let mut size = 0;
            let runs = (start..last_end).map(|last| {
                size += sizes[last];
                (size, last + 1)
            });
            let (_, end) =
                runs.filter(|(size, _)| *size >= self.count).min_by_key(|(size, _)| size.abs_diff(fair))?;
            shares.push(CpuSet::join(&units[start..end]));
            start = end;
        }
        Some(shares)
    }
}

/// Returns how many ranks each unit takes. Each rank in turn goes where its share is then largest, so a unit of which
/// the job has only a sliver may take none.
fn apportion(sizes: &[usize], ranks: usize) -> Vec<usize> {
    let mut counts = vec![0; sizes.len()];
    for _ in 0..ranks {
        let is_roomier =
            |one: usize, other: usize| sizes[one] * (counts[other] + 1) > sizes[other] * (counts[one] + 1);
        let roomiest =
            (1..sizes.len()).fold(0, |best, unit| if is_roomier(unit, best) { unit } else { best });
        counts[roomiest] += 1;
    }
    counts
}
