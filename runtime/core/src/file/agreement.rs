//! How a file's ranks come to the same result.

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
    let failed = team.gather_words(result.is_err().into()).await;
    let Some(first) = failed.iter().position(|failed| *failed != 0) else { return result };
    let mut words = Vec::new();
    if let Err(error) = &result {
        words.push(CLASSES.iter().position(|class| *class == error.class()).unwrap_or(0) as u64);
        words.extend(error.to_string().chars().map(u64::from));
    }
    let words = team.share_list(first as u32, words).await;
    if team.rank as usize == first {
        return result;
    }
    let message: String = words[1..].iter().filter_map(|word| char::from_u32(*word as u32)).collect();
    Err(Error::new(CLASSES[words[0] as usize], format_args!("on rank {first} of the file: {message}")))
}

/// Fails on every rank unless all give the same value. No rank returns before all have called.
pub async fn require_same(team: Team<'_>, name: &str, value: u64) -> Result<()> {
    let other = team.gather_words(value).await;
    let other = other.iter().position(|theirs| *theirs != other[0]);
    ensure!(other.is_none(), NotSame, "{name} differs between ranks 0 and {}", other.unwrap_or(0));
    Ok(())
}

/// Has rank 0 do the work, and gives every rank its result.
pub async fn from_first(team: Team<'_>, work: impl FnOnce() -> Result<u64>) -> Result<u64> {
    let result = if team.rank == 0 { work() } else { Ok(0) };
    let words = team.share_words(0, vec![result.is_err().into(), *result.as_ref().unwrap_or(&0)]).await;
    if words[0] == 0 { Ok(words[1]) } else { agree(team, result).await }
}
