//! Random views on simulated ranks, against a file that is put together byte by byte.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use proptest::collection::vec;
use proptest::prelude::*;
use weft_simulator::{Words, seeded};

use super::domains::Stripes;
use super::{Access, Buffer, Direction, File, Mode, Place, Representation};
use crate::datatype::{Datatype, Unit};
use crate::simulator::{count_steps, simulate};
use crate::words::words_of;
use crate::{Info, Span};

const UNTOUCHED: u64 = u64::MAX;
/// The words that the file has beforehand.
const OLD_WORDS: usize = 90;

#[derive(Debug)]
struct Case {
    ranks: u32,
    /// Each word of a tile has a rank, or belongs to nobody if there is no such rank.
    owners: Vec<u32>,
    /// Each rank's first word in its view, its number of words, and whether its buffer has gaps.
    parts: Vec<(usize, usize, bool)>,
    hints: Vec<(&'static str, String)>,
    atomic: bool,
    layout: Vec<Stripes>,
}

fn cases() -> impl Strategy<Value = Case> {
    let gathering = prop::sample::select(vec!["automatic", "enable", "enable", "disable"]);
    let hints = (1..300, 1..6, 1..40, gathering).prop_map(|(window, aggregators, alignment, gathering)| {
        vec![
            ("cb_buffer_size", format!("{window}")),
            ("cb_nodes", format!("{aggregators}")),
            ("striping_unit", format!("{alignment}")),
            ("romio_cb_read", gathering.into()),
            ("romio_cb_write", gathering.into()),
        ]
    });
    let parts = vec((0..5usize, 0..40usize, any::<bool>()), 5);
    let layout = vec((1..40u64, prop::option::of(1..7u64)), 0..3).prop_map(|components| {
        let stripes = |((size, count), end)| Stripes { end, size, count, first_target: None };
        components.into_iter().zip([200, 900]).map(stripes).collect()
    });
    (1..=5u32, vec(0..5u32, 1..20), parts, hints, prop::bool::weighted(0.1), layout).prop_map(
        |(ranks, owners, parts, hints, atomic, layout)| Case { ranks, owners, parts, hints, atomic, layout },
    )
}

fn with_layout(file: Rc<File>, layout: &[Stripes]) -> Rc<File> {
    Rc::new(File { layout: layout.into(), ..Rc::into_inner(file).unwrap() })
}

fn word() -> Rc<Datatype> {
    Datatype::named("MPI_UINT64_T").unwrap()
}

impl Case {
    fn filetype(&self, rank: u32) -> Rc<Datatype> {
        let own = self.owners.iter().zip(0..).filter(|(owner, _)| **owner == rank);
        let places: Vec<isize> = own.map(|(_, place)| place).collect();
        let blocks = word().indexed_block(false, 1, &places, Unit::Extents).unwrap();
        let filetype = blocks.resized(false, 0, 8 * self.owners.len() as isize).unwrap();
        filetype.committed.set(true);
        filetype
    }

    /// Returns the first `count` of the file's words that the rank's part may have. Each is written with its own number.
    fn places(&self, rank: u32, count: usize) -> Vec<u64> {
        let tiles = self.owners.iter().cycle().zip(0..).take(100 * self.owners.len());
        let own = tiles.filter(|(owner, _)| **owner == rank).map(|(_, place)| place);
        own.skip(self.parts[rank as usize].0).take(count).collect()
    }

