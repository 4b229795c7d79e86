//! Many ranks in one thread, on simulated networks. Only tests use this crate.

mod buffers;
mod connections;
mod heap;
mod network;
mod program;
mod steps;

use proptest::test_runner::{Config, RngSeed};

pub use buffers::{Words, user_function};
pub use connections::Connections;
pub use heap::{CountingAllocator, Heap};
pub use network::{simulate, simulate_host};
pub use program::{Process, until};
pub use steps::{Cost, Count, count_steps};

/// Returns the settings of a property test that runs the same cases every time.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0x5eed), failure_persistence: None, ..Config::default() }
}
