//! Writes, reads and atomics on shared memory, with no MPI on top. This test binary is run again as each rank.

use std::collections::BTreeMap;
use std::time::Duration;

use weft_job::Job;
use weft_transport::{
    Access, Atomics, Device, Driver, Inbox, Links, Peer, Region, RemoteKey, Start, Variant,
};

unsafe extern "Rust" {
    safe static weft_transport_verbs: Driver;
    safe static weft_transport_ofi: Driver;
}

/// Around a word, an inline request, an MTU, a buffer and the length from which memory is registered.
const LENGTHS: [usize; 12] = [0, 1, 8, 220, 513, 1024, 1025, 8300, 16383, 16384, 16385, 300_001];
/// Rank 0's memory has these words, and then a part for each rank.
const SUM: usize = 0;
const SWAPPED: usize = 8;
const UNCHANGED: usize = 16;
const PARTS: usize = 24;
const PART: usize = 300_008;
const ROUNDS: u64 = 50;

/// The arguments that make this test binary such a rank.
pub const AS_A_RANK: [&str; 4] = ["--ignored", "--exact", "--nocapture", "transports::accesses::rank"];

#[derive(Default)]
struct Finished(BTreeMap<u64, u64>);

impl Inbox for Finished {
    fn message(&mut self, _from: Peer, _bytes: &[u8]) {
        panic!("nobody sends a message");
    }

    fn read_finished(&mut self, _token: u32, _success: bool) {
        panic!("nobody reads a message");
    }

    fn access_finished(&mut self, token: u64, fetched: u64) {
        assert_eq!(self.0.insert(token, fetched), None);
    }
}

fn region<T>(memory: &mut [T]) -> Region {
    // SAFETY: the test leaves its buffers alone until their accesses have finished.
    unsafe { Region::new(memory.as_mut_ptr().cast(), size_of_val(memory)) }
}

fn device(links: &mut Links) -> Device<'_> {
    links.one_sided().unwrap().1
}

/// Starts them all on rank 0's memory, and returns what each fetched.
fn apply(links: &mut Links, key: RemoteKey, accesses: impl IntoIterator<Item = (usize, Access)>) -> Vec<u64> {
    let (mut finished, mut count) = (Finished::default(), 0);
    for (offset, access) in accesses {
        device(links).start(0, key, offset, access, count as u64);
        count += 1;
    }
    while finished.0.len() < count {
        let sleep = links.arm();
        links.poll(&mut finished);
        assert!(finished.0.len() == count || sleep.wait());
        links.disarm();
    }
    finished.0.into_values().collect()
}

fn pattern(rank: Peer, len: usize) -> Vec<u8> {
    (0..len).map(|index| (index % 251 + len) as u8 ^ rank as u8).collect()
}

fn write_and_read(links: &mut Links, key: RemoteKey) {
    let part = PARTS + links.rank() as usize * PART;
    for len in LENGTHS {
        let (mut written, mut read) = (pattern(links.rank(), len), vec![0xff; len + 2]);
        apply(links, key, [(part + 1, Access::Write(region(&mut written)))]);
        apply(links, key, [(part, Access::Read(region(&mut read)))]);
        assert!(read == [&[0], &written[..], &[0]].concat(), "{len} bytes");
    }
    // More than any queue holds.
    let mut bytes = vec![0; 300];
    let reads =
        bytes.chunks_mut(1).enumerate().map(|(nth, byte)| (part + 1 + nth, Access::Read(region(byte))));
    apply(links, key, reads);
    assert_eq!(bytes, pattern(links.rank(), LENGTHS[11])[..300]);
}

fn use_atomics(links: &mut Links, key: RemoteKey) {
    let sums = apply(links, key, (0..ROUNDS).map(|_| (SUM, Access::FetchAdd(1 << 33 | 1))));
    assert!(sums.is_sorted_by(|earlier, later| earlier < later), "{sums:?}");
    let (mut expected, mut successes) = (0, 0);
    while successes < ROUNDS {
        let old =
            apply(links, key, [(SWAPPED, Access::CompareSwap { expected, new: expected + (1 << 33) })])[0];
        successes += u64::from(old == expected);
        expected = old;
    }
    let refused = apply(links, key, [(UNCHANGED, Access::CompareSwap { expected: 1, new: 2 })]);
    assert_eq!(refused, [0]);
}

#[test]
#[ignore = "a rank of other tests"]
fn rank() {
    let job = Job::join().unwrap();
    let drivers = [&weft_transport_verbs, &weft_transport_ofi];
    let variant = Variant { name: "the test".into(), drivers: drivers.into(), has_gpu: false };
    let mut links = Links::open(&job, &variant, Start::Together).unwrap();
    let mut words = vec![0u64; (PARTS + job.size as usize * PART) / 8];
    assert_eq!(device(&mut links).share(region(&mut words[..0])), None);
    let own_key = device(&mut links).share(region(&mut words)).unwrap();
    job.launcher().put("memory", own_key.map(u64::to_ne_bytes).as_flattened()).unwrap();
    job.launcher().barrier().unwrap();
    let key = job.launcher().get(0, "memory").unwrap();
    let key = std::array::from_fn(|nth| u64::from_ne_bytes(key.as_chunks().0[nth]));

    let has_atomics = device(&mut links).atomics() != Atomics::None;
    if has_atomics {
        use_atomics(&mut links, key);
    }
    if has_atomics || job.rank != 0 {
        write_and_read(&mut links, key);
    }
    // Rank 0 takes no part in the rest: it waits for the launcher.
    job.launcher().barrier().unwrap();
    if job.rank != 0 {
        apply(&mut links, key, [(PARTS + job.rank as usize * PART, Access::Write(region(&mut [0x5au8])))]);
    }
    job.launcher().barrier().unwrap();

    device(&mut links).unshare(own_key);
    if job.rank == 0 {
        let count = if has_atomics { ROUNDS * u64::from(job.size) } else { 0 };
        assert_eq!(words[..3], [count << 33 | count, count << 33, 0]);
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        for (rank, part) in (0..).zip(bytes[PARTS..].chunks(PART)).skip(1) {
            assert!(part[0] == 0x5a && part[1..=LENGTHS[11]] == pattern(rank, LENGTHS[11]), "rank {rank}");
        }
        println!("accessed {} atomics", if has_atomics { "with" } else { "without" });
    }
    while !links.close() {
        links.poll(&mut Finished::default());
        std::thread::sleep(Duration::from_millis(1));
    }
    job.launcher().finalize().unwrap();
}