    fn expected(&self) -> Vec<u64> {
        let mut words = vec![UNTOUCHED; OLD_WORDS];
        for place in (0..self.ranks).flat_map(|rank| self.places(rank, self.parts[rank as usize].1)) {
            words.resize(words.len().max(place as usize + 1), 0);
            words[place as usize] = place;
        }
        words
    }
}

fn access(direction: Direction, first: usize, collective: bool, span: &Span) -> Access {
    let buffer = Buffer { span: span.clone(), datatype: word(), address: 0 };
    Access { direction, place: Place::At(first as i64), collective, buffer }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn ranks_write_exactly_their_words_and_read_to_the_end_of_the_file(case in cases(), seed: u64) {
        let (path, expected) = (tempfile::NamedTempFile::new().unwrap().into_temp_path(), case.expected());
        fs::write(&path, [0xff; 8 * OLD_WORDS]).unwrap();
        simulate(case.ranks, 2, seed, async |comm| {
            let info = Info::of(case.hints.iter().map(|(key, value)| (*key, value.as_str())));
            let (name, errhandler) = (path.as_os_str().as_bytes(), comm.errhandler.borrow().clone());
            let mode = Mode(Mode::READ_WRITE | Mode::DELETE_ON_CLOSE);
            let file = File::open(&comm, name, mode, Some(&info), errhandler, &|_| {}).await.unwrap();
            let file = with_layout(file, &case.layout);
            file.set_view(Some(0), [word(), case.filetype(comm.rank)], Ok(Representation::Native)).await.unwrap();
            file.set_atomic(case.atomic).await.unwrap();

            let (first, count, gaps) = case.parts[comm.rank as usize];
            let out = Words::new(case.places(comm.rank, count), gaps);
            let written = file.perform(&access(Direction::Write, first, true, &out.span)).await;
            assert_eq!(written.unwrap(), out.span.len());
            let bytes = fs::read(&path).unwrap();
            assert_eq!(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect::<Vec<_>>(), expected);

            let places = case.places(comm.rank, 60);
            let found: Vec<_> = places.iter().filter_map(|place| expected.get(*place as usize).copied()).collect();
            for collective in [true, false] {
                let into = Words::new([7; 60], !gaps);
                let read = file.perform(&access(Direction::Read, first, collective, &into.span)).await;
                assert_eq!(read.unwrap(), 8 * found.len());
                assert_eq!(into.read(), [found.clone(), vec![7; 60 - found.len()]].concat());
            }
            file.close().await.unwrap();
        });
        assert!(!path.exists());
    }
}

/// Returns the bytes that this thread has read from files.
fn bytes_read() -> usize {
    let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
    counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

#[test]
fn a_collective_read_leaves_wide_gaps_unread() {
    const ROWS: usize = 40;
    const ROW: usize = 256 << 10;
    let file = tempfile::NamedTempFile::new().unwrap();
    for row in 0..ROWS {
        let words = [2 * row, 2 * row + 1].map(usize::to_ne_bytes);
        file.as_file().write_all_at(words.as_flattened(), (row * ROW) as u64).unwrap();
    }
    let before = bytes_read();
    simulate(2, 1, 2, async |comm| {
        let errhandler = comm.errhandler.borrow().clone();
        let name = file.path().as_os_str().as_bytes();
        let opened = File::open(&comm, name, Mode(Mode::READ_ONLY), None, errhandler, &|_| {}).await.unwrap();
        let column = word().resized(false, 0, ROW as isize).unwrap();
        column.committed.set(true);
        opened
            .set_view(Some(8 * i64::from(comm.rank)), [word(), column], Ok(Representation::Native))
            .await
            .unwrap();
        let into = Words::new([0; ROWS], false);
        opened.perform(&access(Direction::Read, 0, true, &into.span)).await.unwrap();
        assert!((u64::from(comm.rank)..).step_by(2).take(ROWS).eq(into.read()));
        opened.close().await.unwrap();
    });
    assert!(bytes_read() - before < ROW);
}

/// Counts a collective write, in which each of `ranks` hosts has a word that touches its neighbours'.
fn cost_of_a_write(ranks: u32) -> (usize, usize) {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let [without, with] = [0, 1].map(|writes| {
        let count = count_steps(ranks, async |comm| {
            let (name, errhandler) = (path.as_os_str().as_bytes(), comm.errhandler.borrow().clone());
            let info = Info::of([("striping_unit", "32")]);
            let file = File::open(&comm, name, Mode(Mode::WRITE_ONLY), Some(&info), errhandler, &|_| {})
                .await
                .unwrap();
            let out = Words::new([comm.rank.into()], false);
            for _ in 0..writes {
                file.perform(&access(Direction::Write, 8 * comm.rank as usize, true, &out.span))
                    .await
                    .unwrap();
            }
        });
        count.unwrap()
    });
    assert!(words_of(&Span::from_bytes(&fs::read(&path).unwrap())).into_iter().eq(0..ranks.into()));
    ((with.messages - without.messages) / ranks as usize, with.cost.bytes - without.cost.bytes)
}

#[test]
fn a_rank_talks_only_to_the_aggregators_that_have_its_data_and_to_a_logarithm_of_the_rest() {
    for ranks in [32u32, 500] {
        let (messages, bytes) = cost_of_a_write(ranks);
        let steps = ranks.next_power_of_two().ilog2() as usize;
        println!("{ranks} ranks: {messages} messages for each, and at most {bytes} bytes");
        assert!(
            messages <= 2 * steps + 6 && bytes <= 150 * steps,
            "{ranks}: {messages} messages, {bytes} bytes"
        );
    }
}
