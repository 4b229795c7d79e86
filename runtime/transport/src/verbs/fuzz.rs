//! What any bytes must leave true of packets and greetings.

use super::connect::card::{Address, Card, Greeting, Role};
use super::packet::{WORD, for_each_message, frame, framed_len, split};
use crate::Secret;

/// A packet's messages lie where their sender would have framed them, and fill it.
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

/// A greeting from whoever lacks the secret is not believed.
pub fn verbs_greeting(mut bytes: &[u8]) {
    let start = bytes;
    let Some(address) = Address::decode(&mut bytes) else { return };
    assert!(start.starts_with(&address.encode()));
    let Some(greeting) = Greeting::decode(&mut bytes) else { return };
    let callee =
        Card { secret: Secret::random().unwrap(), address, terms: String::new(), host: String::new() };
    assert!(!greeting.is_genuine(Role::Caller, &callee, bytes));
    let signed = Greeting::new(Role::Caller, &callee, (greeting.rank, greeting.beacon), bytes).encode();
    assert!(Greeting::decode(&mut &*signed).unwrap().is_genuine(Role::Caller, &callee, bytes));
}
