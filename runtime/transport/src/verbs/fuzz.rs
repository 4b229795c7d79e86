//! The checks that fuzz/ runs on packets and greetings.

use weft_job::Secret;
use weft_job::packing::{pack, take};

use super::connect::address::{FabricAddress, Signed};
use super::packet::{WORD, for_each_message, frame, framed_len, split};

/// Checks that a packet's messages lie where their sender would have framed them, and fill it.
pub fn verbs_packet(bytes: &[u8]) {
    let Some((body, trailer)) = split(bytes) else { return };
    assert_eq!([body, &trailer.encode()].concat(), bytes);
    let (mut framed, mut filled) = (body.to_vec(), 0);
    let whole = for_each_message(body, |message| {
        frame(&mut framed[filled..], message.len()).copy_from_slice(message);
        filled += framed_len(message.len());
    });
    assert_eq!(framed, body);
    assert!(whole.is_some() == (filled == body.len()) && filled.is_multiple_of(WORD));
}

/// Checks that a greeting from whoever lacks the secret is not believed.
pub fn verbs_greeting(mut bytes: &[u8]) {
    let Some((address, signed)) = take::<(FabricAddress, Signed)>(&mut bytes) else { return };
    assert_eq!(take(&mut &*pack(&address)), Some(address));
    let acceptor = Secret::random().unwrap();
    assert!(!signed.is_genuine(&acceptor, bytes));
    let genuine = pack(&Signed::new(signed.greeting, &acceptor, bytes));
    assert!(take::<Signed>(&mut &*genuine).unwrap().is_genuine(&acceptor, bytes));
}
