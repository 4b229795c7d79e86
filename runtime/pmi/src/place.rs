//! How one process on a host can connect to another's Unix socket.
//!
//! An abstract name leaves nothing behind, but it is known only within one network namespace. Between two such
//! namespaces the socket needs a name in a folder that both processes see.

use std::os::unix::fs::MetadataExt;

use rustix::fs::{Access, access};

/// The folders that may hold a socket's name, the best first.
const FOLDERS: [&str; 3] = ["/dev/shm", "/tmp", "."];

/// A process's network namespace and folders. It means something only on its own host.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    network: u64,
    /// The identity of each folder, or zero if the process cannot write there.
    folders: [u64; FOLDERS.len()],
}

/// Where a socket has its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Naming {
    Abstract,
    InFolder(&'static str),
}

impl Place {
    pub const WORDS: usize = 1 + FOLDERS.len();
    pub const BYTES: usize = Place::WORDS * size_of::<u64>();

    pub fn here() -> Place {
        let identity = |folder: &str| {
            access(folder, Access::WRITE_OK | Access::EXEC_OK).ok()?;
            std::fs::metadata(folder).ok().map(|folder| folder.dev().rotate_left(40) ^ folder.ino())
        };
        let folders = FOLDERS.map(|folder| identity(folder).unwrap_or_default());
        Place { network: weft_settings::namespaces::identity("net"), folders }
    }

    /// Chooses where a socket between two processes has its name, and both choose alike. It returns `None` if neither
    /// can connect to the other.
    pub fn naming_for(&self, other: &Place) -> Option<Naming> {
        if self.network == other.network {
            return Some(Naming::Abstract);
        }
        let is_shared =
            |&index: &usize| self.folders[index] != 0 && self.folders[index] == other.folders[index];
        let in_folder = (0..FOLDERS.len()).find(is_shared).map(|index| Naming::InFolder(FOLDERS[index]));
        // A process with no /proc may well be in the same namespace.
        in_folder.or((self.network == 0 || other.network == 0).then_some(Naming::Abstract))
    }

    pub fn words(&self) -> [u64; Place::WORDS] {
        let [first, second, third] = self.folders;
        [self.network, first, second, third]
    }

    pub fn from_words([network, folders @ ..]: [u64; Place::WORDS]) -> Place {
        Place { network, folders }
    }

    /// Returns the place's bytes, followed by `rest`.
    pub fn encode(&self, rest: &[u8]) -> Vec<u8> {
        [self.words().map(u64::to_le_bytes).as_flattened(), rest].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<(Place, &[u8])> {
        let (words, rest) = bytes.split_at_checked(Place::BYTES)?;
        let words: [[u8; 8]; Place::WORDS] = words.as_chunks().0.try_into().ok()?;
        Some((Place::from_words(words.map(u64::from_le_bytes)), rest))
    }
}

/// Numbers the hosts from zero. A rank joins the first host of its name whose lowest rank it can connect to.
pub fn number_hosts<'a>(ranks: impl Iterator<Item = (Place, &'a [u8])>) -> Vec<u32> {
    let mut lowest_ranks = std::collections::BTreeMap::<_, Vec<Place>>::new();
    crate::mapping::number_hosts(ranks.map(|(place, name)| {
        let namesakes = lowest_ranks.entry(name).or_default();
        let joined = namesakes.iter().position(|lowest| lowest.naming_for(&place).is_some());
        let index = joined.unwrap_or(namesakes.len());
        if joined.is_none() {
            namesakes.push(place);
        }
        (name, index)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_of_one_name_share_a_host_if_they_share_a_network_or_a_folder() {
        let ranks = [
            ([1, 10, 20, 30], "a"),
            ([1, 11, 21, 31], "a"),
            ([2, 12, 20, 0], "a"),
            ([3, 13, 23, 0], "a"),
            ([4, 14, 24, 0], "a"),
            ([1, 10, 20, 30], "b"),
            ([3, 15, 25, 0], "a"),
        ];
        let ranks = ranks.into_iter().map(|(words, name)| (Place::from_words(words), name.as_bytes()));
        assert_eq!(number_hosts(ranks), [0, 0, 0, 1, 2, 3, 1]);
    }
}
