//! The hints that have an effect. Rank 0's values count, and one that makes no sense is ignored.

use std::rc::Rc;

use super::{Direction, File};
use crate::collective::Team;
use crate::{Info, Result};

const DEFAULT_WINDOW: u64 = 4 << 20;
/// The largest window, since places in one are described in 32 bits.
const LARGEST_WINDOW: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gathering {
    Automatic,
    Always,
    Never,
}

const GATHERINGS: [(Gathering, &str); 3] =
    [(Gathering::Automatic, "automatic"), (Gathering::Always, "enable"), (Gathering::Never, "disable")];

#[derive(Clone, Copy)]
pub struct Hints {
    /// The most bytes of the file that an aggregator holds at once.
    pub window: u64,
    pub aggregators: u64,
    /// Windows begin at multiples of it, if they are that long.
    pub alignment: u64,
    /// Whether reads and writes are gathered, as places in [`GATHERINGS`].
    gathering: [u64; 2],
}

fn text(info: Option<&Info>, key: &str) -> Option<String> {
    Some(String::from_utf8(info?.get(key.as_bytes())?).ok()?.trim().to_ascii_lowercase())
}

pub fn truth(info: Option<&Info>, key: &str) -> Option<bool> {
    text(info, key)?.parse().ok()
}

pub fn permissions(info: Option<&Info>) -> Option<u32> {
    u32::from_str_radix(&text(info, "file_perm")?, 8).ok().filter(|bits| *bits <= 0o7777)
}

impl Hints {
    pub fn new(aggregators: usize, alignment: u64) -> Hints {
        let alignment = alignment.max(1);
        let window = DEFAULT_WINDOW.max(alignment).min(LARGEST_WINDOW);
        Hints { window, aggregators: aggregators as u64, alignment, gathering: [0; 2] }
    }

    pub fn gathering(&self, direction: Direction) -> Gathering {
        GATHERINGS[self.gathering[direction as usize] as usize].0
    }

    pub async fn updated(self, team: Team<'_>, info: Option<&Info>) -> Hints {
        let number = |key| text(info, key)?.parse::<u64>().ok().filter(|number| *number > 0);
        let both = truth(info, "collective_buffering").map(|on| if on { "automatic" } else { "disable" });
        let gathering = |key| {
            let word = text(info, key).or(both.map(String::from))?;
            GATHERINGS.iter().position(|(_, known)| *known == word).map(|place| place as u64)
        };
        let mine = vec![
            number("cb_buffer_size").unwrap_or(self.window).min(LARGEST_WINDOW),
            number("cb_nodes").unwrap_or(self.aggregators).min(team.size.into()),
            number("striping_unit").unwrap_or(self.alignment),
            gathering("romio_cb_read").unwrap_or(self.gathering[0]),
            gathering("romio_cb_write").unwrap_or(self.gathering[1]),
        ];
        let words = team.share_words(0, mine).await;
        Hints {
            window: words[0],
            aggregators: words[1],
            alignment: words[2],
            gathering: [words[3], words[4]],
        }
    }
}

impl File {
    pub async fn set_hints(&self, info: Option<&Info>) {
        let call = self.comm.next_call();
        self.hints.set(self.hints.get().updated(self.comm.team(&call), info).await);
    }

    pub fn hints_in_use(&self) -> Result<Rc<Info>> {
        const KINDS: &[u8] = b"mpi_memory_alloc_kinds";
        let hints = self.hints.get();
        let [read, write] = hints.gathering.map(|place| GATHERINGS[place as usize]);
        let gathers = read.0 != Gathering::Never || write.0 != Gathering::Never;
        let used = Info::of([
            ("cb_buffer_size", hints.window.to_string().as_str()),
            ("cb_nodes", &hints.aggregators.to_string()),
            ("striping_unit", &hints.alignment.to_string()),
            ("collective_buffering", &gathers.to_string()),
            ("romio_cb_read", read.1),
            ("romio_cb_write", write.1),
            ("weft_coherent", &self.storage()?.coherent.to_string()),
        ]);
        used.set(b"filename", &self.name);
        used.set(KINDS, &self.comm.hints_in_use().get(KINDS).unwrap_or_default());
        Ok(used)
    }
}
