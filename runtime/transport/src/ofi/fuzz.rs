//! The check that fuzz/ runs on envelopes.

use std::collections::BTreeSet;

use weft_job::Secret;

use super::envelope::{Envelope, Kind, Order};

/// Checks that an unsigned envelope does not open, and that a peer's, numbered by each byte in turn, come out once
/// and in order.
pub fn ofi_envelopes(bytes: &[u8]) {
    let secret = Secret::random().unwrap();
    assert_eq!(Envelope::open(bytes, &secret), None);
    let (mut order, mut delivered) = (Order::default(), Vec::new());
    for &byte in bytes {
        let sent = Envelope {
            from: byte.into(),
            number: byte as i8 as u32,
            kind: Kind::ALL[byte as usize % Kind::ALL.len()],
        };
        let message = [&sent.seal(&secret)[..], &[byte]].concat();
        let (envelope, body) = Envelope::open(&message, &secret).unwrap();
        assert_eq!(envelope, sent);
        order.arrive(envelope, body, |_, body| delivered.extend_from_slice(body));
    }
    let sent = BTreeSet::from_iter(bytes);
    assert_eq!(delivered, Vec::from_iter((0..128).take_while(|number| sent.contains(number))));
}
