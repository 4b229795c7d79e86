//! Hydra's binding: ranks take turns among domains, and each lap starts one binding further into its domain.

use weft_topology::{CpuSet, Level};

use super::Deal;

/// Returns each rank's processors, which are `each` units of `level`. Without a `deal`, a domain is as wide as a
/// binding.
pub fn assign(
    topology: &CpuSet,
    (level, each): (Level, u32),
    deal: Option<Deal>,
    ranks: usize,
) -> Vec<CpuSet> {
    let (domain_level, domain_each) = match deal {
        Some(Deal::InTurn(level, each)) => (level, each),
        _ => (level, each),
    };
    let units = topology.units(level);
    let parts = topology.units(domain_level);
    let each = units.len().min(each as usize);
    let domain_each = parts.len().min(domain_each as usize);
    let width = topology.0.len() / units.len() * each;
    let fits_inside = width < topology.0.len() / parts.len() * domain_each;
    // Domains wrap around the host until one ends with its last unit.
    let domains =
        (1..=parts.len()).find(|count| (count * domain_each).is_multiple_of(parts.len())).unwrap_or(1);

    let of_rank = |rank: usize| {
        let domain = CpuSet::join(parts.iter().cycle().skip(rank % domains * domain_each).take(domain_each));
        let (start, bounds) = if fits_inside {
            let ordered = topology.around(&domain, Level::Thread);
            let first = ordered.0.iter().position(|processor| *processor == domain.0[0]).unwrap_or(0);
            (ordered.0[(first + rank / domains * width) % ordered.0.len()], covering(topology, &domain))
        } else {
            (domain.0[0], topology.clone())
        };
        let candidates = bounds.units(level);
        let first = candidates.iter().position(|unit| unit.0.contains(&start)).unwrap_or(0);
        CpuSet::join(candidates.iter().cycle().skip(first).take(each))
    };
    (0..ranks).map(of_rank).collect()
}

/// Returns the narrowest unit that holds all of `domain`.
fn covering(topology: &CpuSet, domain: &CpuSet) -> CpuSet {
    let levels = [Level::Core, Level::L2, Level::L3, Level::Numa, Level::Socket];
    let level = levels.into_iter().find(|&level| domain.units(level).len() == 1);
    topology.around(domain, level.unwrap_or(Level::Host))
}
