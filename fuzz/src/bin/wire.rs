//! What ranks send each other. The first byte chooses the parser, whose checks are beside it.
#![no_main]

use weft_core::fuzz as engine;
use weft_fuzz::within_memory;
use weft_job::fuzz as job;
use weft_transport::fuzz as transport;

const PARSERS: &[fn(&[u8])] = &[
    transport::tcp_frames,
    job::tcp_handshake,
    job::tcp_addresses,
    transport::verbs_packet,
    transport::verbs_greeting,
    transport::ofi_envelopes,
    |bytes| engine::messages(messages(bytes)),
    |bytes| engine::window_messages(messages(bytes)),
];

/// Each follows a byte that holds its length.
fn messages(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = usize::from(*bytes.split_off_first()?);
        bytes.split_off(..len.min(bytes.len()))
    })
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, bytes)) = input.split_first() else { return };
    // A request to a window may name a million blocks.
    within_memory(64, || PARSERS[usize::from(choice) % PARSERS.len()](bytes));
});
