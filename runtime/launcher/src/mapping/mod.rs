//! What the options say about spreading ranks over hosts.

pub mod rank_file;
pub mod rank_map;

use rank_file::RankFile;
use weft_topology::Level;

/// The rule by which hosts take ranks.
#[derive(Debug, Default, Clone, PartialEq)]
pub enum By {
    /// Each host takes as many ranks as it has slots, then the next.
    #[default]
    Slot,
    /// The hosts that have a free slot take one rank each in turn.
    Node,
    /// Each entry of the list takes one rank in turn, whatever its slots.
    Turn,
    /// Each entry takes one rank in turn, and by default only one in all.
    Line,
    /// Each entry takes so many ranks in turn.
    Entry(u32),
    /// Each host has so many slots for each of its units.
    Unit(Level, u32),
    File(RankFile),
    /// The entries at these positions take one rank each in turn.
    Positions(Vec<u32>),
}

/// Where a list of hosts came from, which says whose rules it follows.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Listing {
    #[default]
    List,
    /// From `-H` or `--host`.
    OpenMpiList,
    /// A file that Hydra reads too.
    File,
    /// A file with `slots=` or the like.
    OpenMpiFile,
}

/// All that the options say about which host gets which rank.
#[derive(Debug, Default)]
pub struct Mapping {
    pub by: By,
    /// Whether the hosts take one rank at a time, whatever gives them their slots.
    pub deals_singly: bool,
    /// Whether ranks go round the units of all hosts as if they were one.
    pub spans: bool,
    /// Whether an option of Open MPI's alone was given, so that each host gets one block of ranks.
    pub in_blocks: bool,
    /// Whether a mapping of Open MPI's alone was given, so that a file's host has a slot for each CPU by default.
    pub counts_cpus: bool,
    /// The slots of a host that is given none: so many for each of its units.
    pub default_slots: Option<(Level, u32)>,
    pub oversubscribes: Option<bool>,
    pub skips_this_host: bool,
    /// Whether to sort hosts by their slots, and whether those with most come first.
    pub largest_first: Option<bool>,
}

impl Mapping {
    /// Applies an option's rule. The last wins, except that nothing replaces a rank file or map, and dealing goes with
    /// any slots.
    pub fn choose(&mut self, by: By) {
        let deals = matches!(by, By::Node | By::Turn);
        self.deals_singly |= deals;
        match self.by {
            By::File(_) => {}
            By::Positions(_) if !matches!(by, By::Positions(_)) => {}
            By::Entry(_) | By::Unit(..) if deals => {}
            _ => self.by = by,
        }
    }
}
