//! How a file's ranks come to the same result.

use super::routing::combine;
use crate::collective::Team;
use crate::{Class, Error, Result, ensure};

/// The classes that can pass between ranks, by their places. Any other becomes the first.
const CLASSES: [Class; 19] = {
    use Class::*;
    [
        Io,
        Access,
        Amode,
        Arg,
        BadFile,
        Conversion,
        Count,
        File,
        FileExists,
        FileInUse,
        NoSpace,
        NoSuchFile,
        NotSame,
        Quota,
        ReadOnly,
        Type,
        UnsupportedDatarep,
        UnsupportedOperation,
        ValueTooLarge,
    ]
};

/// Fails on every rank, with the lowest failing rank's error, if it failed on any. No rank returns before all
/// have called.
pub async fn agree<T>(team: Team<'_>, result: Result<T>) -> Result<T> {
    let mine = if result.is_err() { team.rank } else { team.size };
    let [first] = combine(team, [mine.into()], Ord::min).await;
    if first == team.size.into() {
        return result;
    }
    let mut words = Vec::new();
    if let Err(error) = &result {
        words.push(CLASSES.iter().position(|class| *class == error.class()).unwrap_or(0) as u64);
        words.extend(error.to_string().chars().map(u64::from));
    }
    let words = team.share_list(first as u32, words).await;
    if first == team.rank.into() {
        return result;
    }
    let message: String = words[1..].iter().filter_map(|word| char::from_u32(*word as u32)).collect();
    Err(Error::new(CLASSES[words[0] as usize], format_args!("on rank {first} of the file: {message}")))
}

/// Fails on every rank unless all give the same value. No rank returns before all have called.
pub async fn require_same(team: Team<'_>, name: &str, value: u64) -> Result<()> {
    // Some ranks stand for their first one, its value, and the first of them whose value differs from that.
    const NONE: u64 = u64::MAX;
    let join = |[rank, value, other]: [u64; 3], [next, its_value, its_other]: [u64; 3]| {
        [rank, value, other.min(if its_value == value { its_other } else { next })]
    };
    let [.., other] = combine(team, [team.rank.into(), value, NONE], join).await;
    ensure!(other == NONE, NotSame, "{name} differs between ranks 0 and {other}");
    Ok(())
}

/// Has rank 0 do the work, and gives every rank its result.
pub async fn from_first(team: Team<'_>, work: impl FnOnce() -> Result<u64>) -> Result<u64> {
    let result = if team.rank == 0 { work() } else { Ok(0) };
    let words = team.share_words(0, vec![result.is_err().into(), *result.as_ref().unwrap_or(&0)]).await;
    if words[0] == 0 { Ok(words[1]) } else { agree(team, result).await }
}
