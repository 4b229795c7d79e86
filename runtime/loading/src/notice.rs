//! What the user is told when a job does not simply run on the variant.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::choice::{Choice, Lack, Own, Reason};
use crate::names::Gpu;
use crate::{STAY, text};

/// How the line starts by which a rank hands a notice to `mpiexec`, over `PMI_FD`. It gets no answer.
const COMMAND: &str = "cmd=library_notice ";
const LONGEST_TEXT: usize = 1500;
/// How many of the things that a program lacks a notice names. `weft doctor` names all.
const NAMED: usize = 3;

/// What a notice is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The program runs on another library.
    Other,
    /// The program runs on another library, and each rank is a world of one.
    Alone,
    /// The program runs on the variant, which lacks something.
    Lacking,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notice {
    pub kind: Kind,
    pub text: String,
}

impl Notice {
    /// Returns the notice, if one is due, for `program` in a job of so many `ranks`.
    pub fn of(choice: &Choice, program: &[u8], ranks: usize) -> Option<Notice> {
        let program = text(program);
        match choice {
            Choice::NoMpi | Choice::Own(_, Reason::Loaded) => None,
            Choice::Variant { lacks, .. } => (!lacks.is_empty()).then(|| Notice {
                kind: Kind::Lacking,
                text: format!(
                    "{program} needs {}, but its process is on this variant; {STAY} leaves the job on its own MPI",
                    needs(lacks, NAMED)
                ),
            }),
            Choice::Own(own, _) if own.is_weft => None,
            Choice::Own(own, reason) => {
                let path = text(&own.path);
                let fix = fix(own, reason);
                let mut notice = format!("{program} runs on its own MPI, {path}, because {}", because(reason));
                let is_alone = own.is_open_mpi && ranks > 1;
                if is_alone {
                    notice += &format!(". {}; unload Weft's module and start it with Open MPI's mpiexec, or {fix}", alone(ranks));
                } else if *reason != Reason::Asked {
                    notice += &format!("; to run it on Weft, {fix}");
                }
                Some(Notice { kind: if is_alone { Kind::Alone } else { Kind::Other }, text: notice })
            }
        }
    }

    pub fn of_built_in_open_mpi(program: &[u8], ranks: usize) -> Notice {
        let program = text(program);
        let alone = alone(ranks);
        let fix = "start it with Open MPI's mpiexec, or link it to a shared MPI library";
        Notice { kind: Kind::Alone, text: format!("{program} has Open MPI linked into it. {alone}; {fix}") }
    }

    /// Encodes the notice as the line that a rank sends to `mpiexec`.
    pub fn line(&self) -> String {
        let text = self.text[..self.text.floor_char_boundary(LONGEST_TEXT)].replace('\n', " ");
        format!("{COMMAND}{}{text}\n", self.kind as u8)
    }

    pub fn parse(line: &[u8]) -> Option<Notice> {
        let (digit, rest) = line.strip_prefix(COMMAND.as_bytes())?.split_first()?;
        let kind = [Kind::Other, Kind::Alone, Kind::Lacking]
            .into_iter()
            .find(|&kind| b'0' + kind as u8 == *digit)?;
        Some(Notice { kind, text: text(rest.strip_suffix(b"\n")?).into() })
    }
}

fn alone(ranks: usize) -> String {
    format!("Open MPI cannot join this job, so the {ranks} ranks are {ranks} separate worlds of one")
}

/// Returns the end of a sentence about a program that stays on its own MPI.
pub fn because(reason: &Reason) -> String {
    match reason {
        Reason::Asked => format!("{STAY} is set"),
        Reason::Pinned => "that is the variant which it was linked to keep".into(),
        Reason::Preloaded => "LD_PRELOAD names that library".into(),
        Reason::Loaded => "its process has loaded that library".into(),
        Reason::Lacks(lacks) => format!("it needs {}", needs(lacks, NAMED)),
    }
}

/// Says what would put the program on the variant.
pub fn fix(own: &Own, reason: &Reason) -> String {
    match reason {
        Reason::Asked => "unset WEFT_PROGRAM_MPI".into(),
        Reason::Preloaded => format!("take {} off LD_PRELOAD", text(&own.path)),
        Reason::Lacks(lacks) => match &lacks[..] {
            [Lack::Gpu(Gpu::Cuda)] => "load a variant with CUDA".into(),
            [Lack::PlainPath] => "use a variant in another folder".into(),
            [Lack::Library(_), ..] => {
                "load a variant that has that library, or build it again with mpicc".into()
            }
            [Lack::Symbol(name), ..] if name.starts_with(b"_ZN3MPI") || name.starts_with(b"_ZNK3MPI") => {
                "replace its MPI:: classes, which MPI 3.0 removed, with C's calls".into()
            }
            _ => "build it again with mpicc".into(),
        },
        Reason::Pinned | Reason::Loaded => "build it again with mpicc".into(),
    }
}

/// Lists what is lacking as the object of "needs", and names at `most` so many.
pub fn needs(lacks: &[Lack], most: usize) -> String {
    let name = |lack: &Lack| match lack {
        Lack::Library(name) | Lack::Symbol(name) => text(name).into(),
        Lack::Gpu(Gpu::Cuda) => "CUDA".into(),
        Lack::Gpu(Gpu::Rocm) => "ROCm".into(),
        Lack::Gpu(Gpu::LevelZero) => "Level Zero".into(),
        Lack::PlainPath => "a path with no colon, semicolon or dollar sign".into(),
    };
    let mut names: Vec<String> = lacks.iter().take(most).map(name).collect();
    if lacks.len() > most {
        names.push(format!("{} more", lacks.len() - most));
    }
    let last = names.pop().unwrap_or_default();
    let list = if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) };
    format!("{list}, which this variant lacks")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_notice_travels_as_one_short_line(text in "[aé \n]{0,1500}", kind in 0..3usize) {
            let notice = Notice { kind: [Kind::Other, Kind::Alone, Kind::Lacking][kind], text };
            let line = notice.line();
            prop_assert!(line.len() < 1600 && line.lines().count() == 1);
            let parsed = Notice::parse(line.as_bytes()).unwrap();
            prop_assert_eq!(parsed.kind, notice.kind);
            prop_assert!(notice.text.replace('\n', " ").starts_with(&parsed.text));
        }
    }
}
