//! Hydra's binding: ranks take turns among domains, and each lap starts one binding further into its domain.

use super::Deal;
use crate::topology::{Level, Shape};

/// Without a `deal`, a domain is as wide as a binding.
pub fn assign(shape: &Shape, (level, each): (Level, u32), deal: Option<Deal>, ranks: usize) -> Vec<Shape> {
    let (domain_level, domain_each) = match deal {
        Some(Deal::InTurn(level, each)) => (level, each),
        _ => (level, each),
    };
    let (units, parts) = (shape.units(level), shape.units(domain_level));
    let (each, domain_each) = (units.len().min(each as usize), parts.len().min(domain_each as usize));
    let width = shape.0.len() / units.len() * each;
    let fits_inside = width < shape.0.len() / parts.len() * domain_each;
    // Domains wrap around the host until one ends with its last unit.
    let domains =
        (1..=parts.len()).find(|count| (count * domain_each).is_multiple_of(parts.len())).unwrap_or(1);

    let of_rank = |rank: usize| {
        let domain = Shape::join(parts.iter().cycle().skip(rank % domains * domain_each).take(domain_each));
        let (start, bounds) = if fits_inside {
            let ordered = shape.around(&domain, Level::Thread);
            let first = ordered.0.iter().position(|processor| *processor == domain.0[0]).unwrap_or(0);
            (ordered.0[(first + rank / domains * width) % ordered.0.len()], covering(shape, &domain))
        } else {
            (domain.0[0], shape.clone())
        };
        let candidates = bounds.units(level);
        let first = candidates.iter().position(|unit| unit.0.contains(&start)).unwrap_or(0);
        Shape::join(candidates.iter().cycle().skip(first).take(each))
    };
    (0..ranks).map(of_rank).collect()
}

/// The narrowest unit that holds all of `domain`.
fn covering(shape: &Shape, domain: &Shape) -> Shape {
    let levels = [Level::Core, Level::L2, Level::L3, Level::Numa, Level::Socket];
    let level = levels.into_iter().find(|&level| domain.units(level).len() == 1);
    shape.around(domain, level.unwrap_or(Level::Host))
}
