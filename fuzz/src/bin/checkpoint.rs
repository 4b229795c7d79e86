//! A checkpoint's record. An input is read as it is, and as the fields behind a right checksum.
#![no_main]

use std::path::Path;

use weft_checkpoint::{Folder, Record};
use weft_fuzz::within_memory;

/// What is read survives being written, and is what a restart takes for granted.
fn read(bytes: &[u8]) {
    let Ok(record) = Record::decode(bytes) else { return };
    assert_eq!(Record::decode(&record.encode()).as_ref(), Ok(&record));
    let ranks = record.host_of_rank.len();
    assert_eq!(record.programs.iter().map(|program| program.ranks as usize).sum::<usize>(), ranks);
    assert_eq!(record.hosts.iter().map(|host| host.ranks.len()).sum::<usize>(), ranks);
    let _never_overflows =
        std::time::Instant::now() + std::time::Duration::from_secs(record.interval_seconds);

    let root = Path::new("/checkpoint");
    for (number, host) in record.hosts.iter().enumerate() {
        assert_eq!(record.hosts.iter().position(|other| other.name == host.name), Some(number));
        for image in &host.images {
            let path = Folder(root).images(&record.images, number).join(&image.name);
            assert!(
                path.ancestors().nth(3) == Some(root) && path.iter().all(|part| part != ".."),
                "{path:?}"
            );
            assert!(image.len <= record.bytes());
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    within_memory(4, || {
        read(input);
        for heading in [b"Weft checkpoint, format 1\n", b"Weft checkpoint, format 2\n"] {
            read(&[&heading[..], &crc32fast::hash(input).to_le_bytes(), input].concat());
        }
    });
});
